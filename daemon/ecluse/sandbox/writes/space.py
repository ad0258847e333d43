"""Keeps a command from filling a disk, so that the person can still save, and undo still works."""

import errno
import os
import resource
from collections.abc import Sequence
from contextlib import suppress

from ecluse.api.jobs import Blocked, Obstacle
from ecluse.disk.room import free_and_reserved, room
from ecluse.sandbox.model import RefusedError

#: With more room than this, a look a few times a second is soon enough.
_AMPLE = 2 << 30
DISK_FULL = Blocked(
    Obstacle.LIMIT,
    "disk",
    "The command would have filled the disk. Free some space, as with `ecluse undo` or "
    "`ecluse clean`, and run it again.",
)


class Space:
    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = folders
        #: By folder: the free bytes that the command must leave.
        self._floors: dict[str, int] = {}
        self._last: tuple[float, int] | None = None
        self._largest = 0
        self.is_tight = False
        self.has_limited = False

    def left(self) -> float:
        """How many bytes it may still write to the fullest of its disks."""
        left = float("inf")
        for folder in self._folders:
            with suppress(OSError):
                free, _ = free_and_reserved(folder)
                if folder not in self._floors:
                    self._floors[folder] = free - room(folder)
                left = min(left, free - self._floors[folder])
        self.is_tight = left < _AMPLE
        return left

    def before_open(self, pid: int, status: os.stat_result | None) -> None:
        """A fast writer would fill what is left between two looks, so the kernel must stop it."""
        if (left := self.left()) <= 0 and status is None:
            raise RefusedError(errno.ENOSPC, DISK_FULL)
        self._largest = max(self._largest, status.st_size if status else 0)
        with suppress(OSError, OverflowError):
            _, most = resource.prlimit(pid, resource.RLIMIT_FSIZE)
            size = self._largest + max(int(left), 1 << 16)
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (min(size, most), most))
            self.has_limited |= size < most

    def is_filled_by(self, written: int) -> bool:
        """Given how much its processes have written. Another program may be filling the disk."""
        last, left = self._last, self.left()
        self._last = left, written
        if last is None or left > 0 or left >= last[0]:
            return False
        return written - last[1] >= (last[0] - left) / 4
