"""Finds the secret and protected paths below a folder, and keeps up with changes cheaply."""

import math
import os
from collections import deque
from collections.abc import Collection
from contextlib import suppress

from msgspec import Struct

from ecluse.sandbox.inside.inotify import ADDED, IS_FOLDER, OVERFLOW, REMOVED, Inotify
from ecluse.workspace.paths import Identity, identity, unlocked
from ecluse_classifiers.places import Names, Places

#: Installed packages hold certificates and test keys that they need, and none of the user's.
_PACKAGES = frozenset({"site-packages", "__pycache__"})
#: Nothing can be opened or mounted by a path of 4096 bytes.
_LONGEST_FOLDER = 3500


class _Listing(Struct):
    watch: int | None
    folders: set[str]
    secrets: list[str]
    protected: dict[str, Identity]


class Index:
    """With a budget of entries it looks only so far, nearest first, and watches nothing."""

    def __init__(
        self, root: str, places: Places, skipped: Collection[str], budget: float = math.inf
    ) -> None:
        self.complete = True
        self._root, self._places, self._skipped, self._budget = root, places, skipped, budget
        patterns = [*places.secret.patterns, *places.protected.patterns]
        #: A symlink with such a name could lead a longer pattern to a folder of any name.
        self._leading = Names(
            name for p in patterns if p[0] != "/" for name in p.split("/")[:-1] if name.strip("*")
        )
        self._notable = Names(
            [
                *places.secret.names.patterns,
                *places.protected.names.patterns,
                *self._leading.patterns,
            ]
        )
        self._listings: dict[str, _Listing] = {}
        self._watched: dict[int, str] = {}
        self._unwatched: set[str] = set()
        self._changed = {root}
        self._replaced: set[str] = set()
        self._inotify: Inotify | None = None
        if budget == math.inf:
            with suppress(OSError):  # without it every look is a full one
                self._inotify = Inotify()

    def is_stale(self) -> bool:
        for watch, kind, name in self._inotify.events() if self._inotify else ():
            if kind & OVERFLOW:
                self._replaced.add(self._root)
                self._changed.add(self._root)
            elif watch in self._watched and (kind & IS_FOLDER or name in self._notable):
                self._changed.add(self._watched[watch])
                self._replaced.add(os.path.join(self._watched[watch], name))
        return bool(self._changed or self._unwatched)

    def update(self) -> tuple[list[str], dict[str, Identity]]:
        """The secret paths and the protected ones."""
        self.is_stale()
        if self._inotify is None:
            self._forget(self._root)
            self._changed = {self._root}
        while self._replaced:
            self._forget(self._replaced.pop())
        changed = self._changed | self._unwatched
        waiting = deque(path for path in changed if path in self._listings or path == self._root)
        self._changed, budget = set(), self._budget
        try:
            while waiting and budget > 0:
                budget -= self._list(waiting.popleft(), waiting)
        except OSError:  # as when descriptors run out: the next look starts afresh
            self._replaced, self._changed = {self._root}, {self._root}
            raise
        self.complete = not waiting
        listings = self._listings.values()
        secrets = [path for listing in listings for path in listing.secrets]
        return secrets, {p: key for listing in listings for p, key in listing.protected.items()}

    def close(self) -> None:
        if self._inotify is not None:
            self._inotify.close()
            self._inotify = None

    def _list(self, folder: str, waiting: deque[str]) -> int:
        try:
            listing, size = self._read(folder)
        except PermissionError:
            try:
                with unlocked(self._root, folder):
                    listing, size = self._read(folder)
            except OSError:  # another user's, so a command cannot list it either
                listing, size = _Listing(None, set(), [], {}), 0
        except (FileNotFoundError, NotADirectoryError):
            self._forget(folder)
            return 0
        if before := self._listings.get(folder):
            for gone in before.folders - listing.folders:
                self._forget(gone)
        self._listings[folder] = listing
        waiting.extend(path for path in listing.folders if path not in self._listings)
        return size

    def _read(self, folder: str) -> tuple[_Listing, int]:
        listing = _Listing(self._watch(folder), set(), [], {})
        # What a build makes again is not searched, but a user may put a secret at its top.
        shallow = folder != self._root and os.path.basename(folder) in self._places.rebuildable
        os.stat(f"{folder}/.")  # fails if it can be listed but not entered
        with os.scandir(folder) as found:
            entries = list(found)
        for entry in entries if len(os.fsencode(folder)) < _LONGEST_FOLDER else ():
            if entry.name in self._notable and self._record(entry, listing, shallow):
                continue
            if shallow or entry.name in _PACKAGES or entry.path in self._skipped:
                continue
            if entry.is_dir(follow_symlinks=False):
                listing.folders.add(entry.path)
        return listing, len(entries)

    def _record(self, entry: os.DirEntry[str], listing: _Listing, shallow: bool) -> bool:
        """Notes what the entry is, and says whether that settles all that is below it."""
        path, places = entry.path, self._places
        protected = places.is_protected(path, os.path.dirname(path))
        if not shallow and (protected or (entry.name in self._leading and entry.is_symlink())):
            with suppress(FileNotFoundError):
                listing.protected[path] = identity(path)
        # A virtual environment is often called `.env`.
        if places.is_secret(path, self._root) and not os.path.exists(f"{path}/pyvenv.cfg"):
            listing.secrets.append(path)
            return True
        return entry.name.lower() == ".git"

    def _watch(self, folder: str) -> int | None:
        if self._inotify is not None:
            try:
                watch = self._inotify.watch(folder, ADDED | REMOVED)
            except (PermissionError, FileNotFoundError):
                raise
            except OSError:  # the user's quota of watches is spent
                pass
            else:
                self._watched[watch] = folder
                self._unwatched.discard(folder)
                return watch
        self._unwatched.add(folder)
        return None

    def _forget(self, top: str) -> None:
        folders = [top]
        while folders:
            folder = folders.pop()
            self._unwatched.discard(folder)
            if (listing := self._listings.pop(folder, None)) is None:
                continue
            folders += listing.folders
            # A folder that was moved keeps its watch, which its new place may have taken over.
            if self._inotify and listing.watch and self._watched.get(listing.watch) == folder:
                del self._watched[listing.watch]
                self._inotify.forget(listing.watch)
