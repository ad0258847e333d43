"""Compares the disk with the index, and brings the index up to date."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import BinaryIO

from msgspec.structs import replace

from ecluse.checkpoints.entry import PathState, Step, is_folder, is_settled, lineage, same, stamp
from ecluse.checkpoints.index import PathMark, StateIndex
from ecluse.checkpoints.listing import Listings
from ecluse.checkpoints.rebuildable import Rebuildable
from ecluse.checkpoints.tree import Tree, is_absence

#: Stores a file of at most so many bytes, and gives what stands for its content.
Keep = Callable[[BinaryIO, float], bytes | None]


class Scan:
    """One look at the workspace. It decides only once whether a folder is left out."""

    def __init__(
        self,
        tree: Tree,
        listings: Listings,
        index: StateIndex,
        rebuildable: Rebuildable,
        keep: Keep,
        limit: float,
    ) -> None:
        self._tree = tree
        self._listings = listings
        self._index = index
        self._rebuildable = rebuildable
        self._keep = keep
        #: The size of the largest file to copy; 0 copies nothing.
        self.limit = limit
        self._decided: dict[str, bool] = {tree.root: False}

    def stale(
        self, tops: Iterable[str], on_folder: Callable[[str], None] | None = None
    ) -> Iterator[tuple[str, int]]:
        """What may differ at or below the paths, folders first, with the bytes it would add."""
        entered = set()
        for top in sorted(tops):
            if top.rpartition("/")[0] in entered:
                continue
            try:
                status = self._tree.status(top)
            except PermissionError:
                continue
            yield top, self._growth(top, status)
            folders = [top] if status and stat.S_ISDIR(status.st_mode) else []
            while folders:
                folder = folders.pop()
                if not self._is_left_out(folder):
                    entered.add(folder)
                    if on_folder:
                        on_folder(folder)
                    yield from self._stale_in(folder, folders)

    def growth(self, path: str) -> int:
        """The bytes that recording the path would add."""
        try:
            return self._growth(path, self._tree.status(path))
        except PermissionError:
            return 0

    def look(self, path: str) -> PathState | None:
        """The present state, with a copy made. The index stays as it is."""
        return self._present(path, self._tree.status(path), *self._index.get(path))

    def record(self, path: str) -> list[Step]:
        """Updates one path, and all below it if it has ceased to be a folder."""
        before, proof = self._index.get(path)
        started = time.time_ns()
        try:
            status = self._tree.status(path)
        except PermissionError:
            return []  # in another user's folder, where nothing can be known
        after = self._present(path, status, before, proof)
        if after is before:
            return []
        steps = [Step(path, _visible(before), _visible(after))]
        if before and is_folder(before) and not is_folder(after):
            below = self._index.remove_below(path)
            self._listings.forget([path, *below])
            if not before.left_out:
                steps += [Step(each, _visible(entry), None) for each, entry in below.items()]
        if status and after:
            self._index.put(path, after, is_settled(status, started), status.st_nlink)
        else:
            self._index.remove(path)
        return [step for step in steps if not same(step.before, step.after)]

    def is_below_left_out(self, path: str) -> bool:
        above = lineage(path.rpartition("/")[0], self._tree.root)
        return any(each in self.left_out for each in filter(self._rebuildable.might_be, above))

    def cover(self, folders: Iterable[str]) -> None:
        """Has the scan enter these folders, whatever their names."""
        self._decided.update(dict.fromkeys(folders, False))

    @cached_property
    def left_out(self) -> set[str]:
        return set(self._index.marked(PathMark.LEFT_OUT))

    def _stale_in(self, folder: str, folders: list[str]) -> list[tuple[str, int]]:
        """Runs for every file after every command, so it does as little as it can."""
        try:
            found = self._listing(folder)
        except PermissionError:
            return []
        known = self._index.stamps(folder)
        names = [name for name, status in found.items() if known.get(name) != stamp(status)]
        if names or len(known) != len(found):
            names += known.keys() - found.keys()
        folders += [f"{folder}/{name}" for name, s in found.items() if stat.S_ISDIR(s.st_mode)]
        paths = {f"{folder}/{name}": found.get(name) for name in names}
        return [(path, self._growth(path, status)) for path, status in paths.items()]

    def _listing(self, folder: str) -> dict[str, os.stat_result]:
        try:
            # A symlink swapped in could only add names here, and `record` follows none.
            return self._listings.of(folder)
        except OSError:
            try:
                return self._tree.listing(folder)
            except OSError as error:
                if is_absence(error):
                    return {}
                raise

    def _growth(self, path: str, status: os.stat_result | None) -> int:
        size = status.st_size if status and stat.S_ISREG(status.st_mode) else 0
        before, _ = self._index.get(path)
        return (size if size <= self.limit else 0) - (before.kept_bytes if before else 0)

    def _present(
        self, path: str, status: os.stat_result | None, before: PathState | None, proof: int | None
    ) -> PathState | None:
        if status is None:
            return None
        if stamp(status) == proof:
            return before
        # A file that has a copy keeps having one, unless it grows.
        limit = self.limit and max(self.limit, before.kept_bytes if before else 0)
        entry = read_entry(self._tree, path, status, self._keep, limit)
        return (
            replace(entry, left_out=True) if is_folder(entry) and self._is_left_out(path) else entry
        )

    def _is_left_out(self, folder: str) -> bool:
        if not self._rebuildable.might_be(folder):
            return False
        if folder not in self._decided:
            # A folder that is covered stays so, or a command could take its cover away.
            self._decided[folder] = folder in self.left_out or (
                not is_folder(self._index.get(folder)[0])
                and bool(self._rebuildable.among({folder}))
            )
            if self._decided[folder]:
                self.left_out.add(folder)
        return self._decided[folder]


def read_entry(
    tree: Tree, path: str, status: os.stat_result, keep: Keep, limit: float
) -> PathState:
    size = 0 if stat.S_ISDIR(status.st_mode) else status.st_size
    owner = status.st_uid, status.st_gid
    content = _read_content(tree, path, status, keep, limit)
    return PathState(tree.true_mode(path, status), owner, size, stamp(status), content)


def _read_content(
    tree: Tree, path: str, status: os.stat_result, keep: Keep, limit: float
) -> bytes | None:
    """None for what is too large, unreadable, a socket or a device."""
    if stat.S_ISDIR(status.st_mode):
        return b"" if status.st_uid == os.geteuid() or os.access(path, os.R_OK | os.X_OK) else None
    if stat.S_ISFIFO(status.st_mode):
        return b""
    try:
        if stat.S_ISLNK(status.st_mode):
            return os.fsencode(tree.at(path, lambda folder, name: os.readlink(name, dir_fd=folder)))
        if status.st_size > limit:
            return None
        with tree.open(path) as file:
            return keep(file, limit)
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
            raise
        return None


def _visible(entry: PathState | None) -> PathState | None:
    return None if entry is None or entry.left_out else entry
