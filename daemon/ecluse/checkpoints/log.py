"""A running operation's record: a file that is appended to before each write may go ahead.

An append takes microseconds and outlasts a killed daemon. Whoever writes the log holds a lock on
it, and the journal takes it over when the operation has ended or that lock is free.
"""

import fcntl
import hashlib
import os
import struct
import time
from collections.abc import Iterator
from typing import BinaryIO

from msgspec import DecodeError, Struct, msgpack
from msgspec.structs import replace

from ecluse.checkpoints.entry import PathState, Step, same
from ecluse.checkpoints.model import CheckpointError, OperationRecord

PREFIX = "log-"
_VERSION = 1
_LENGTH = struct.Struct("<I")


class _Opened(Struct, array_like=True, tag=0):
    version: int
    operation: OperationRecord
    is_watched: bool


class _Copied(Struct, array_like=True, tag=1, gc=False):
    """A chunk. Its bytes follow the record."""

    digest: bytes
    size: int


class Touched(Struct, array_like=True, tag=2, gc=False):
    """The path is about to change."""

    path: bytes
    state: PathState | None
    grouped: bool


class Settled(Struct, array_like=True, tag=3, gc=False):
    """The operation has done with the path, for now."""

    path: bytes
    state: PathState | None
    shared: bool
    time: float


class Removing(Struct, array_like=True, tag=4, gc=False):
    """If the path is absent after a crash, the operation did that."""

    path: bytes


class Copy(Struct, array_like=True, tag=5, gc=False):
    """The bytes of a version that had no copy when it was recorded."""

    version: int
    content: bytes


class Retimed(Struct, array_like=True, tag=6, gc=False):
    """A file has got another time, so the same bytes have another version."""

    old: int
    new: int


_Record = _Opened | _Copied | Touched | Settled | Removing | Copy | Retimed
_encode, _decode = msgpack.Encoder().encode, msgpack.Decoder(_Record).decode


class LogWriter:
    """Make it inside a transaction, so that nobody finds the log before it is locked."""

    def __init__(self, folder: str, operation: OperationRecord, is_watched: bool) -> None:
        self.path = os.path.join(folder, PREFIX + operation.id)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND
        self._descriptor = os.open(self.path, flags, 0o600)
        self._size = 0
        self._copied: set[bytes] = set()
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            self.append(_Opened(_VERSION, operation, is_watched))
        except OSError:
            os.unlink(self.path)
            self.close()
            raise

    def append(self, record: _Record, data: bytes = b"") -> None:
        """All of it or, on a full disk, none."""
        packed = _encode(record)
        framed = _LENGTH.pack(len(packed)) + packed + data
        try:
            written = os.write(self._descriptor, framed)
            while written < len(framed):
                written += os.write(self._descriptor, framed[written:])
        except OSError:
            os.ftruncate(self._descriptor, self._size)
            raise
        self._size += written

    def keep(self, chunk: bytes) -> bytes:
        """Gives the content that stands for a file of one chunk."""
        digest = hashlib.sha256(chunk).digest()
        if digest not in self._copied:
            self.append(_Copied(digest, len(chunk)), chunk)
            self._copied.add(digest)
        return digest

    def note_alive(self) -> None:
        now = time.time()  # the file system's own clock lags behind
        os.utime(self._descriptor, (now, now))

    @property
    def is_deleted(self) -> bool:
        return not os.fstat(self._descriptor).st_nlink

    def close(self) -> None:
        os.close(self._descriptor)


class LogReader:
    """What a log holds now. A record that was cut short ends it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.is_abandoned = not _is_held(file)
        self.last_alive = os.fstat(file.fileno()).st_mtime
        self.operation: OperationRecord | None = None
        #: If not, a path was only expected to change when it was touched.
        self.is_watched = True
        #: By path, oldest first, each with the time at which it ended.
        self.steps: dict[str, list[tuple[Step, float]]] = {}
        #: The paths that were touched and have not settled.
        self.open: dict[str, Touched] = {}
        self.removed: set[str] = set()
        self.copies: dict[int, bytes] = {}
        self.retimed: list[Retimed] = []
        self._chunks: dict[bytes, tuple[int, int]] = {}
        for record in self._records():
            self._take(record)

    def chunk(self, digest: bytes) -> bytes | None:
        size, offset = self._chunks.get(digest, (0, 0))
        return os.pread(self._file.fileno(), size, offset) if size else None

    def add(self, step: Step, ended: float) -> None:
        """Writes that follow one another make one step."""
        steps = self.steps.setdefault(step.path, [])
        if steps and same((last := steps[-1][0]).after, step.before):
            shared, grouped = step.shared or last.shared, step.grouped or last.grouped
            step = replace(step, before=last.before, shared=shared, grouped=grouped)
            steps.pop()
        steps.append((step, ended))

    def _take(self, record: _Record) -> None:
        if isinstance(record, Touched):
            self.open[os.fsdecode(record.path)] = record
        elif isinstance(record, Settled):
            touched = self.open.pop(path := os.fsdecode(record.path))
            self.removed.discard(path)
            step = Step(path, touched.state, record.state, record.shared, touched.grouped)
            self.add(step, record.time)
        elif isinstance(record, Removing):
            self.removed.add(os.fsdecode(record.path))
        elif isinstance(record, _Copied):
            self._chunks[record.digest] = record.size, self._file.tell()
            self._file.seek(record.size, os.SEEK_CUR)
        elif isinstance(record, Copy):
            self.copies[record.version] = record.content
        elif isinstance(record, Retimed):
            self.retimed.append(record)
        elif record.version == _VERSION:
            self.operation, self.is_watched = record.operation, record.is_watched
        else:
            raise CheckpointError(f"{self._file.name} was written by a later Ecluse")

    def _records(self) -> Iterator[_Record]:
        while len(length := self._file.read(_LENGTH.size)) == _LENGTH.size:
            try:
                yield _decode(self._file.read(*_LENGTH.unpack(length)))
            except DecodeError:
                return


def is_abandoned(path: str) -> bool:
    with open(path, "rb") as file:
        return not _is_held(file)


def _is_held(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def logs_in(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in os.listdir(folder) if name.startswith(PREFIX)]
