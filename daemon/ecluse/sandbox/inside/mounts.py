"""Watches that the sandbox's mounts stay in place.

The kernel drops a mount when the host deletes or replaces the file under it, and moves it along
when the host renames that file.
"""

import os
from collections.abc import Iterable

from .inotify import ADDED, OPENED, OVERFLOW, Inotify

_ESCAPES = ((b"\\040", b" "), (b"\\011", b"\t"), (b"\\012", b"\n"), (b"\\134", b"\\"))


class MountWatch:
    def __init__(self) -> None:
        #: Signals POLLPRI when a mount comes or goes.
        self.table = os.open("/proc/self/mountinfo", os.O_RDONLY)
        self.inotify: Inotify | None = None
        self._expected: set[str] = set()
        self._names: set[str] = set()
        self._masks: dict[int, str] = {}
        self._opened: set[str] = set()
        self._intact_files: list[tuple[int, int] | None] | None = None

    def expect(self, mounts: Iterable[str], masks: Iterable[str]) -> None:
        """Adds mount points. Those that hide something are also watched for use and return."""
        self._expected.update(mounts)
        self.doubt()
        for path in masks:
            self._names.add(os.path.basename(path))
            try:
                self.inotify = self.inotify or Inotify()
                self.inotify.watch(os.path.dirname(path), ADDED)
                self._masks[self.inotify.watch(path, OPENED)] = path
            except OSError:
                continue  # the helper's periodic look at the table still covers it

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
        suspicious = False
        for watch, kind, name in self.inotify.events() if self.inotify else ():
            if kind & OPENED and watch in self._masks:
                self._opened.add(self._masks[watch])
            suspicious |= name in self._names or bool(kind & OVERFLOW)
        return suspicious

    def take_opened(self) -> list[str]:
        """The hidden paths that were opened since the last call."""
        opened, self._opened = self._opened, set()
        return sorted(opened)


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
