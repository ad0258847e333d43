"""Runs scripts in a real shell, in a throwaway sandbox, and reports what they ran and wrote."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

#: What each stand-in program does after it has logged its arguments.
STAND_INS = {
    "p": "echo a",
    "q": "echo 1",
    "r": "echo d",
    "no": "exit 1",
    "put": 'for file do case $file in -*) ;; *) echo put >> "$file" ;; esac; done',
}
_FILES = {
    "work/a": "",
    "work/b": "",
    "work/.hidden": "",
    "work/d/c": "",
    "work/d/e/a": "",
    "work/lines": "b\nd/c new\n",
    "work/library": "x=sourced; r library\n",
    "home/a": "",
}
_LINKS = {"work/link": "d/e", "work/pointer": "d/target"}
_NOBODY = 65534
SHELLS = {"bash": "/bin/bash --norc", "zsh": "/bin/zsh --no-rcs"}

# Process 1 of the sandbox, which no script can kill. Descriptor 99 stays open until a script's last
# process has gone; whatever outlasts the time limit is killed before the next script starts.
_DRIVER = r"""
[[ $$ == 1 ]] || exit
while IFS= read -r -d '' script; do
    read -r -t 0.5 < <(
        cd "$1/files/work" && ulimit -u 200 -f 1000 -v 500000 -c 0 || exit
        unset OLDPWD
        PATH=$1/bin exec $2 -c -- "$script" 99>&1 &>/dev/null </dev/null
    )
    while kill -KILL -1 2>/dev/null; do /bin/sleep 0.001; done
    echo
done
"""


class Observation(Struct):
    ran: list[tuple[str, ...]]
    wrote: list[str]


class Sandbox:
    """Between scripts, the scratch folder is back in its first state."""

    def __init__(self, root, driver, shell):
        self.shell = shell
        self._log = root / "log"
        self._files = root / "files"
        self._driver = driver
        self.workspace = str(self._files / "work")
        self.home = str(self._files / "home")
        self._restore()

    def run(self, script):
        self._driver.stdin.write(script.encode() + b"\0")
        self._driver.stdin.flush()
        if not self._driver.stdout.readline():
            raise RuntimeError("the sandbox has stopped")
        wrote = sorted(path for path, _ in self._snapshot() - self._pristine)
        if wrote:
            self._restore()
        records = os.fsdecode(self._log.read_bytes()).split("\0\36")[:-1]
        self._log.write_bytes(b"")
        return Observation([tuple(record.split("\0")) for record in records], wrote)

    def _snapshot(self):
        paths = (f"{folder}/{name}" for folder, _, names in os.walk(self._files) for name in names)
        return {(path, os.lstat(path).st_mtime_ns) for path in paths}

    def _restore(self):
        for entry in self._files.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for name, content in _FILES.items():
            path = self._files / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
            os.utime(path, (0, 0))
        for path in (self._files, *self._files.rglob("*")):
            path.chmod(0o777 if path.is_dir() else 0o666)
        for name, target in _LINKS.items():
            (self._files / name).symlink_to(target)
        self._pristine = self._snapshot()


@contextmanager
def open_sandbox(shell="bash"):
    with tempfile.TemporaryDirectory(prefix="differential-") as folder:
        root = Path(folder).resolve()
        _install(root)
        # No process limit binds root, so the sandbox is then another user's.
        user = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
        environment = {"HOME": f"{root}/files/home", "LANG": "C.UTF-8", "FUNCNEST": "8"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [*_command(root), SHELLS[shell]]
        with subprocess.Popen(command, env=environment, cwd="/", **pipes, **user) as driver:
            yield Sandbox(root, driver, shell)


def _install(root):
    for folder in ("bin", "files"):
        (root / folder).mkdir()
    (root / "log").touch()
    for name, body in STAND_INS.items():
        # One `printf` is one write, so the records of concurrent programs do not mix.
        log = "format='%s\\0'; for _ do format=$format'%s\\0'; done\n"
        log += f'printf "$format\\036" {name} "$@" >> \'{root}/log\''
        (root / "bin" / name).write_text(f"#!/bin/sh\n{log}\n{body}\n")
    for path in (root, *root.rglob("*")):
        path.chmod(0o666 if path.name == "log" else 0o755)


def _command(root):
    """The root is the host's, read-only, so that a glob finds what the analysis finds."""
    command = [shutil.which("bwrap"), "--unshare-all", "--die-with-parent", "--new-session"]
    command += ["--ro-bind", "/", "/"]
    for path in (f"{root}/files", f"{root}/log"):
        command += ["--bind", path, path]
    command += ["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"]
    return [*command, "--as-pid-1", "/bin/bash", "--norc", "-c", _DRIVER, "driver", str(root)]
