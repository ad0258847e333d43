"""What is at a path at one moment, and how a path went from one such state to another."""

import hashlib
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

from msgspec import Struct

CHUNK_BYTES = 256 << 10
_DIGEST_BYTES = hashlib.sha256().digest_size


def stamp(status: os.stat_result) -> int:
    """Changes whenever the file does: a program can set the modification time, but not ctime."""
    times = status.st_ctime_ns, status.st_mtime_ns
    return hash((status.st_ino, *times, status.st_size, status.st_mode))


def version(status: os.stat_result) -> int:
    """Stands for a file's bytes. Unlike the stamp, it outlasts a rename, a link and a chmod."""
    return hash((status.st_ino, status.st_mtime_ns, status.st_size))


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
    #: Zero where it is not known.
    version: int = 0

    @classmethod
    def of(cls, status: os.stat_result, content: bytes | None) -> "PathState":
        size = 0 if stat.S_ISDIR(status.st_mode) else status.st_size
        owner = status.st_uid, status.st_gid
        return cls(status.st_mode, owner, size, stamp(status), content, version(status))

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.mode)


#: What a command left at a path that has changed again before Ecluse could look. Nothing equals it.
UNKNOWN = PathState(stat.S_IFREG, (-1, -1), 0, 0, None)


class Step(Struct, frozen=True, gc=False):
    """None stands for an absent path."""

    path: str
    before: PathState | None
    after: PathState | None
    #: Another program was writing the file too.
    shared: bool = False
    #: A part of a database. It counts even if it did not change, since the parts go back together.
    grouped: bool = False
    #: `before` has no copy since its bytes were left intact, here or under another name.
    is_intact: bool = False
    #: The command has not finished writing it.
    is_open: bool = False
    #: If something else changed the path in between, the steps that make up this one.
    parts: tuple["Step", ...] = ()

    @property
    def changes(self) -> bool:
        return bool(self.parts) or not same(self.before, self.after)


def is_folder(entry: PathState | None) -> bool:
    return entry is not None and entry.kind == stat.S_IFDIR


def is_file(entry: PathState | None) -> bool:
    return entry is not None and entry.kind == stat.S_IFREG


def is_kept(entry: PathState | None) -> bool:
    """Whether this state can be brought back."""
    return entry is None or entry.content is not None


def same(one: PathState | None, other: PathState | None) -> bool:
    if one is None or other is None:
        return one is other
    return (one.mode, one.owner) == (other.mode, other.owner) and same_bytes(one, other)


def same_bytes(one: PathState, other: PathState) -> bool:
    if one.kind != other.kind or UNKNOWN in (one, other):
        return False
    if is_kept(one) and is_kept(other):
        return one.content == other.content
    return is_folder(one) or one.stamp == other.stamp or 0 != one.version == other.version


def content_of(file: BinaryIO, copy: BinaryIO | None = None) -> bytes:
    """What stands for a file's bytes in a state."""
    found = []
    while chunk := file.read(CHUNK_BYTES):
        found.append(hashlib.sha256(chunk).digest())
        if copy:
            copy.write(chunk)
        if len(chunk) < CHUNK_BYTES:  # the file may grow, but only the last chunk can be short
            break
    return b"".join(found)


def digests(content: bytes) -> Iterator[bytes]:
    return (content[i : i + _DIGEST_BYTES] for i in range(0, len(content), _DIGEST_BYTES))


def lineage(path: str, root: str = "/") -> Iterator[str]:
    """The path, then each folder above it up to `root`, which holds it."""
    while len(path) >= len(root):
        yield path
        path = path.rpartition("/")[0]
