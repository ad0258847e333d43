"""Reads from an overlay's upper folder what a command would have done to the workspace."""

import hashlib
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

from ecluse.checkpoints.entry import PathState, Step, is_folder, same
from ecluse.checkpoints.rebuildable import Rebuildable
from ecluse.checkpoints.scan import read_entry
from ecluse.checkpoints.tree import Tree, is_absence
from ecluse.text.diffs import MAX_COMPARED_BYTES

_Status = os.stat_result | None


class UpperLayer:
    def __init__(self, lower: Tree, upper: Tree, rebuildable: Rebuildable, limit: int) -> None:
        self._lower = lower
        self._upper = upper
        self._rebuildable = rebuildable
        self._limit = limit
        self._places: dict[bytes, tuple[Tree, str]] = {}  # a file with each digest

    def steps(self) -> list[Step]:
        """With the workspace's own paths, in their order."""
        steps = []
        pending = [("", False)]
        while pending:
            for path, old, new, replaced in self._compare(*pending.pop()):
                before = self._entry(self._lower, path, old)
                after = self._entry(self._upper, path, new)
                if is_folder(before) or is_folder(after):
                    if self._rebuildable.among({self._lower.root + path}):
                        continue
                    whole = replaced or not (is_folder(before) and is_folder(after))
                    pending.append((path, whole))
                if not same(before, after):
                    steps.append(Step(self._lower.root + path, before, after))
        return sorted(steps, key=lambda step: step.path)

    def read(self, content: bytes) -> bytes:
        tree, path = self._places[content]
        with tree.open(path) as file:
            return file.read(MAX_COMPARED_BYTES)

    def _compare(self, folder: str, replaced: bool) -> Iterator[tuple[str, _Status, _Status, bool]]:
        """In a `replaced` folder, nothing of the lower one shows through."""
        lower, upper = _listing(self._lower, folder), _listing(self._upper, folder)
        for name in upper.keys() | (lower.keys() if replaced else ()):
            path, new = f"{folder}/{name}", upper.get(name)
            if new and stat.S_ISCHR(new.st_mode) and new.st_rdev == 0:
                new = None  # the mark of a deletion
            opaque = new is not None and stat.S_ISDIR(new.st_mode) and self._is_opaque(path)
            yield path, lower.get(name), new, replaced or opaque

    def _is_opaque(self, path: str) -> bool:
        def has_mark(parent: int, name: str) -> bool:
            folder, mark = f"/proc/self/fd/{parent}/{name}", "user.overlay.opaque"
            return mark in os.listxattr(folder) and os.getxattr(folder, mark) == b"y"

        return self._upper.read(self._upper.root + path, has_mark, stat.S_IRUSR)

    def _entry(self, tree: Tree, path: str, status: _Status) -> PathState | None:
        def remember(file: BinaryIO, limit: float) -> bytes:
            digest: bytes = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
            self._places[digest] = tree, tree.root + path
            return digest

        return status and read_entry(tree, tree.root + path, status, remember, self._limit)


def _listing(tree: Tree, folder: str) -> dict[str, os.stat_result]:
    try:
        return tree.listing(tree.root + folder)
    except OSError as error:
        if is_absence(error) or isinstance(error, PermissionError):
            return {}
        raise
