"""The last state seen of each path in a workspace."""

import os
import stat
from collections.abc import Iterator
from enum import StrEnum

from msgspec import msgpack

from ecluse.checkpoints.database import Database
from ecluse.checkpoints.entry import PathState, is_kept

_decode = msgpack.Decoder(PathState).decode
_BELOW = "folder = ?1 OR folder > ?2 AND folder < ?3"


class PathMark(StrEnum):
    """The few paths that each checkpoint must look at."""

    LEFT_OUT = "left out"
    NO_COPY = "no copy"
    #: It has other names, through which it can change unwatched.
    LINKED = "linked"


class StateIndex:
    """Paths are absolute. Each has its folder in the index too, up to the workspace."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._stamps: dict[str, dict[str, int | None]] = {}
        self._generation = 0

    def get(self, path: str) -> tuple[PathState | None, int | None]:
        """The entry, and the stamp that proves it current, if there is one."""
        query = "SELECT entry, stamp FROM files WHERE folder = ? AND name = ?"
        row = self._database.execute(query, *_key(path)).fetchone()
        return (_decode(row[0]), row[1]) if row else (None, None)

    def stamps(self, folder: str) -> dict[str, int | None]:
        """By name. They stay in memory, since each scan asks for them all."""
        if self._generation != self._database.generation:
            self._generation = self._database.generation
            self.forget()
        if folder not in self._stamps:
            query = "SELECT name, stamp FROM files WHERE folder = ?"
            rows = self._database.execute(query, os.fsencode(folder))
            self._stamps[folder] = {os.fsdecode(name): stamp for name, stamp in rows}
        return self._stamps[folder]

    def forget(self) -> None:
        """Frees the memory."""
        self._stamps.clear()

    def put(self, path: str, entry: PathState, settled: bool, links: int) -> None:
        """`settled` says that any later change will alter the stamp."""
        stamp = entry.stamp if settled and is_kept(entry) else None
        row = stamp, entry.kept_bytes, _mark(entry, links), msgpack.encode(entry)
        statement = "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)"
        self._database.execute(statement, *_key(path), *row)
        folder, name = os.path.split(path)
        self._stamps.get(folder, {})[name] = stamp

    def remove(self, path: str) -> None:
        self._database.execute("DELETE FROM files WHERE folder = ? AND name = ?", *_key(path))
        folder, name = os.path.split(path)
        self._stamps.get(folder, {}).pop(name, None)

    def remove_below(self, folder: str) -> dict[str, PathState]:
        start = os.fsencode(folder)
        bounds = start, start + b"/", start + b"0"  # "0" follows "/"
        query = f"SELECT folder, name, entry FROM files WHERE {_BELOW}"
        rows = self._database.execute(query, *bounds)
        removed = {_path(parent, name): _decode(entry) for parent, name, entry in rows}
        self._database.execute(f"DELETE FROM files WHERE {_BELOW}", *bounds)
        for path in (folder, *removed):
            self._stamps.pop(path, None)
        return removed

    def marked(self, mark: PathMark) -> dict[str, int | None]:
        """The paths, with their stamps."""
        query = "SELECT folder, name, stamp FROM files WHERE mark = ?"
        rows = self._database.execute(query, mark)
        return {_path(folder, name): stamp for folder, name, stamp in rows}

    def kept_bytes(self) -> int:
        return int(self._database.execute("SELECT total(kept_bytes) FROM files").fetchone()[0])

    def entries(self) -> Iterator[PathState]:
        return (_decode(entry) for (entry,) in self._database.execute("SELECT entry FROM files"))


def _mark(entry: PathState, links: int) -> PathMark | None:
    if entry.left_out:
        return PathMark.LEFT_OUT
    if not is_kept(entry):
        return PathMark.NO_COPY if entry.kind in (stat.S_IFREG, stat.S_IFDIR) else None
    return PathMark.LINKED if entry.kind == stat.S_IFREG and links > 1 else None


def _key(path: str) -> tuple[bytes, bytes]:
    return os.path.split(os.fsencode(path))


def _path(folder: bytes, name: bytes) -> str:
    return os.fsdecode(folder.rstrip(b"/") + b"/" + name)
