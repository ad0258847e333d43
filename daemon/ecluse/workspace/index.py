"""Finds the paths with certain names below a folder, and keeps up with changes cheaply."""

import math
import os
from collections.abc import Collection, Iterable

from msgspec import Struct

from ecluse.disk.paths import stamp, unlocked
from ecluse.workspace.watcher import FolderWatcher
from ecluse_classifiers.blocking import about_to_block
from ecluse_classifiers.files import Kind, RealFileSystem, list_folder, walk
from ecluse_classifiers.places import Names

#: Nothing can be opened or mounted by a path of 4096 bytes.
_LONGEST_FOLDER = 3500
_FILES = RealFileSystem()


class _IndexedFolder(Struct, gc=False):
    watch: int | None
    stamp: object
    subfolders: set[str]
    found: set[str]


class Index:
    """Not thread-safe. With a budget of entries it looks only so far, nearest first.

    It lists a folder with one of the `shallow` names, but none below it. It never enters `.git`.
    """

    def __init__(
        self,
        root: str,
        patterns: Iterable[str],
        shallow: Collection[str] = (),
        skipped: Collection[str] = (),
        watched: bool = False,
        budget: float = math.inf,
    ) -> None:
        self.names = Names(patterns)
        self.shallow = shallow
        self.found: dict[str, Kind] = {}
        #: Rises whenever `found` changes, or a watched file in it is written.
        self.version = 0
        self.complete = True
        self._root, self._skipped, self._budget = root, skipped, budget
        self._wants_watcher = watched
        self._watcher: FolderWatcher | None = None
        self._folders: dict[str, _IndexedFolder] = {}
        self._unwatched: set[str] = set()
        self._inode: int | None = None

    @property
    def is_watched(self) -> bool:
        return not self._unwatched

    def events(self) -> int | None:
        return self._watcher.events() if self._watcher and self.is_watched else None

    def refresh(self) -> None:
        inode, watcher = _inode(self._root), self._watcher
        if inode == self._inode and not self._unwatched and not (watcher and watcher.has_news()):
            return
        about_to_block()
        if self._wants_watcher and watcher is None:
            watcher = self._watcher = FolderWatcher(self._root)
        is_new, self._inode = inode != self._inode, None  # so that a failure means a new start
        touched = watcher.touched(self.names) if watcher else set()
        if is_new:
            self._forget(self._root)
            self._read_tree(self._root)
        else:
            self._catch_up(touched)
        self._inode = inode

    def _catch_up(self, touched: set[str] | None) -> None:
        self.version += touched is None
        for path in touched or ():
            self._forget(path)  # all first, since a moved folder's watch goes with it
        for path in sorted(touched or ()):
            self._look_at(path)
        for path in list(self._folders if touched is None else self._unwatched):
            if path in self._folders and self._folders[path].stamp != stamp(path):
                self._read_tree(path)

    def _look_at(self, path: str) -> None:
        above, _, name = path.rpartition("/")
        if (folder := self._folders.get(above)) is None:
            return
        kind = _FILES.kind(path)
        if name in self.names:
            self.version += 1
            folder.found.add(path)
            self.found.pop(path, None)
            if kind is not None:
                self.found[path] = kind
        folder.subfolders.discard(path)
        if kind is Kind.FOLDER and self._enters(path):
            folder.subfolders.add(path)
            self._read_tree(path)

    def _read_tree(self, top: str) -> None:
        """Reads a folder anew, and those below it that are not known yet."""

        def is_new(path: str) -> bool:
            above = self._folders[path.rpartition("/")[0]]
            return path in above.subfolders and path not in self._folders

        left = self._budget
        for _, entries in walk(top, self._read, is_new, later=lambda _: True):
            if (left := left - len(entries)) < 0:
                self.complete = False
                break

    def _read(self, path: str) -> dict[str, Kind] | None:
        try:
            try:
                return self._list(path)
            except PermissionError:  # a command may have locked it, to unlock it in the next one
                with unlocked(self._root, path):
                    return self._list(path)
        except PermissionError:  # another user's, so a command cannot list it either
            return None
        except (FileNotFoundError, NotADirectoryError):
            self._forget(path)
            return None

    def _list(self, path: str) -> dict[str, Kind]:
        os.stat(f"{path}/.")  # fails if it can be listed but not entered
        watch, now = self._watcher.watch(path) if self._watcher else None, stamp(path)
        entries = list_folder(path) if len(os.fsencode(path)) < _LONGEST_FOLDER else {}
        below = (f"{path}/{name}" for name in entries if entries[name] is Kind.FOLDER)
        found = {f"{path}/{name}": entries[name] for name in self.names.among(entries)}
        folder = _IndexedFolder(watch, now, set(filter(self._enters, below)), set(found))
        if before := self._folders.get(path):
            for gone in before.subfolders - folder.subfolders:
                self._forget(gone)
            self._drop(before.found)
        self._folders[path] = folder
        (self._unwatched.add if watch is None else self._unwatched.discard)(path)
        self.found |= found
        self.version += bool(found)
        return entries

    def _enters(self, path: str) -> bool:
        above, _, name = path.rpartition("/")
        is_too_deep = above != self._root and above.rpartition("/")[2] in self.shallow
        return not (name == ".git" or is_too_deep or path in self._skipped)

    def _forget(self, top: str) -> None:
        paths = [top]
        while paths:
            self._unwatched.discard(path := paths.pop())
            if folder := self._folders.pop(path, None):
                paths += folder.subfolders
                self._drop(folder.found)
                if self._watcher and folder.watch is not None:
                    self._watcher.forget(folder.watch, path)

    def _drop(self, paths: Collection[str]) -> None:
        self.version += bool(paths)
        for path in paths:
            self.found.pop(path, None)


def _inode(folder: str) -> int:
    try:
        return os.stat(folder).st_ino
    except FileNotFoundError:
        return 0
