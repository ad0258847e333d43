"""What is at a path at one moment, and how a path went from one such state to another."""

import operator
import os
import stat
from collections.abc import Iterator

from msgspec import Struct

_IDENTITY = operator.attrgetter("st_ino", "st_ctime_ns", "st_mtime_ns", "st_size", "st_mode")


def stamp(status: os.stat_result) -> int:
    """Changes whenever the file does: a program can set the modification time, but not ctime."""
    return hash(_IDENTITY(status))


def is_settled(status: os.stat_result, now: int) -> bool:
    """Whether the stamp can be trusted. Changes within one tick of the clock share their times."""
    whole_seconds = status.st_ctime_ns % 10**9 == 0
    return abs(now - status.st_ctime_ns) > (3 * 10**9 if whole_seconds else 50 * 10**6)


class PathState(Struct, frozen=True, array_like=True, gc=False):
    """This is stored: changing its fields takes a new version of the database."""

    mode: int
    owner: tuple[int, int]
    size: int
    stamp: int
    #: A file's chunk digests or a link's target; empty for other kinds. None if no copy is kept.
    content: bytes | None
    #: A folder that checkpoints do not enter.
    left_out: bool = False

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.mode)

    @property
    def kept_bytes(self) -> int:
        return self.size if self.content else 0


class Step(Struct, frozen=True, gc=False):
    """None stands for an absent path."""

    path: str
    before: PathState | None
    after: PathState | None
    shared: bool = False
    #: Several steps make up this one, and something else changed the path between them.
    interleaved: bool = False


def is_folder(entry: PathState | None) -> bool:
    return entry is not None and entry.kind == stat.S_IFDIR


def is_kept(entry: PathState | None) -> bool:
    """Whether this state can be brought back."""
    return entry is None or entry.content is not None


def same(one: PathState | None, other: PathState | None) -> bool:
    if one is None or other is None:
        return one is other
    if (one.mode, one.owner) != (other.mode, other.owner):
        return False
    if is_kept(one) and is_kept(other):
        return one.content == other.content
    return is_folder(one) or one.stamp == other.stamp


def lineage(path: str, root: str) -> Iterator[str]:
    """The path, then each folder above it up to `root`, which holds it."""
    while len(path) >= len(root):
        yield path
        path = path.rpartition("/")[0]
