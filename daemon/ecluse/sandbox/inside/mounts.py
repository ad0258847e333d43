"""Watches that the sandbox's mounts stay in place.

The kernel drops a mount when the host deletes or replaces the file under it, and moves it along
when the host renames that file.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from .inotify import ADDED, OVERFLOW, Inotify

_ESCAPES = ((b"\\040", b" "), (b"\\011", b"\t"), (b"\\012", b"\n"), (b"\\134", b"\\"))


class MountWatch:
    def __init__(self) -> None:
        #: Signals POLLPRI when a mount comes or goes.
        self.table = os.open("/proc/self/mountinfo", os.O_RDONLY)
        self.inotify: Inotify | None = None
        self._expected: set[str] = set()
        self._names: set[str] = set()
        self._markers: dict[str, str] = {}  # the hidden path that leads to each
        self._intact_files: list[tuple[int, int] | None] | None = None

    def expect(self, mounts: Iterable[str], masks: Iterable[str]) -> None:
        """Adds mount points. Those that hide something are also watched for use and return."""
        self._expected.update(mounts)
        self.doubt()
        for path in masks:
            self._names.add(os.path.basename(path))
            with suppress(OSError):
                self._markers[os.readlink(path)] = path
            with suppress(OSError):  # the helper's periodic look at the table still covers it
                self.inotify = self.inotify or Inotify()
                self.inotify.watch(os.path.dirname(path), ADDED)

    def missing(self) -> list[str]:
        """The expected mount points that are not in the table."""
        files = list(map(_file_at, self._expected))
        table = b""
        while more := os.pread(self.table, 1 << 16, len(table)):
            table += more
        present = {_unescape(line.split(b" ")[4]) for line in table.split(b"\n") if line}
        missing = list(self._expected - present)
        self._intact_files = None if missing else files
        return missing

    def is_intact(self) -> bool:
        """While the table has signalled no change, only a rename can have moved a mount."""
        return list(map(_file_at, self._expected)) == self._intact_files or not self.missing()

    def doubt(self) -> None:
        self._intact_files = None

    def exposed(self) -> list[str]:
        """The paths that are there without their mount."""
        return [path for path in self.missing() if os.path.lexists(path)]

    def read_events(self) -> bool:
        """Whether a file may have been put where a mask belongs."""
        events = list(self.inotify.events()) if self.inotify else []
        return any(name in self._names or kind & OVERFLOW for _, kind, name in events)

    def take_followed(self) -> list[str]:
        """The hidden paths that were used since the last call. Following a link sets its atime."""
        followed = []
        for marker, path in self._markers.items():
            with suppress(OSError):
                if os.lstat(marker).st_atime:
                    os.utime(marker, (0, 0), follow_symlinks=False)
                    followed.append(path)
        return sorted(followed)


def _file_at(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _unescape(field: bytes) -> str:
    for escape, character in _ESCAPES:
        field = field.replace(escape, character)
    return os.fsdecode(field)
