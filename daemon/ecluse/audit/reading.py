"""Reading the trail. None of this needs the daemon, or holds it up."""

import sqlite3
import time
from collections.abc import Iterator
from itertools import islice

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ecluse.audit import storage
from ecluse.audit.records import AuditError, Entry, Event, Record
from ecluse_classifiers.places import is_within

_PAGE = 500
_POLL_SECONDS = 0.2
_decode = msgspec.json.Decoder(Record).decode


class Query(Struct, frozen=True, kw_only=True):
    """Which entries are wanted. Whatever is given must hold."""

    events: tuple[str, ...] = ()
    verdicts: tuple[str, ...] = ()
    id: str = ""  # of a session or an operation; here and below, its start is enough
    session: str = ""
    operation: str = ""
    workspace: str = ""  # this folder or one below it
    flag: str = ""
    rule: str = ""
    text: str = ""  # in the command, the message or a target, whatever the letter case
    since: float = float("-inf")
    until: float = float("inf")
    after: int = 0  # these two bound the entries' numbers
    before: int = 0

    def matches(self, entry: Entry) -> bool:
        record = entry.record
        return (
            entry.number > self.after
            and self.since <= entry.time <= self.until
            and (not self.events or record.event in self.events)
            and (not self.verdicts or record.verdict in self.verdicts)
            and (record.session.startswith(self.id) or record.operation.startswith(self.id))
            and record.session.startswith(self.session)
            and record.operation.startswith(self.operation)
            and (not self.workspace or is_within(record.workspace, self.workspace))
            and (not self.flag or self.flag in record.flags)
            and (not self.rule or self.rule == record.rule)
            and (not self.text or self.text.lower() in _words(record).lower())
        )


def _words(record: Record) -> str:
    return "\n".join([record.command, record.message, *record.targets])


_EVERYTHING = Query()


def read_entries(
    query: Query = _EVERYTHING, path: str | None = None, last: int | None = None
) -> Iterator[Entry]:
    """Oldest first: all that match, or only the `last` so many."""
    path = path or storage.default_path()
    return _read(query, path, last, _newest(path))


def read_backwards(query: Query = _EVERYTHING, path: str | None = None) -> Iterator[Entry]:
    """Newest first."""
    path = path or storage.default_path()
    return _matching(query, path, _newest(path), backwards=True)


def follow_entries(
    query: Query = _EVERYTHING, path: str | None = None, last: int | None = None
) -> Iterator[Entry]:
    """As `read_entries`, and then each new entry as it comes, without end."""
    path = path or storage.default_path()
    seen = _newest(path)
    yield from _read(query, path, last, seen)
    while True:
        time.sleep(_POLL_SECONDS)
        newest = _newest(path)
        if newest < seen:  # the trail was started afresh
            seen = 0
        yield from filter(query.matches, _scan(path, seen + 1, newest))
        seen = newest


def entries_after(number: int, path: str) -> Iterator[Entry]:
    return _scan(path, number + 1, _newest(path))


def read_decisions(query: Query = _EVERYTHING, path: str | None = None) -> Iterator[Record]:
    """The decisions that match, each with the answer that it got, if any."""
    answers = {
        (entry.record.session, entry.record.operation): entry.record.answer
        for entry in read_entries(Query(events=(Event.ANSWER,)), path)
    }
    for entry in read_entries(replace(query, events=(Event.DECISION,)), path):
        record = entry.record
        yield replace(record, answer=answers.get((record.session, record.operation), record.answer))


def _read(query: Query, path: str, last: int | None, newest: int) -> Iterator[Entry]:
    if last is None:
        return _matching(query, path, newest)
    return reversed(list(islice(_matching(query, path, newest, backwards=True), last)))


def _matching(query: Query, path: str, newest: int, backwards: bool = False) -> Iterator[Entry]:
    high = min(newest, query.before - 1) if query.before else newest
    # SQLite passes over the entries without this id much faster than they could be decoded.
    wanted = query.operation or query.session or query.id
    holding = wanted if wanted.isascii() and wanted.isalnum() else ""
    low = min(query.after, newest) + 1
    return filter(query.matches, _scan(path, low, high, backwards, holding))


def _newest(path: str) -> int:
    with storage.open_to_read(path) as database:
        return storage.last_link(database).number if database else 0


def _scan(
    path: str, low: int, high: int, backwards: bool = False, holding: str = ""
) -> Iterator[Entry]:
    # By pages, since a reader that waits on a pager in mid-query would make the journal grow.
    with storage.open_to_read(path) as database:
        while database and (page := _page(database, low, high, backwards, holding)):
            yield from (_entry(*row) for row in page)
            low, high = (low, page[-1][0] - 1) if backwards else (page[-1][0] + 1, high)


def _page(
    database: sqlite3.Connection, low: int, high: int, backwards: bool, holding: str
) -> list[tuple[int, int, str, str]]:
    return database.execute(
        "SELECT number, time, record, hash FROM entries WHERE number BETWEEN ? AND ?"
        f" AND instr(record, ?) ORDER BY number {'DESC' if backwards else 'ASC'} LIMIT {_PAGE}",
        (low, high, holding),
    ).fetchall()


def _entry(number: int, microseconds: int, record: str, digest: str) -> Entry:
    try:
        return Entry(number, microseconds / 1e6, digest, _decode(record))
    except (msgspec.DecodeError, TypeError) as error:
        raise AuditError(f"Entry {number} of the audit trail is damaged: {error}") from error
