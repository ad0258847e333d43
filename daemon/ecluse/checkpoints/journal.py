"""Which operation made which change."""

import fcntl
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import StrEnum
from typing import BinaryIO

from msgspec import Struct, msgpack

from ecluse.checkpoints.database import Database
from ecluse.checkpoints.entry import PathState, Step, lineage, same
from ecluse.checkpoints.index import StateIndex
from ecluse.checkpoints.model import OperationFilter, OperationRecord

_decode_entry: Callable[[bytes], PathState | None] = msgpack.Decoder(PathState | None).decode
_OUTSIDE_SUMMARY = "changed or deleted outside any operation"


class OperationState(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    #: Its process died, so its changes were only collected later.
    INTERRUPTED = "interrupted"
    #: Not an operation, but what was changed or deleted while none covered it.
    OUTSIDE = "outside"


class PastOperation(Struct, frozen=True):
    """An operation as the journal has it."""

    operation: OperationRecord
    state: OperationState
    time: float


class Scope(Struct, frozen=True):
    """The paths that a running operation may write, with all below them."""

    id: str
    root: str
    paths: frozenset[str]

    @property
    def is_whole(self) -> bool:
        return self.root in self.paths

    def covers(self, path: str) -> bool:
        return not self.paths.isdisjoint(lineage(path, self.root))


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database

    def open(self, operation: OperationRecord, scope: Scope) -> BinaryIO:
        """The operation counts as running for as long as the returned file stays open."""
        number = self._insert(operation, OperationState.RUNNING, [scope.root, *scope.paths])
        claim = open(self._claim(number), "wb")  # noqa: SIM115
        fcntl.flock(claim, fcntl.LOCK_EX)
        return claim

    def close(self, operation: str, state: OperationState) -> None:
        """An operation that changed nothing leaves no trace."""
        execute = self._database.execute
        for (number,) in execute("SELECT number FROM operations WHERE id = ?", operation):
            with suppress(FileNotFoundError):
                os.unlink(self._claim(number))
        execute("UPDATE operations SET state = ?, targets = NULL WHERE id = ?", state, operation)
        if not execute("SELECT 1 FROM steps WHERE operation = ?", operation).fetchone():
            execute("DELETE FROM operations WHERE id = ?", operation)

    def running(self) -> list[Scope]:
        query = "SELECT id, targets FROM operations WHERE state = ?"
        scopes = []
        for operation, targets in self._database.execute(query, OperationState.RUNNING):
            root, *paths = os.fsdecode(targets).split("\0")
            scopes.append(Scope(operation, root, frozenset(paths)))
        return scopes

    def abandoned(self) -> set[str]:
        """The running operations that nobody will finish."""
        query = "SELECT id, number FROM operations WHERE state = ?"
        rows = self._database.execute(query, OperationState.RUNNING)
        return {operation for operation, number in rows if not _is_held(self._claim(number))}

    def add(self, step: Step, authors: list[str]) -> None:
        """Without an author, only a change that loses something is worth its space."""
        if not authors and step.before is not None:
            authors = [self._outside()]
        for author in authors:
            self._database.execute(
                "INSERT INTO steps VALUES (?, ?, ?, ?, ?)",
                author,
                os.fsencode(step.path),
                msgpack.encode(step.before),
                msgpack.encode(step.after),
                len(authors) > 1,
            )

    def past(self) -> Iterator[PastOperation]:
        """Those that changed something, newest first."""
        rows = self._database.execute(
            "SELECT operation, state, time FROM operations"
            " WHERE EXISTS (SELECT 1 FROM steps WHERE steps.operation = id) ORDER BY number DESC"
        )
        for operation, state, started in rows.fetchall():
            yield PastOperation(
                msgpack.decode(operation, type=OperationRecord), OperationState(state), started
            )

    def steps(self, selection: OperationFilter) -> list[Step]:
        """One for each path that ended up different, in the order of the paths."""
        condition, value = "id = ?", selection.operation
        if not value:
            condition, value = "instr(sessions, ?)", f"<{selection.session}>"
        rows = self._database.execute(
            "SELECT path, before, after, shared FROM operations"
            f" JOIN steps ON steps.operation = id WHERE {condition} ORDER BY steps.rowid",
            value,
        )
        chains: dict[str, list[Step]] = {}
        for name, before, after, shared in rows:
            step = Step(
                os.fsdecode(name), _decode_entry(before), _decode_entry(after), bool(shared)
            )
            chains.setdefault(step.path, []).append(step)
        steps = (_joined(chains[path]) for path in sorted(chains))
        return [step for step in steps if not same(step.before, step.after)]

    def times(self) -> list[float]:
        return [started for (started,) in self._database.execute("SELECT time FROM operations")]

    def drop_until(self, cutoff: float, spare_last: bool) -> None:
        """Forgets finished operations, and the copies that only they needed."""
        last = self._database.execute(
            "SELECT max(number) FROM operations WHERE state IN (?, ?)",
            OperationState.FINISHED,
            OperationState.INTERRUPTED,
        ).fetchone()[0]
        dropped = self._database.execute(
            "DELETE FROM operations WHERE time <= ? AND state != ? AND number IS NOT ?",
            cutoff,
            OperationState.RUNNING,
            last if spare_last else None,
        )
        if dropped.rowcount:
            self._database.keep_only(
                _contents(StateIndex(self._database).entries(), self._entries())
            )

    def _entries(self) -> Iterator[PathState | None]:
        for row in self._database.execute("SELECT before, after FROM steps"):
            yield from map(_decode_entry, row)

    def _insert(self, operation: OperationRecord, state: OperationState, paths: list[str]) -> int:
        cursor = self._database.execute(
            "INSERT INTO operations VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            operation.id,
            "".join(f"<{session}>" for session in operation.sessions),
            time.time(),
            state,
            msgpack.encode(operation),
            os.fsencode("\0".join(paths)),
        )
        return cursor.lastrowid or 0

    def _outside(self) -> str:
        """What happens between two operations is one entry."""
        query = "SELECT id, state FROM operations ORDER BY number DESC LIMIT 1"
        newest, state = self._database.execute(query).fetchone() or ("", "")
        if state == OperationState.OUTSIDE:
            query = "UPDATE operations SET time = ? WHERE id = ?"
            self._database.execute(query, time.time(), newest)
            return str(newest)
        operation = OperationRecord(new_id(), "", _OUTSIDE_SUMMARY)
        self._insert(operation, OperationState.OUTSIDE, [])
        return operation.id

    def _claim(self, number: int) -> str:
        return os.path.join(self._database.folder, f"running-{number}")


def new_id() -> str:
    return os.urandom(6).hex()


def _is_held(claim: str) -> bool:
    try:
        with open(claim, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _joined(chain: list[Step]) -> Step:
    first = chain[0]
    interleaved = False
    for position in range(1, len(chain)):
        start = chain[position].before
        # Going back to an earlier state, as an undo does, is no new work that could be lost.
        earlier = (chain[each].after for each in reversed(range(position)))
        if not any(same(start, state) for state in earlier) and not same(start, first.before):
            interleaved = True
            break
    shared = any(step.shared for step in chain)
    return Step(first.path, first.before, chain[-1].after, shared, interleaved)


def _contents(*groups: Iterable[PathState | None]) -> Iterator[bytes]:
    for entries in groups:
        for entry in entries:
            if entry and entry.content and entry.kind == stat.S_IFREG:
                yield entry.content
