"""One workspace's private SQLite database, and the copies of files that go with it.

A small file is a row. A larger one is a file of its own beside the database, so that it is written
only once. The daemon and `ecluse undo` share the database under a lock file.
"""

import fcntl
import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from msgspec import msgpack

from ecluse.checkpoints.entry import CHUNK_BYTES, content_of, digests
from ecluse.checkpoints.model import CheckpointError, new_id
from ecluse.disk.databases import journal_pragma

VERSION = 2
_LOCK = "lock"
_COPY = "copy-"
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

# Paths are BLOBs, since a file's name need not be valid text.
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
CREATE TABLE chunks (digest BLOB PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE operations (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, sessions TEXT, time REAL,
    state TEXT, operation BLOB, branch TEXT
);
CREATE TABLE steps (
    operation TEXT REFERENCES operations (id) ON DELETE CASCADE,
    path BLOB, before BLOB, after BLOB,
    shared INTEGER, grouped INTEGER, intact INTEGER, open INTEGER, time REAL
);
CREATE INDEX steps_by_operation ON steps (operation);
CREATE TABLE retimed (old INTEGER, new INTEGER, time REAL, UNIQUE (old, new));
PRAGMA user_version = {VERSION};
COMMIT;
"""
# Version 1 held a copy of the whole workspace, and marked as shared whatever changed while two
# commands ran. Its undo took such changes back, and so does this one.
_FROM_VERSION_1 = f"""
BEGIN;
DROP TABLE files;
CREATE TABLE retimed (old INTEGER, new INTEGER, time REAL, UNIQUE (old, new));
DROP INDEX operations_by_state;
ALTER TABLE operations RENAME COLUMN targets TO branch;
ALTER TABLE steps ADD COLUMN grouped INTEGER DEFAULT 0;
ALTER TABLE steps ADD COLUMN intact INTEGER DEFAULT 0;
ALTER TABLE steps ADD COLUMN open INTEGER DEFAULT 0;
ALTER TABLE steps ADD COLUMN time REAL DEFAULT 0;
UPDATE steps SET before = shortened(before), after = shortened(after), shared = 0;
UPDATE operations SET branch = NULL;
UPDATE operations SET state = 'interrupted' WHERE state = 'running';
PRAGMA user_version = {VERSION};
COMMIT;
"""
_SETTINGS = """
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
PRAGMA journal_size_limit = 8388608;
"""


class Database:
    """All but `transaction`, `close`, `is_open` and `keep` are for use inside a transaction."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        #: Held throughout a transaction.
        self.threads = threading.RLock()
        self._lock_file: BinaryIO | None = None
        self._connection: sqlite3.Connection | None = None
        self._is_in_transaction = False

    @property
    def is_open(self) -> bool:
        """Whether it has been used, and its folder is still there."""
        return self._connection is not None and os.path.exists(f"{self.folder}/{_LOCK}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.threads:
            if self._is_in_transaction:
                yield
                return
            try:
                self._is_in_transaction = True
                with self._locked(), self._connect():
                    yield
            except BaseException as error:
                self._disconnect()
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
                    raise self._damaged() from error
                if isinstance(error, OSError | sqlite3.Error):
                    raise CheckpointError(f"{error} (checkpoints in {self.folder})") from error
                raise
            finally:
                self._is_in_transaction = False

    def close(self) -> None:
        with self.threads:
            self._disconnect()

    def mark_used(self) -> None:
        now = time.time()  # the file system's own clock lags behind
        os.utime(os.path.join(self.folder, _LOCK), (now, now))

    def discard(self) -> None:
        """Destroys it without opening it, as it may be damaged. It needs no transaction."""
        with self.threads, self._locked():
            self.destroy()
        self.close()

    def destroy(self) -> None:
        """The lock file goes last, so that whoever waits for it starts afresh."""
        for name in sorted(os.listdir(self.folder), key=lambda name: name == _LOCK):
            os.unlink(os.path.join(self.folder, name))
        with suppress(OSError):
            os.rmdir(self.folder)

    def execute(self, statement: str, *values: Any) -> sqlite3.Cursor:
        assert self._connection is not None
        return self._connection.execute(statement, values)

    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        assert self._connection is not None
        self._connection.executemany(statement, rows)

    def commit(self, durably: bool = False) -> None:
        """Keeps the lock. Any commit survives the process; a durable one survives a power cut."""
        assert self._connection is not None
        self._connection.commit()
        if durably:
            self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def size(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        copies = sum(status.st_size for status in self._copies().values())
        return int(self.execute(query).fetchone()[0]) + copies

    def keep(self, file: BinaryIO) -> bytes:
        """Stores a large file. Gives the digests of its chunks."""
        draft = os.path.join(self.folder, _COPY + new_id())
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as copy:
                content = content_of(file, copy)
            os.replace(draft, self._copy_of(content))
        except OSError:
            with suppress(FileNotFoundError):
                os.unlink(draft)
            raise
        return content

    def renew(self, content: bytes) -> bool:
        """Whether a large file is still stored. If so, it stays while the operation runs."""
        with suppress(FileNotFoundError):
            os.utime(self._copy_of(content))
            return True
        return False

    def chunks(self, content: bytes) -> Iterator[bytes]:
        stored = self._stored_chunks(content)
        for digest in digests(content):
            if hashlib.sha256(chunk := next(stored, b"")).digest() != digest:
                raise self._damaged()
            yield chunk

    def keep_only(self, contents: set[bytes], younger_than: float) -> None:
        """Drops every other copy, and gives the space back. Young ones may not be on record yet."""
        wanted = set(map(self._copy_of, contents))
        for path, status in self._copies().items():
            if path not in wanted and status.st_mtime < younger_than:
                os.unlink(path)
        needed = {digest for content in contents for digest in digests(content)}
        stored = {digest for (digest,) in self.execute("SELECT digest FROM chunks")}
        self.execute_many("DELETE FROM chunks WHERE digest = ?", zip(stored - needed))
        assert self._connection is not None
        # `execute` would free one page only.
        self._connection.executescript("PRAGMA incremental_vacuum")
        self.commit(durably=True)

    def _stored_chunks(self, content: bytes) -> Iterator[bytes]:
        with suppress(FileNotFoundError), open(self._copy_of(content), "rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")
        for digest in digests(content):
            row = self.execute("SELECT data FROM chunks WHERE digest = ?", digest).fetchone()
            yield row[0] if row else b""

    def _copy_of(self, content: bytes) -> str:
        return f"{self.folder}/{_COPY}{hashlib.sha256(content).hexdigest()}"

    def _copies(self) -> dict[str, os.stat_result]:
        found = {}
        for name in os.listdir(self.folder):
            with suppress(FileNotFoundError):  # a draft has got its name meanwhile
                if name.startswith(_COPY):
                    found[f"{self.folder}/{name}"] = os.stat(f"{self.folder}/{name}")
        return found

    def _damaged(self) -> CheckpointError:
        return CheckpointError(
            f"The checkpoints in {self.folder} are damaged. Run `ecluse clean --history` in the "
            "workspace to start afresh; your files stay as they are"
        )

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
            if version > VERSION:
                raise CheckpointError(
                    f"The checkpoints in {self.folder} have version {version}, "
                    f"and this Ecluse reads only up to version {VERSION}"
                )
            self._connection.create_function("shortened", 1, _without_last_field)
            upgrade = {0: _SCHEMA, 1: _FROM_VERSION_1}.get(version, "")
            self._connection.executescript(f"{_SETTINGS}{upgrade}{journal_pragma(path)};")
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


def _without_last_field(state: bytes) -> bytes:
    fields = msgpack.decode(state)
    return msgpack.encode(fields and fields[:-1])
