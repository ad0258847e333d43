"""Appending to the trail, and removing what has outlived its retention."""

import json
import os
import socket
import sqlite3
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakSet

import msgspec
from msgspec.structs import replace

from ecluse.api.verdict import PolicySource
from ecluse.audit import policy_changes, storage
from ecluse.audit.export import progress
from ecluse.audit.records import AuditError, Event, Record
from ecluse.audit.storage import Link
from ecluse.policy.loading.schema import ExportEntry
from ecluse.policy.model import Policy
from ecluse.policy.rules.conditions import user_name
from ecluse.text.masking import Masker

_DAY = 86_400_000_000  # microseconds
_PRUNE_EVERY_SECONDS = 3600
# Pruning holds up an append, so a backlog goes in small steps.
_PRUNE_BATCH = 5000


class AuditTrail:
    """The writer. Threads may share one, and several processes may each have their own."""

    def __init__(self, path: str | None = None, retention_days: int = 0) -> None:
        """With `retention_days` of 0, everything is kept."""
        self.path = path or storage.default_path()
        self.retention_days = retention_days
        self._destinations: Sequence[ExportEntry] = ()
        self._user, self._host = user_name(), socket.gethostname()
        self._noted = WeakSet[Policy]()
        self._sources: tuple[PolicySource, ...] = ()  # of the machine, for the trail's own entries
        self._lock = threading.Lock()
        try:
            self._open()
            self._prune()
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from error

    def append(self, record: Record, policy: Policy | None = None) -> int:
        """Stores the record, masked, and returns its number. Raises AuditError if it cannot.

        It is stamped with the user, the host and the files of `policy`, which is the one in force.
        """
        body = self._body(record, policy.sources if policy else ())
        with self._lock:
            try:
                self._prepare(policy)
                self._advance(self._insert(body))
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error
            return self._last.number

    def note(self, policy: Policy) -> None:
        """Records how the machine's policy has changed, without waiting for another entry."""
        with self._lock:
            self._sources = policy.sources
            try:
                self._prepare(policy)
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error

    def retain(self, days: int, destinations: Sequence[ExportEntry] = ()) -> None:
        """Removes what is older than `days` from now on, once every destination has had it."""
        with self._lock:
            self.retention_days, self._destinations = days, destinations
            try:
                self._prune()
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error

    def _prepare(self, policy: Policy | None) -> None:
        if self._identity != _identity(self.path):
            self._reopen()
        if policy and policy not in self._noted:
            self._record_changes(policy)
            self._noted.add(policy)
        if time.monotonic() >= self._next_prune:
            self._prune()

    def _record_changes(self, policy: Policy) -> None:
        rows = self._database.execute("SELECT path, state FROM policy_files")
        known = {os.fsdecode(path): state for path, state in rows}
        for path, state, record in policy_changes.changes(known, policy):
            self._advance(self._insert(self._body(record, policy.sources)))
            row = os.fsencode(path), state
            self._database.execute("INSERT OR REPLACE INTO policy_files VALUES (?,?)", row)

    def _body(self, record: Record, sources: tuple[PolicySource, ...]) -> bytes:
        # Only this user, or root, can open the approver socket.
        approver_user = self._user if record.approver else ""
        stamped = replace(
            record, user=self._user, host=self._host, approver_user=approver_user, policy=sources
        )
        return _encode(_masked(stamped))

    def close(self) -> None:
        with self._lock:
            self._database.close()
            self._head.close()

    def _failure(self, error: Exception) -> AuditError:
        return AuditError(f"Cannot write the audit trail {self.path}: {error}")

    def _open(self) -> None:
        self._database = storage.open_to_write(self.path)
        head = os.open(storage.head_path(self.path), os.O_WRONLY | os.O_CREAT, 0o600)
        self._head = open(head, "wb", buffering=0)  # noqa: SIM115
        self._advance(self._find_last())
        self._identity = _identity(self.path)

    def _reopen(self) -> None:
        """The file was deleted or replaced, and nobody would ever read what went into the old."""
        self._database.close()
        self._head.close()
        self._identity = (-1, -1)  # so that a failure here is tried again
        self._noted.clear()
        self._open()

    def _find_last(self) -> Link:
        # If the end was cut off, going on from the head keeps the gap in sight.
        head = storage.read_head(self.path) or storage.START
        return max(head, storage.last_link(self._database), key=lambda link: link.number)

    def _insert(self, body: bytes) -> Link:
        last, now = self._last, _now()
        while True:
            link = last.next(now, body)
            row = link.number, now, body.decode(), link.hash
            if self._database.execute(
                "INSERT OR IGNORE INTO entries VALUES (?,?,?,?)", row
            ).rowcount:
                return link
            last = storage.last_link(self._database)  # another process took that number

    def _advance(self, link: Link) -> None:
        self._last = link
        os.pwrite(self._head.fileno(), link.encode(), 0)

    def _prune(self) -> None:
        """Removes the oldest entries, and records where the chain now starts, in one step."""
        self._next_prune = time.monotonic() + _PRUNE_EVERY_SECONDS
        if not (expired := self._expired()):
            return
        through = expired[-1]
        record = Record(
            event=Event.PRUNED,
            message=f"Removed entries up to {through.number}: over {self.retention_days} days old.",
            detail={"through": through.number, "hash": through.hash},
        )
        self._database.execute("BEGIN IMMEDIATE")
        try:
            link = self._insert(self._body(record, self._sources))
            self._database.execute("DELETE FROM entries WHERE number <= ?", (through.number,))
            self._database.commit()
        finally:
            self._database.rollback()
        self._advance(link)
        if len(expired) == _PRUNE_BATCH:
            self._next_prune = time.monotonic()

    def _expired(self) -> list[Link]:
        if not self.retention_days:
            return []
        # Ages count from the last entry that is a day old, so that a clock that has leapt ahead
        # is not believed until it has stayed there for a day.
        now = _now()
        settled = "SELECT time FROM entries WHERE time <= ? ORDER BY number DESC LIMIT 1"
        if not (row := self._database.execute(settled, (now - _DAY,)).fetchone()):
            return []
        cutoff = row[0] - (self.retention_days - 1) * _DAY
        expired = []
        oldest = "SELECT number, hash, time < ?, time <= ? FROM entries ORDER BY number LIMIT ?"
        rows = self._database.execute(oldest, (cutoff, now, _PRUNE_BATCH)).fetchall()
        sent = min((progress.delivered(d, self.path) for d in self._destinations), default=None)
        for number, digest, is_old, is_past in rows:
            if sent is not None and number > sent:
                break
            if is_old:
                expired.append(Link(number, digest))
            elif is_past:  # an entry dated in the future goes when a later one does
                break
        return expired


def _now() -> int:
    return time.time_ns() // 1000


def _identity(path: str) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None


def _masked(record: Record) -> Record:
    details = [value for value in record.detail.values() if isinstance(value, str)]
    # One scan of everything settles the usual case, in which there is nothing to hide.
    masker = Masker("\n".join([record.command, record.message, *record.targets, *details]))
    if not masker.secrets:
        return record
    return replace(
        record,
        command=masker.mask(record.command),
        message=masker.mask(record.message),
        targets=tuple(map(masker.mask, record.targets)),
        detail={k: masker.mask(v) if isinstance(v, str) else v for k, v in record.detail.items()},
    )


def _encode(record: Record) -> bytes:
    try:
        return msgspec.json.encode(record)
    except UnicodeEncodeError:  # a file's name that is not UTF-8
        return json.dumps(msgspec.to_builtins(record), ensure_ascii=False).encode(errors="replace")
