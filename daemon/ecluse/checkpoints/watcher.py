"""Learns from inotify which paths were touched, so that a checkpoint need not look at them all.

It only spares the scan before a command. The scan after one never relies on it.
"""

import ctypes
import fcntl
import os
import struct
import termios
from collections.abc import Iterator

import psutil

from ecluse.checkpoints.tree import is_absence
from ecluse_classifiers.places import is_within

# From inotify(7).
_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO = 0x2, 0x4, 0x8, 0x40, 0x80
_CREATE, _DELETE, _UNMOUNT, _OVERFLOW, _IGNORED = 0x100, 0x200, 0x2000, 0x4000, 0x8000
_ONLY_FOLDER, _NO_FOLLOW = 0x1000000, 0x2000000
_EVENTS = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_HEADER = struct.Struct("iIII")

# Any other file system may be changed by another machine, of which the kernel knows nothing.
_LOCAL = frozenset({"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "tmpfs", "overlay"})


def is_local(root: str) -> bool:
    mounts = {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}
    holder = max((at for at in mounts if is_within(root, at)), key=len, default="")
    used = [holder, *(at for at in mounts if is_within(at, root))]
    return all(mounts.get(at) in _LOCAL for at in used)


class Watcher:
    """Whenever it cannot be sure, it names the whole workspace."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor = -1
        self._folders: dict[int, str] = {}

    def touched(self) -> set[str]:
        """Since the last call. The caller must `watch` each folder there before it looks inside."""
        # Watching the root again tells whether it is still the same folder.
        if self._descriptor < 0 or self._folders.get(self._add(self._root)) != self._root:
            self._restart()
            return {self._root}
        paths = set()
        for number, mask, name in self._events():
            folder = self._folders.get(number, self._root)
            if mask & _IGNORED:
                self._folders.pop(number, None)
            elif mask & (_OVERFLOW | _UNMOUNT):
                paths.add(self._root)
            elif number in self._folders:
                paths.add(f"{folder}/{name}" if name else folder)
        return paths

    def watch(self, folder: str) -> None:
        if self._descriptor < 0:
            return
        if (number := self._add(folder)) >= 0:
            self._folders[number] = folder
        elif not is_absence(OSError(ctypes.get_errno(), "")):
            self.close()

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1
        self._folders.clear()

    def _restart(self) -> None:
        self.close()
        if hasattr(self._libc, "inotify_init1") and is_local(self._root):
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def _add(self, folder: str) -> int:
        flags = _EVENTS | _ONLY_FOLDER | _NO_FOLLOW
        return int(self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), flags))

    def _events(self) -> Iterator[tuple[int, int, str]]:
        """Those queued now: a busy writer must not keep this reading for ever."""
        (size,) = struct.unpack("i", fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4)))
        data = os.read(self._descriptor, size) if size else b""
        position = 0
        while position < len(data):
            number, mask, _, length = _HEADER.unpack_from(data, position)
            position += _HEADER.size + length
            yield number, mask, os.fsdecode(data[position - length : position].rstrip(b"\0"))
