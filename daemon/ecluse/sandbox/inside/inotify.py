"""The kernel's notices of changes to files."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress

from .kernel import call

OPENED = 0x20
MODIFIED, CLOSED_AFTER_WRITE, MOVED_HERE = 0x2, 0x8, 0x80
ADDED = 0x100 | MOVED_HERE  # or created
REMOVED = 0x200 | 0x40  # deleted, or moved away
CHANGED_MODE = 0x4
OVERFLOW = 0x4000
IS_FOLDER = 0x40000000
_DO_NOT_FOLLOW = 0x02000000
_HEADER = struct.Struct("iIII")


class Inotify:
    def __init__(self) -> None:
        self.descriptor = call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, path: str, events: int) -> int:
        return call(
            "inotify_add_watch", self.descriptor, os.fsencode(path), events | _DO_NOT_FOLLOW
        )

    def forget(self, watch: int) -> None:
        with suppress(OSError):  # the kernel has dropped it if its file is gone
            call("inotify_rm_watch", self.descriptor, watch)

    def events(self) -> Iterator[tuple[int, int, str]]:
        """The watch, kind and name of each event so far."""
        with suppress(BlockingIOError):
            while data := os.read(self.descriptor, 65536):
                end = 0
                while end < len(data):
                    watch, kind, _, length = _HEADER.unpack_from(data, end)
                    end += _HEADER.size + length
                    yield watch, kind, os.fsdecode(data[end - length : end].rstrip(b"\0"))

    def close(self) -> None:
        os.close(self.descriptor)
