"""Checking that the trail is as it was written."""

import sqlite3

from msgspec import Struct

from ecluse.audit import storage
from ecluse.audit.records import Event
from ecluse.audit.storage import Link


class Verification(Struct, frozen=True):
    entries: int
    last: Link  # kept somewhere else, this also shows a chain that was rewritten as a whole
    problems: tuple[str, ...]  # none if the chain holds


def verify(path: str | None = None) -> Verification:
    path = path or storage.default_path()
    with storage.open_to_read(path) as database:
        # The head is written after its entry, so read first it is never ahead of a whole trail.
        head = storage.read_head(path)
        count, last, problems = (
            _follow_chain(database, head) if database else (0, storage.START, [])
        )
    if head is None and count:
        problems.append(f"The end cannot be checked: {storage.head_path(path)} is lost or damaged.")
    elif head and head.number > last.number:
        problems.append(f"The end was cut off: {_missing(last.number + 1, head.number)}")
    return Verification(count, last, tuple(problems))


def _follow_chain(database: sqlite3.Connection, head: Link | None) -> tuple[int, Link, list[str]]:
    database.execute("BEGIN")  # one view of the trail, even if it is pruned meanwhile
    count, last, problems = 0, _start(database), []
    rows = "SELECT number, time, CAST(record AS BLOB), hash FROM entries ORDER BY number"
    for number, time, record, digest in database.execute(rows):
        link = Link(number, digest)
        if number > last.number + 1:
            problems.append(f"There is a gap: {_missing(last.number + 1, number - 1)}")
        elif link != last.next(time, record or b"") or _contradicts(head, link):
            problems.append(f"Entry {number} was altered.")
        count, last = count + 1, link
    return count, last, problems


def _contradicts(head: Link | None, link: Link) -> bool:
    return head is not None and head.number == link.number and head != link


def _start(database: sqlite3.Connection) -> Link:
    """The last entry that retention removed, as the chain itself records it."""
    row = database.execute(
        "SELECT json_extract(record, '$.detail.through'), json_extract(record, '$.detail.hash')"
        " FROM entries WHERE record LIKE ? AND json_valid(record) ORDER BY number DESC",
        (f'{{"event":"{Event.PRUNED}"%',),
    ).fetchone()
    return Link(*row) if row and isinstance(row[0], int) else storage.START


def _missing(first: int, last: int) -> str:
    return (
        f"entry {first} is missing." if first == last else f"entries {first} to {last} are missing."
    )
