"""The trail on disk: one SQLite table, and beside it a small file that names the last entry.

Each entry's hash covers the one before, which shows any edit or gap. Only the head file can show
that the end was cut off.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple
from urllib.parse import quote

from ecluse import locations
from ecluse.audit.records import AuditError
from ecluse.disk.databases import journal_pragma

VERSION = 1
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS entries (
        number INTEGER PRIMARY KEY,
        time INTEGER NOT NULL,  -- microseconds since the epoch
        record TEXT NOT NULL,   -- JSON
        hash TEXT NOT NULL
    );
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
# What the trail last said of each policy file. It is no evidence, and may be lost without harm.
_POLICY_FILES = "CREATE TABLE IF NOT EXISTS policy_files (path BLOB PRIMARY KEY, state TEXT)"
_LOCK_WAIT_SECONDS = 2


class Link(NamedTuple):
    """A place in the chain."""

    number: int
    hash: str

    def next(self, time: int, record: bytes) -> "Link":
        number = self.number + 1
        covered = f"{self.hash} {number} {time} ".encode() + record
        return Link(number, hashlib.sha256(covered).hexdigest())

    def encode(self) -> bytes:
        """Always of one length, so that the head file is replaced by a single small write."""
        return b"%020d %s\n" % (self.number, self.hash.encode())


START = Link(0, "0" * 64)


def default_path() -> str:
    return os.path.join(locations.state_folder(), "audit.db")


def head_path(path: str) -> str:
    return f"{path}.head"


def read_head(path: str) -> Link | None:
    """None if the head file is absent or damaged."""
    try:
        with open(head_path(path), encoding="ascii") as file:
            number, digest = file.read(len(START.encode())).split()
        return Link(int(number), digest)
    except (FileNotFoundError, ValueError):
        return None


def last_link(database: sqlite3.Connection) -> Link:
    row = database.execute("SELECT number, hash FROM entries ORDER BY number DESC").fetchone()
    return Link(row[0], str(row[1])) if row else START


def open_to_write(path: str) -> sqlite3.Connection:
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    # SQLite gives its side files this mode too. An existing file is not opened here, since closing
    # it would drop this process's locks on it.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    os.chmod(path, 0o600)
    database = sqlite3.connect(
        path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        is_new = _is_new(database, path)
        database.execute(journal_pragma(path))
        # A commit then reaches the kernel, which outlives any kill, and does not wait for the disk.
        database.execute("PRAGMA synchronous = NORMAL")
        if is_new:
            database.executescript(_SCHEMA)
        database.execute(_POLICY_FILES)
    except BaseException:
        database.close()
        raise
    return database


@contextmanager
def open_to_read(path: str) -> Iterator[sqlite3.Connection | None]:
    """None if nothing was ever recorded. Any failure inside the block becomes an AuditError."""
    try:
        try:
            os.stat(path)
        except FileNotFoundError:
            yield None
            return
        address = f"file:{quote(os.fsencode(path))}?mode=ro"
        with closing(sqlite3.connect(address, timeout=_LOCK_WAIT_SECONDS, uri=True)) as database:
            yield None if _is_new(database, path) else database
    except (sqlite3.Error, OSError) as error:
        raise AuditError(f"Cannot read the audit trail {path}: {error}") from error


def _is_new(database: sqlite3.Connection, path: str) -> bool:
    version, tables = database.execute(
        "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
    ).fetchone()
    if version != VERSION and (version or tables):
        raise AuditError(
            f"The audit trail {path} has format version {version}; this Ecluse knows {VERSION}."
        )
    return not version
