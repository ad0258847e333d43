"""Which operation made which change. Every method is for use inside a transaction, but `open`."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import StrEnum

from msgspec import Struct, msgpack
from msgspec.structs import replace

from ecluse.checkpoints.database import Database
from ecluse.checkpoints.entry import UNKNOWN, PathState, Step, is_file, is_folder, lineage, same
from ecluse.checkpoints.log import PREFIX, LogReader, LogWriter, Touched, is_abandoned, logs_in
from ecluse.checkpoints.model import OperationRecord
from ecluse.checkpoints.tree import Tree
from ecluse.disk.sqlite_files import main_file

_decode_state = msgpack.Decoder(PathState | None).decode
_encode = msgpack.Encoder().encode
#: A command can write for this long after its log was last seen alive: it ends with its daemon.
_DYING_SECONDS = 0.6
_UNRECORDED_SECONDS = 600


class OperationState(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    #: Its daemon died while it ran.
    INTERRUPTED = "interrupted"
    #: Version 1 also kept what was changed between operations.
    OUTSIDE = "outside"


class PastOperation(Struct, frozen=True):
    """An operation as the journal has it."""

    operation: OperationRecord
    state: OperationState
    #: When it last changed something.
    time: float
    #: The branch that was checked out when it ended, if that is known.
    branch: str | None = None
    undone: bool = False


class Journal:
    def __init__(self, database: Database) -> None:
        self.database = database
        #: The content of large files that were copied, by their stamps.
        self.large_files: dict[int, bytes] = {}

    def open(self, operation: OperationRecord, is_watched: bool) -> LogWriter:
        """The operation counts as running for as long as its log stays open."""
        with self.database.transaction():
            self.database.mark_used()
            for path in filter(is_abandoned, logs_in(self.database.folder)):
                self.take_in(path, OperationState.INTERRUPTED)  # before its files change again
            return LogWriter(self.database.folder, operation, is_watched)

    def ledger_of(self, operation: str) -> str:
        return f"{self.database.folder}/loans-{operation}"

    def catch_up(self) -> None:
        """Takes in the logs: of running operations so far, and of killed ones for good."""
        for path in logs_in(self.database.folder):
            self.take_in(path, OperationState.INTERRUPTED)

    def take_in(self, path: str, ending: OperationState) -> None:
        """`ending` is the operation's state if its log is no longer open."""
        with open(path, "rb") as file:
            log = LogReader(file)
            ledger = self.ledger_of(os.path.basename(path).removeprefix(PREFIX))
            tree = Tree(ledger if log.is_abandoned else "")
            with tree.lending():
                for name, touched in log.open.items():
                    log.add(_cut_short(log, tree, name, touched), log.last_alive)
                if log.is_abandoned:
                    tree.remove_drafts({os.path.dirname(name) for name in log.open})
            state = ending if log.is_abandoned else OperationState.RUNNING
            if log.operation:
                self._insert(log, log.operation, state)
        if log.is_abandoned:
            self.database.commit()
            os.unlink(path)

    def end(self, operation: str, branch: str | None) -> None:
        """Its log has been closed. Another process may have taken it in just now."""
        if os.path.exists(path := os.path.join(self.database.folder, PREFIX + operation)):
            self.take_in(path, OperationState.FINISHED)
        statement = "UPDATE operations SET state = ?, branch = ? WHERE id = ?"
        name = None if branch is None else os.fsencode(branch)
        self.database.execute(statement, OperationState.FINISHED, name, operation)

    def past(self) -> list[PastOperation]:
        """Those that changed something, newest first."""
        rows = self.database.execute(
            "SELECT operation, state, time, branch FROM operations"
            " WHERE EXISTS (SELECT 1 FROM steps WHERE steps.operation = id)"
            " ORDER BY time DESC, number DESC"
        )
        found: list[PastOperation] = []
        undone: set[str] = set()
        for packed, state, ended, branch in rows.fetchall():
            record = msgpack.decode(packed, type=OperationRecord)
            if record.undoes and not record.takes_back:  # as version 1 has it
                record = replace(record, takes_back=(record.undoes.operation,))
            is_whole = record.undoes and not record.undoes.paths
            if is_whole and state == OperationState.FINISHED and record.id not in undone:
                undone.update(record.takes_back)
            branch = None if branch is None else os.fsdecode(branch)
            found.append(
                PastOperation(record, OperationState(state), ended, branch, record.id in undone)
            )
        return found

    def steps(self, operations: Collection[str], undos: Collection[str] = ()) -> list[Step]:
        """One for each path, in their order. `undos` count only for the paths of `operations`."""
        chains: dict[str, list[tuple[float, int, Step]]] = defaultdict(list)
        query = (
            "SELECT path, before, after, shared, grouped, intact, open, time, rowid"
            " FROM steps WHERE operation = ?"
        )
        decode = self._decoder()
        for operation in (*operations, *undos):
            is_undo = operation in undos
            for name, before, after, *marks, ended, row in self.database.execute(query, operation):
                if (path := os.fsdecode(name)) in chains or not is_undo:
                    states = decode(before), decode(after)
                    shared, grouped, is_intact, is_open = map(bool, marks)
                    step = Step(path, *states, shared, grouped, is_intact, is_open)
                    chains[path].append((ended, row, step))
        joined = (_joined([step for *_, step in sorted(chains[path])]) for path in sorted(chains))
        return [step for step in joined if step.grouped or step.changes]

    def copies(self) -> dict[int, bytes]:
        """The content of each version that has a copy, whichever operation made that."""
        return {
            state.version: state.content
            for state in self._states()
            if state and state.version and state.content is not None and is_file(state)
        }

    def is_generated(self, path: str, version: int) -> bool:
        """Whether operations made this file from nothing, and nobody has changed it since."""
        with self.database.transaction():
            query = "SELECT before, after FROM steps WHERE path = ? ORDER BY time DESC, rowid DESC"
            for row in self.database.execute(query, os.fsencode(path)).fetchall():
                before, after = map(_decode_state, row)
                if after is None or after.version != version or self._was_moved(version, path):
                    return False
                if before is None:
                    return True
                version = before.version
        return False

    def forget(self, operation: str) -> None:
        self.database.execute("DELETE FROM operations WHERE id = ?", operation)

    def times(self) -> list[float]:
        return [ended for (ended,) in self.database.execute("SELECT time FROM operations")]

    def drop_until(self, cutoff: float, spare_last: bool) -> None:
        """Forgets finished operations, and the copies that only they needed."""
        self.catch_up()
        last = self.database.execute(
            "SELECT id FROM operations WHERE state IN (?, ?) ORDER BY time DESC",
            OperationState.FINISHED,
            OperationState.INTERRUPTED,
        ).fetchone()
        self.database.execute(
            "DELETE FROM operations WHERE time <= ? AND state != ? AND id IS NOT ?",
            cutoff,
            OperationState.RUNNING,
            last[0] if last and spare_last else None,
        )
        oldest = "coalesce((SELECT min(time) FROM steps), ?)"
        self.database.execute(f"DELETE FROM retimed WHERE time < {oldest}", time.time())
        kept = {state.content for state in self._states() if state and is_file(state)}
        # A running operation may have a copy that its log does not name yet.
        is_running = bool(logs_in(self.database.folder))
        young = time.time() - _UNRECORDED_SECONDS if is_running else math.inf
        self.database.keep_only({content for content in kept if content}, young)

    def _was_moved(self, version: int, to: str) -> bool:
        """Whether the version had another path before."""
        query = "SELECT before FROM steps WHERE path != ? AND length(before) > 1"
        rows = self.database.execute(query, os.fsencode(to))
        return any(state.version == version for (row,) in rows if (state := _decode_state(row)))

    def _states(self) -> Iterator[PathState | None]:
        decode = self._decoder()
        for row in self.database.execute("SELECT before, after FROM steps"):
            yield from map(decode, row)

    def _decoder(self) -> Callable[[bytes], PathState | None]:
        """Gives states with the version that their bytes have had last."""
        latest: dict[int, int] = {}
        for old, new in self.database.execute("SELECT old, new FROM retimed ORDER BY rowid DESC"):
            latest[old] = latest.get(new, new)

        def decode(packed: bytes) -> PathState | None:
            state = _decode_state(packed)
            is_old = state is not None and state.version in latest
            return replace(state, version=latest[state.version]) if state and is_old else state

        return decode if latest else _decode_state

    def _insert(self, log: LogReader, operation: OperationRecord, state: OperationState) -> None:
        """An operation that changed nothing leaves no trace."""
        database = self.database
        self.forget(operation.id)
        every = [each for steps in log.steps.values() for each in steps]
        databases = {main_file(step.path) for step, _ in every if step.grouped and step.changes}
        present = {step.after.version for step, _ in every if step.after}
        every = [(_with_copy(step, log.copies, present), ended) for step, ended in every]
        versions = [(each.old, each.new) for each in log.retimed]
        versions += _rewritten((step for step, _ in every), present)
        retimed = ((old, new, log.last_alive) for old, new in versions)
        database.execute_many("INSERT OR IGNORE INTO retimed VALUES (?, ?, ?)", retimed)
        timed = [
            (step, ended)
            for step, ended in every
            if step.changes or (step.grouped and main_file(step.path) in databases)
        ]
        if not timed:
            return
        sessions = "".join(f"<{session}>" for session in operation.sessions)
        last = max(ended for _, ended in timed)
        row = operation.id, sessions, last, state, _encode(operation)
        database.execute("INSERT INTO operations VALUES (NULL, ?, ?, ?, ?, ?, NULL)", *row)
        database.execute_many(
            "INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (_row(operation.id, step, ended) for step, ended in timed),
        )
        contents = {each.content for step, _ in timed for each in (step.before, step.after) if each}
        chunks = ((content, log.chunk(content)) for content in contents if content)
        database.execute_many(
            "INSERT OR IGNORE INTO chunks VALUES (?, ?)", (row for row in chunks if row[1])
        )


