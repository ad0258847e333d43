"""Keeps a write from reaching, through a hard link, a file that lies outside the workspace."""

import os
import shutil
from collections import defaultdict
from contextlib import suppress

from ecluse.disk.atomic import replacing
from ecluse.disk.nofollow import open_parent, open_regular
from ecluse.disk.paths import descendants
from ecluse.workspace.classes import Classes


class HardLinks:
    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._names: dict[int, set[str]] = defaultdict(set)
        self._has_searched = False

    def note(self, status: os.stat_result, *paths: str) -> None:
        self._names[status.st_ino].update(paths)

    def names(self, path: str, status: os.stat_result) -> list[str] | None:
        """All the names of a file, or None if one of them may lie outside."""
        self.note(status, path)
        # Package managers link their store's files in, and searching all packages would be slow.
        may_search = not self._has_searched and not self._classes.is_in_rebuildable(path)
        if len(self._known(status)) < status.st_nlink and may_search:
            self._has_searched = True
            for each in descendants(self._classes.root):
                with suppress(OSError):
                    if (other := os.lstat(each)).st_nlink > 1:
                        self.note(other, each)
        known = self._known(status)
        return known if len(known) >= status.st_nlink else None

    def _known(self, status: os.stat_result) -> list[str]:
        return [path for path in self._names[status.st_ino] if _leads_to(path, status)]


def separate(path: str) -> None:
    """Puts a copy in the file's place."""
    with (
        open_parent(path) as (folder, name),
        open_regular(name, folder) as old,
        replacing(name, dir_fd=folder, sync=False) as new,
    ):
        shutil.copyfileobj(old, new)
        new.flush()
        status = os.fstat(old.fileno())
        os.utime(new.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def _leads_to(path: str, status: os.stat_result) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.lstat(path), status)
    return False
