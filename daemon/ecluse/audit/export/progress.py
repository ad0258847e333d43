"""How far the trail has been sent to each destination: one small file for each."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from ecluse.audit import storage
from ecluse.disk.atomic import write_atomically
from ecluse.policy.loading.schema import ExportEntry


class ExportProgress(msgspec.Struct, frozen=True):
    version: Literal[1] = 1
    number: int = storage.START.number  # of the last entry that was delivered
    hash: str = storage.START.hash
    problem: str = ""  # why the latest attempt failed


def file_of(destination: ExportEntry, trail: str) -> str:
    name = hashlib.sha256(destination.address.encode()).hexdigest()[:16]
    return f"{trail}.export-{destination.to}-{name}"


def read(destination: ExportEntry, trail: str) -> ExportProgress:
    """Without a readable file, export starts again: sending twice is better than never."""
    try:
        with open(file_of(destination, trail), "rb") as file:
            return msgspec.json.decode(file.read(), type=ExportProgress)
    except (OSError, msgspec.DecodeError):
        return ExportProgress()


def write(destination: ExportEntry, trail: str, progress: ExportProgress) -> None:
    write_atomically(file_of(destination, trail), msgspec.json.encode(progress))


def delivered(destination: ExportEntry, trail: str) -> int:
    """The last entry of this trail that was delivered. An earlier trail's numbers do not count."""
    progress = read(destination, trail)
    with storage.open_to_read(trail) as database:
        if database is None:
            return 0
        query = "SELECT number, hash FROM entries WHERE number >= ? ORDER BY number LIMIT 1"
        row = database.execute(query, (progress.number,)).fetchone()
    was_pruned = row is not None and row[0] > progress.number
    return progress.number if was_pruned or row == (progress.number, progress.hash) else 0


def problems(destinations: Iterable[ExportEntry], trail: str) -> Iterator[str]:
    for destination in destinations:
        if problem := read(destination, trail).problem:
            yield f"The audit trail is not reaching {destination.title}: {problem}"
