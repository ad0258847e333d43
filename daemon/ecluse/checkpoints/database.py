"""One workspace's private SQLite database, and the file contents in it.

Contents, index and journal change in one transaction, so a crash or a full disk leaves the state
before it. The daemon and `ecluse undo` share the database under a lock file.
"""

import fcntl
import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from ecluse.checkpoints.model import CheckpointError

VERSION = 1
_LOCK = "lock"
_CHUNK_BYTES = 256 << 10
_DIGEST_BYTES = hashlib.sha256().digest_size

# Paths are BLOBs, since a file's name need not be valid text.
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE chunks (digest BLOB PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE files (
    folder BLOB, name BLOB, stamp INTEGER, kept_bytes INTEGER, mark TEXT, entry BLOB,
    PRIMARY KEY (folder, name)
) WITHOUT ROWID;
CREATE INDEX marked_files ON files (mark, stamp) WHERE mark IS NOT NULL;
CREATE TABLE operations (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, sessions TEXT, time REAL,
    state TEXT, operation BLOB, targets BLOB
);
CREATE INDEX operations_by_state ON operations (state);
CREATE TABLE steps (
    operation TEXT REFERENCES operations (id) ON DELETE CASCADE,
    path BLOB, before BLOB, after BLOB, shared INTEGER
);
CREATE INDEX steps_by_operation ON steps (operation);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_SETTINGS = """
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
PRAGMA journal_size_limit = 8388608;
"""


class Database:
    """All but `transaction` and `close` are for use inside a transaction."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        #: Rises whenever a copy of rows that is held in memory may have become wrong.
        self.generation = 0
        #: Rises whenever the database is opened, when it may be another one than before.
        self.openings = 0
        #: Held throughout a transaction.
        self.threads = threading.RLock()
        self._lock_file: BinaryIO | None = None
        self._connection: sqlite3.Connection | None = None
        self._data_version = 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.threads:
            try:
                with self._locked(), self._connect():
                    yield
            except BaseException as error:
                self._disconnect()
                if isinstance(error, OSError | sqlite3.Error):
                    raise CheckpointError(f"{error} (checkpoints in {self.folder})") from error
                raise

    def close(self) -> None:
        with self.threads:
            self._disconnect()

    def mark_used(self) -> None:
        now = time.time()  # the file system's own clock lags behind
        os.utime(os.path.join(self.folder, _LOCK), (now, now))

    def destroy(self) -> None:
        """The lock file goes last, so that whoever waits for it starts afresh."""
        for name in sorted(os.listdir(self.folder), key=lambda name: name == _LOCK):
            os.unlink(os.path.join(self.folder, name))
        with suppress(OSError):
            os.rmdir(self.folder)

    def execute(self, statement: str, *values: Any) -> sqlite3.Cursor:
        assert self._connection is not None
        return self._connection.execute(statement, values)

    def commit(self, durably: bool = False) -> None:
        """Keeps the lock. Any commit survives the process; a durable one survives a power cut."""
        assert self._connection is not None
        self._connection.commit()
        if durably:
            self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def size(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self.execute(query).fetchone()[0])

    def keep(self, file: BinaryIO, limit: float) -> bytes | None:
        """Stores a file. Gives the digests of its chunks, or None if it grows past the limit."""
        digests = []
        while chunk := file.read(_CHUNK_BYTES):
            if file.tell() > limit:
                return None
            digests.append(hashlib.sha256(chunk).digest())
            self.execute("INSERT OR IGNORE INTO chunks VALUES (?, ?)", digests[-1], chunk)
        return b"".join(digests)

    def chunks(self, content: bytes) -> Iterator[bytes]:
        for digest in _digests(content):
            row = self.execute("SELECT data FROM chunks WHERE digest = ?", digest).fetchone()
            if row is None or hashlib.sha256(row[0]).digest() != digest:
                raise CheckpointError(f"The checkpoints in {self.folder} are damaged")
            yield row[0]

    def keep_only(self, contents: Iterable[bytes]) -> None:
        """Drops every other chunk, and gives the space back."""
        wanted = {digest for content in contents for digest in _digests(content)}
        stored = {digest for (digest,) in self.execute("SELECT digest FROM chunks")}
        for digest in stored - wanted:
            self.execute("DELETE FROM chunks WHERE digest = ?", digest)
        assert self._connection is not None
        # `execute` would free one page only.
        self._connection.executescript("PRAGMA incremental_vacuum")
        self.commit(durably=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        while True:
            if self._lock_file is None:
                make_private_folder(self.folder)
                self._lock_file = open(os.path.join(self.folder, _LOCK), "ab")  # noqa: SIM115
            fcntl.flock(self._lock_file, fcntl.LOCK_EX)
            if os.fstat(self._lock_file.fileno()).st_nlink:
                break
            self._disconnect()  # the folder has been pruned meanwhile
        try:
            yield
        finally:
            fcntl.flock(self._lock_file, fcntl.LOCK_UN)

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            path = os.path.join(self.folder, "checkpoints.db")
            self._connection = sqlite3.connect(path, check_same_thread=False)
            os.chmod(path, 0o600)
            (version,) = self.execute("PRAGMA user_version").fetchone()
            if version not in (0, VERSION):
                raise CheckpointError(
                    f"The checkpoints in {self.folder} have version {version}, "
                    f"and this Ecluse reads only version {VERSION}"
                )
            self._connection.executescript(_SETTINGS if version else _SETTINGS + _SCHEMA)
            self.openings += 1
            self._data_version = 0
        (data_version,) = self.execute("PRAGMA data_version").fetchone()
        if data_version != self._data_version:
            self._data_version = data_version
            self.generation += 1
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        if self._lock_file:
            self._lock_file.close()
        self._connection = self._lock_file = None


def last_use(folder: str) -> float:
    """When the database in this folder last served its workspace. Pruning does not count."""
    try:
        return os.stat(os.path.join(folder, _LOCK)).st_mtime
    except FileNotFoundError:
        return 0


def make_private_folder(folder: str) -> None:
    """Unlike with `os.makedirs`, any missing folder above it is private too."""
    if not os.path.isdir(parent := os.path.dirname(folder)):
        make_private_folder(parent)
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)


def _digests(content: bytes) -> Iterator[bytes]:
    return (content[i : i + _DIGEST_BYTES] for i in range(0, len(content), _DIGEST_BYTES))
