"""Learns from inotify which paths were touched, so that a checkpoint need not look at them all.

It only spares the scan before a command. The scan after one never relies on it.
"""

import sys
from contextlib import suppress

import psutil

from ecluse.checkpoints.tree import is_absence
from ecluse.sandbox.inside.inotify import ADDED, CHANGED_MODE, OVERFLOW, REMOVED, Inotify
from ecluse_classifiers.places import is_within

# From inotify(7).
_WRITTEN, _CLOSED_AFTER_WRITE, _UNMOUNTED, _DROPPED = 0x2, 0x8, 0x2000, 0x8000
_EVENTS = ADDED | REMOVED | CHANGED_MODE | _WRITTEN | _CLOSED_AFTER_WRITE
# Busy writers must not keep a checkpoint reading events for ever.
_MOST_EVENTS = 100_000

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
        self._inotify: Inotify | None = None
        self._folders: dict[int, str] = {}

    def touched(self) -> set[str]:
        """Since the last call. The caller must `watch` each folder there before it looks inside."""
        with suppress(OSError):
            if self._inotify and (paths := self._drain(self._inotify)) is not None:
                return paths
        self.close()
        if sys.platform == "linux" and is_local(self._root):
            with suppress(OSError):
                self._inotify = Inotify()
        return {self._root}

    def watch(self, folder: str) -> None:
        try:
            if self._inotify:
                self._folders[self._inotify.watch(folder, _EVENTS)] = folder
        except OSError as error:
            if not is_absence(error):
                self.close()

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
        self._inotify = None
        self._folders.clear()

    def _drain(self, inotify: Inotify) -> set[str] | None:
        # Watching the root again tells whether it is still the same folder.
        if self._folders.get(inotify.watch(self._root, _EVENTS)) != self._root:
            return None
        paths = set()
        for count, (watch, kind, name) in enumerate(inotify.events()):
            if kind & (OVERFLOW | _UNMOUNTED) or count > _MOST_EVENTS:
                return None
            if kind & _DROPPED:
                self._folders.pop(watch, None)
            elif folder := self._folders.get(watch):
                paths.add(f"{folder}/{name}" if name else folder)
        return paths
