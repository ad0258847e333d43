"""The files of another program's SQLite database, and how to copy them as of one moment.

The offsets are from SQLite's descriptions of its file format and of the WAL index.
"""

import fcntl
import os
import struct
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ecluse.disk.nofollow import open_regular

#: The files that hold a part of the data. The index in `-shm` is made again from the `-wal`.
PARTS = ("", "-wal", "-journal")
INDEX = "-shm"

_ENDINGS = (*PARTS[1:], INDEX)
_MAGIC = b"SQLite format 3\0"
_SHARED_BYTES = 0x40000002, 510
_FIRST_READ_MARK = 123, 1
_WAL_HEADER = 32
_LOCK = struct.Struct("hhqqi4x")
_PATIENCE_SECONDS = 2


def main_file(path: str) -> str:
    """The database that the path would belong to, going by its name."""
    return path.rpartition("-")[0] if path.endswith(_ENDINGS) else path


def is_database(path: str) -> bool:
    return _start(path, len(_MAGIC)) == _MAGIC


def wal_header(database: str) -> bytes:
    """It changes when the log starts again from its beginning."""
    return _start(f"{database}-wal", _WAL_HEADER)


def is_locked(database: str) -> bool:
    """Whether a process is reading or writing it. In WAL mode, having it open counts."""
    with suppress(OSError), open_regular(database, None) as file:
        answer = fcntl.fcntl(file, fcntl.F_OFD_GETLK, _request(fcntl.F_WRLCK, _SHARED_BYTES))
        return bool(_LOCK.unpack(answer)[0] != fcntl.F_UNLCK)
    return False


@contextmanager
def held_still(database: str) -> Iterator[None]:
    """Takes a reader's locks, so that the main file does not change. A WAL can still grow.

    After a short wait it goes on without them, since a program may hold its lock for good.
    """
    with ExitStack() as stack:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for path, span in ((database, _SHARED_BYTES), (database + INDEX, _FIRST_READ_MARK)):
            with suppress(OSError):
                file = stack.enter_context(open_regular(path, None))
                while not _share(file.fileno(), span) and time.monotonic() < deadline:
                    time.sleep(0.002)
        yield


def _share(descriptor: int, span: tuple[int, int]) -> bool:
    try:
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _request(fcntl.F_RDLCK, span))
    except (BlockingIOError, PermissionError):
        return False
    return True


def _request(kind: int, span: tuple[int, int]) -> bytes:
    return _LOCK.pack(kind, os.SEEK_SET, *span, 0)


def _start(path: str, size: int) -> bytes:
    with suppress(OSError), open_regular(path, None) as file:
        return os.pread(file.fileno(), size, 0)
    return b""
