"""Has a daemon that is older than its installation, or than this client, make way."""

import os
import re
import resource
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from ecluse.api import sockets
from ecluse.build import Build
from ecluse.client.channels import Client, ClientError

_STOP_SECONDS = 30
_RESTART_SECONDS = 10  # the units wait 2 s
_RLIMIT_LOCKS = 10  # each process of a command has its command's tag there


def why_outdated() -> str:
    """Of the running daemon. Empty if it is not."""
    build = Build()
    if build.pid != sockets.running_pid():
        return "it is an older version than this one"
    if build.is_ours:
        return ""
    if build.is_replaced:
        return "its files were replaced after it started"
    from importlib import metadata  # slow, and seldom needed

    own = metadata.version("ecluse")
    return f"this is version {own}" if _numbers(build.version) < _numbers(own) else ""


def make_way(is_ready: Callable[[], bool]) -> None:
    """Stops the daemon if it has no work. If it has, it stops by itself when that is done."""
    import psutil  # slow, and seldom needed

    if not (pid := sockets.running_pid()):
        return
    with suppress(psutil.Error, OSError, ClientError):
        daemon = psutil.Process(pid)
        with Client(approver=True) as client:
            is_asking = client.get_status().requests > 0
        if is_asking or any(_is_command(each.pid) for each in daemon.children(recursive=True)):
            if Build().pid == pid:  # any other would die of it
                os.kill(pid, signal.SIGUSR1)
            return
        is_service = "NOTIFY_SOCKET" in daemon.environ()
        daemon.terminate()
        _wait(lambda: sockets.running_pid() not in (pid, 0), _STOP_SECONDS)
        _wait(is_ready, _RESTART_SECONDS if is_service else 0)


def _is_command(pid: int) -> bool:
    with suppress(ProcessLookupError):
        return resource.prlimit(pid, _RLIMIT_LOCKS) != resource.getrlimit(_RLIMIT_LOCKS)
    return False


def _wait(is_done: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not is_done():
        time.sleep(0.01)


def _numbers(version: str) -> list[int]:
    release = re.match(r"[\d.]*", version)
    return list(map(int, re.findall(r"\d+", release[0] if release else "")))
