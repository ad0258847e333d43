"""A cgroup v2 for each command, where systemd has delegated one to the daemon."""

import os
from contextlib import suppress
from pathlib import Path

from ecluse.limits import Limits

_CONTROLLERS = ("memory", "pids")
_HIERARCHY = Path("/sys/fs/cgroup")
_MOST_TASKS = 1 << 22  # the kernel refuses a higher limit


class Cgroup:
    """The kernel's hard limits on one command."""

    def __init__(self, folder: Path, limits: Limits) -> None:
        self._folder = folder
        folder.mkdir()
        try:
            self._write("memory.max", limits.memory)
            self._write("memory.oom.group", 1)
            self._write("pids.max", min(limits.processes, _MOST_TASKS))
            if (folder / "memory.swap.max").exists():
                self._write("memory.swap.max", 0)
        except OSError:
            self.remove()
            raise

    def add(self, pid: int) -> None:
        self._write("cgroup.procs", pid)

    def limit_hit(self) -> str:
        """Only the counters tell, since a shell can lose a child to a limit and still exit 0."""
        if self._count("memory.events", "oom") and self._count("memory.events", "oom_kill"):
            return "memory"
        return "processes" if self._count("pids.events", "max") else ""

    def kill(self) -> None:
        with suppress(OSError):  # from Linux 5.14
            self._write("cgroup.kill", 1)

    def remove(self) -> None:
        with suppress(OSError):  # systemd removes what is left when the service stops
            self._folder.rmdir()

    def _write(self, name: str, value: int) -> None:
        (self._folder / name).write_text(str(value))

    def _count(self, name: str, key: str) -> int:
        words = (self._folder / name).read_text().split()
        return int(words[words.index(key) + 1])


def claim_delegated() -> Path | None:
    """The daemon's cgroup, ready to hold one for each command, if it is the daemon's to manage."""
    try:
        folder = _cgroup_of(os.getpid())
        if folder is None or not _is_delegated(folder):
            return None
        # A cgroup that hands out controllers may hold no process itself.
        (folder / "daemon").mkdir(exist_ok=True)
        (folder / "daemon" / "cgroup.procs").write_text(str(os.getpid()))
        (folder / "cgroup.subtree_control").write_text(" ".join(f"+{c}" for c in _CONTROLLERS))
    except OSError:
        return None
    return folder


def is_managed_by(daemon: int) -> bool:
    """Whether the daemon with this process id has claimed its cgroup."""
    folder = _cgroup_of(daemon)
    if folder is None or folder.name != "daemon":
        return False
    return set(_CONTROLLERS) <= set((folder / "cgroup.controllers").read_text().split())


def _cgroup_of(pid: int) -> Path | None:
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        if line.startswith("0::/"):
            return _HIERARCHY / line.removeprefix("0::/")
    return None


def _is_delegated(folder: Path) -> bool:
    # Before version 251 systemd did not mark delegation, so our own units count as marked.
    marked = {"user.delegate", "trusted.delegate"} & set(os.listxattr(folder))
    ours = folder.name.startswith("ecluse") and folder.suffix == ".service"
    return (
        bool(marked or ours)
        and set(_CONTROLLERS) <= set((folder / "cgroup.controllers").read_text().split())
        and (folder / "cgroup.procs").read_text().split() == [str(os.getpid())]
    )