def _row(operation: str, step: Step, ended: float) -> tuple[object, ...]:
    states = _encode(step.before), _encode(step.after)
    marks = step.shared, step.grouped, step.is_intact, step.is_open
    return operation, os.fsencode(step.path), *states, *marks, ended


def _rewritten(steps: Iterable[Step], present: set[int]) -> Iterator[tuple[int, int]]:
    """The old and new versions of files that were written again with the same bytes."""
    for step in steps:
        old, new = step.before, step.after
        is_known = old and new and old.version and new.version and old.version not in present
        if old and new and is_known and is_file(old) and not step.changes:
            yield old.version, new.version


def _with_copy(step: Step, copies: dict[int, bytes], present: set[int]) -> Step:
    if (before := step.before) is None or before.content is not None:
        return step
    if before.version in copies:
        return replace(step, before=replace(before, content=copies[before.version]))
    return replace(step, is_intact=before.version in present)


def _cut_short(log: LogReader, tree: Tree, path: str, touched: Touched) -> Step:
    """The step for a path that has not settled. What changed after a crash is not the command's."""
    before, end = touched.state, log.last_alive + _DYING_SECONDS if log.is_abandoned else math.inf
    overwritten = None if path in log.removed else UNKNOWN if log.is_watched else before
    step = Step(path, before, overwritten, grouped=touched.grouped, is_open=not log.is_abandoned)
    try:
        status = tree.status(path)
        above = next(filter(None, map(tree.status, lineage(path))), None)
    except PermissionError:
        return step
    if status is None:
        is_its_doing = before is None or (above is not None and above.st_ctime <= end)
        return replace(step, after=None) if is_its_doing else step
    now = tree.state(path, status)
    if before and before.stamp == now.stamp:
        return replace(step, after=before)
    if status.st_ctime > end and not (is_folder(now) and log.is_watched):
        return step
    first = log.steps[path][0][0] if path in log.steps else step
    for old in (_with_copy(each, log.copies, set()).before for each in (step, first)):
        if old and is_file(now) and old.size == now.size and old.content is not None:
            read = tree.look(path, now.size)
            if read and read.content == old.content:
                return replace(step, after=read)
            now = replace(now, version=0) if now.version == old.version else now
    return replace(step, after=now)


def _joined(chain: list[Step]) -> Step:
    if same(chain[0].before, chain[-1].after):
        return _sum(chain)
    parts = [chain[0]]
    for step in chain[1:]:
        # Going back to an earlier state, as an undo does, is no new work that could be lost.
        if same(step.before, parts[-1].after) or same(step.before, parts[-1].before):
            parts[-1] = _sum([parts[-1], step])
        else:
            parts.append(step)
    parts = [part for part in parts if part.changes] or parts[-1:]
    return parts[0] if len(parts) == 1 else replace(_sum(parts), parts=tuple(parts))


def _sum(steps: list[Step]) -> Step:
    shared, grouped = any(each.shared for each in steps), any(each.grouped for each in steps)
    last = steps[-1]
    return replace(steps[0], after=last.after, is_open=last.is_open, shared=shared, grouped=grouped)
