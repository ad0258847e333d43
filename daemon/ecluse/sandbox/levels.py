"""Finds out, by trying, what this machine can enforce."""

import os
import subprocess
import sys

from ecluse.api.jobs import Level
from ecluse.disk.programs import program
from ecluse.sandbox.inside import kernel, landlock

#: Set to `landlock` or `none`, it lowers the level.
VARIABLE = "ECLUSE_SANDBOX"
NO_BUBBLEWRAP = "bubblewrap is not installed"
NO_LISTENER = "a seccomp filter that Ecluse has inherited keeps it from watching system calls"
_PR_GET_SECCOMP = 21


def detect_level() -> tuple[Level, str]:
    """The level, and why it is not the full one."""
    if sys.platform != "linux":
        return Level.NONE, "commands run only on Linux"
    wanted = os.environ.get(VARIABLE, "").strip().lower() or Level.FULL
    if wanted not in list(Level):
        return Level.NONE, f"{VARIABLE} must be one of {', '.join(Level)}, not {wanted!r}"
    chosen = "" if wanted == Level.FULL else f"{VARIABLE} is set to {wanted}"
    if problem := chosen if wanted == Level.NONE else _seccomp_problem():
        return Level.NONE, problem
    problem = chosen or _bubblewrap_problem()
    if not problem:
        return Level.FULL, ""
    if landlock.version():
        return Level.LANDLOCK, problem
    return Level.NONE, f"{problem}, and the kernel has no Landlock"


def kernel_version() -> tuple[int, ...]:
    major, minor, *_ = os.uname().release.replace("-", ".").split(".")
    return int(major), int(minor)


def _seccomp_problem() -> str:
    if kernel.MACHINE not in kernel.MACHINES:
        return f"the sandbox supports {' and '.join(kernel.MACHINES)}, not {kernel.MACHINE}"
    if kernel_version() < (5, 10):
        return "the sandbox needs Linux 5.10 or later"
    if not os.path.exists("/proc/sys/kernel/seccomp/actions_avail"):
        return "the kernel has no seccomp filters"
    return _listener_problem() if kernel.call("prctl", _PR_GET_SECCOMP, 0, 0, 0, 0) else ""


def _listener_problem() -> str:
    """Among the filters that a process inherits, only one can have a listener."""
    code = f"import sys; sys.path.append({os.path.dirname(__file__)!r}); from inside import seccomp"
    argv = [sys.executable, "-I", "-S", "-c", f"{code}; seccomp.install([])"]
    try:
        subprocess.run(argv, input=b"", capture_output=True, check=True, timeout=10)
    except subprocess.CalledProcessError as error:
        cause = os.fsdecode(error.stderr).strip().rpartition("] ")[2]
        return f"{NO_LISTENER} ({cause or f'status {error.returncode}'})"
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{NO_LISTENER} ({error})"
    return ""


def _bubblewrap_problem() -> str:
    bubblewrap = program("bwrap")
    if bubblewrap is None:
        return NO_BUBBLEWRAP
    view = ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    argv = [bubblewrap, "--unshare-user", "--unshare-pid", "--unshare-net", *view, "true"]
    try:
        subprocess.run(argv, input=b"", capture_output=True, check=True, timeout=10)
    except subprocess.CalledProcessError as error:
        return f"bubblewrap cannot make a sandbox ({os.fsdecode(error.stderr).strip()})"
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap cannot be run ({error})"
    return ""
