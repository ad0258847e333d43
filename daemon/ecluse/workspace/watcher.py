"""Learns from the kernel which names have come, gone or been written in the folders it watches."""

import os
import select
import sys
from contextlib import suppress

from ecluse.sandbox.inside.inotify import (
    ADDED,
    CLOSED_AFTER_WRITE,
    IS_FOLDER,
    OVERFLOW,
    REMOVED,
    Inotify,
)
from ecluse_classifiers.places import Names, is_within

_UNMOUNTED, _DROPPED = 0x2000, 0x8000  # from inotify(7)
# Any other file system may be changed by another machine, of which the kernel knows nothing.
_LOCAL = frozenset({"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "tmpfs", "overlay"})


class FolderWatcher:
    """It can fail at any point, and then says so: its user falls back on the folders' stamps."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._inotify: Inotify | None = None
        self._folders: dict[int, str] = {}
        self._poll = select.poll()
        if sys.platform == "linux" and _is_local(root):
            with suppress(OSError):  # the user's quota is spent
                self._inotify = Inotify()
                self._poll.register(self._inotify.descriptor, select.POLLIN)

    def __del__(self) -> None:
        if self._inotify is not None:
            self._inotify.close()

    def watch(self, folder: str) -> int | None:
        if self._inotify is not None:
            with suppress(OSError):
                watch = self._inotify.watch(folder, ADDED | REMOVED | CLOSED_AFTER_WRITE)
                self._folders[watch] = folder
                return watch
        return None

    def forget(self, watch: int, folder: str) -> None:
        # A folder that was moved keeps its watch, which its new place may have taken over.
        if self._inotify is not None and self._folders.get(watch) == folder:
            del self._folders[watch]
            self._inotify.forget(watch)

    def events(self) -> int | None:
        return os.dup(self._inotify.descriptor) if self._inotify else None

    def has_news(self) -> bool:
        return bool(self._poll.poll(0))

    def touched(self, names: Names) -> set[str] | None:
        """The folders, and the files with these names, since the last call. None: it lost track."""
        paths, has_lost_track = set(), False
        for watch, kind, name in self._inotify.events() if self._inotify else ():
            is_root_gone = kind & _DROPPED and self._folders.get(watch) == self._root
            if kind & (OVERFLOW | _UNMOUNTED) or is_root_gone:
                has_lost_track = True
            elif name and watch in self._folders and (kind & IS_FOLDER or name in names):
                paths.add(f"{self._folders[watch]}/{name}")
        return None if has_lost_track else paths


def _is_local(root: str) -> bool:
    import psutil  # slow to import, and a single check watches nothing

    mounts = {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}
    holder = max((at for at in mounts if is_within(root, at)), key=len, default="")
    used = [holder, *(at for at in mounts if is_within(at, root))]
    return all(mounts.get(at) in _LOCAL for at in used)
