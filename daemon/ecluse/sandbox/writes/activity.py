"""Tells what a command may still be writing. Any other change to its files is somebody else's."""

import threading
from collections.abc import Callable

from ecluse.disk.open_files import written_by
from ecluse.sandbox.model import Activity

_STATE, _USER_TICKS = 0, 11  # fields of /proc/PID/stat, after the name
_ROUNDS = 3


class Writers:
    def __init__(self, pids: Callable[[], list[int]]) -> None:
        self._pids = pids
        #: By thread: the paths of its last call, which goes on after it has been let go.
        self.calls: dict[int, tuple[str, ...]] = {}
        self._ticks: dict[int, tuple[tuple[str, ...], int]] = {}
        self._lock = threading.Lock()

    def activity(self) -> Activity | None:
        """In this order, so that an open is seen either as a call or as its descriptor."""
        with self._lock:
            calls = self.calls.copy()
            self._ticks = {each: self._ticks[each] for each in self._ticks.keys() & calls.keys()}
            for thread, paths in list(calls.items()):
                if self._has_returned(thread, paths):
                    del calls[thread]
                    if self.calls.get(thread) is paths:
                        del self.calls[thread]
        inodes, seen = set[int](), set[int]()
        for _ in range(_ROUNDS):  # a process may hand a file to a new child meanwhile
            if not (new := set(self._pids()) - seen):
                break
            seen |= new
            for pid in new:
                try:
                    inodes |= written_by(pid)
                except OSError:
                    if _status(pid)[_STATE] not in b"ZX":
                        return None
        return Activity({path for paths in calls.values() for path in paths}, inodes)

    def _has_returned(self, thread: int, paths: tuple[str, ...]) -> bool:
        """A call on a file does not sleep lightly, and takes no time in user mode."""
        status = _status(thread)
        if status[_STATE] not in b"RD":
            return True
        ticks = int(status[_USER_TICKS])
        if self._ticks.get(thread, ((), 0))[0] is not paths:
            self._ticks[thread] = paths, ticks
        return ticks > self._ticks[thread][1] + 1


def _status(thread: int) -> list[bytes]:
    try:
        with open(f"/proc/{thread}/task/{thread}/stat", "rb", buffering=0) as file:
            return file.read().rpartition(b")")[2].split() or [b"X"]
    except (FileNotFoundError, ProcessLookupError):
        return [b"X"]
