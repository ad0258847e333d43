"""What a client carries out itself after Authorize: the checkpoint of its edit, and its end.

A client that reports says when it is done, or that the person said no. For one that does not, a
granted edit ends once its files have changed, and nothing is known of a question that it asked.
"""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary

from msgspec import Struct, structs

from ecluse import files
from ecluse.api.errors import NotFoundError
from ecluse.api.results import Changes, Permit
from ecluse.api.verdict import Answer, Decision
from ecluse.audit.records import AuditError
from ecluse.sessions.operations.gate import Operation
from ecluse.sessions.session import Session
from ecluse.sessions.work import uninterrupted

MAX_OPEN = 200  # in one session
#: Seconds to wait for a report, and for an edit that will not be reported.
REPORT_PATIENCE, EDIT_PATIENCE = 3600, 10
_LOOK_SECONDS = 0.05


class Ending(Struct, frozen=True):
    #: What a question came to. With any but ACCEPTED, the client has not acted.
    answer: Answer = Answer.ACCEPTED
    message: str = ""  # the person's words
    error: str = ""  # why it failed, if it did


_WITHDRAWN = Ending(Answer.WITHDRAWN)


class Delegation:
    """The operations of one call of a client's tool. Their edits are undone as one."""

    def __init__(self, cleared: Sequence[tuple[Operation, Permit]], will_report: bool) -> None:
        self._operations = [operation for operation, _ in cleared]
        self._asked = [operation for operation, permit in cleared if not permit.granted]
        self._first = self._operations[0]
        self._edits = [op.proposal for op in self._operations if _is_edit(op)]
        self.id = self._first.id
        self.will_report = will_report
        self._ending: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        self._following: asyncio.Task[Changes] | None = None

    @property
    def is_open(self) -> bool:
        return not self._ending.done()

    def may_change(self, path: str) -> bool:
        """Whether it is under way, with no question left, and is an edit of that path."""
        effects = (each for edit in self._edits for each in edit.analysis.paths)
        is_named = any(path in (each.path, each.named) for each in effects)
        return self.is_open and not self._asked and is_named

    def end(self, ending: Ending) -> None:
        if self.is_open:
            self._ending.set_result(ending)

    async def conclude(self, ending: Ending) -> Changes:
        self.end(ending)
        assert self._following
        return await asyncio.shield(self._following)

    async def _begin(self) -> None:
        session, before = self._first.session, None
        if self._edits:
            effects = tuple(each for edit in self._edits for each in edit.analysis.paths)
            analysis = structs.replace(self._edits[0].analysis, paths=effects)
            await self._first.checkpoint.take(
                structs.replace(self._edits[0], analysis=analysis), is_vouched=True
            )
            before = None if self.will_report else await asyncio.to_thread(self._stamps)
        try:
            session.require_open()
        except NotFoundError:
            await self._first.checkpoint.abandon()
            raise
        waiting = _open_in(session)
        if len(waiting) >= MAX_OPEN:
            next(iter(waiting.values())).end(_WITHDRAWN)
        waiting[self.id] = self
        self._following = session.spawn(self._follow(waiting, before))

    async def _follow(self, waiting: dict[str, "Delegation"], before: object) -> Changes:
        try:
            if self.will_report:
                await asyncio.wait([self._ending], timeout=REPORT_PATIENCE)
            else:
                await self._await_change(before)
            self.end(Ending(Answer.EXPIRED, "The client did not say how it ended."))
            return await self._record(self._ending.result())
        finally:
            del waiting[self.id]

    async def _await_change(self, before: object) -> None:
        seen = before
        for _ in range(int(EDIT_PATIENCE / _LOOK_SECONDS)):
            await asyncio.wait([self._ending], timeout=_LOOK_SECONDS)
            previous, seen = seen, await asyncio.to_thread(self._stamps)
            if not self.is_open or previous == seen != before:
                break
        if seen != before:
            self.end(Ending())

    async def _record(self, ending: Ending) -> Changes:
        checkpoint, changes = self._first.checkpoint, Changes()
        has_acted = ending.answer is Answer.ACCEPTED
        if (has_acted and not ending.error) or (ending is _WITHDRAWN and not self.will_report):
            changes = await checkpoint.changes()
        else:  # what has changed in those files meanwhile is somebody else's work
            await checkpoint.abandon()
        for operation in self._asked:
            with suppress(AuditError):  # it is over, and the trail's failure is logged below
                operation.record_answer(ending.answer, ending.message)
        for operation in self._operations:
            if has_acted or changes.total:
                failure = ending.error and f"It failed: {ending.error}"
                message = operation.proposal.masker.mask(failure)
                operation.record_outcome(
                    changes if operation is self._first else None, message=message
                )
            elif operation not in self._asked:
                operation.record_outcome(
                    message=f"It was not carried out. {ending.message}".strip()
                )
        return changes

    def _stamps(self) -> list[tuple[int, int, int] | None]:
        return [_stamp(path) for edit in self._edits for path in edit.changed_paths]


_OPEN: WeakKeyDictionary[Session, dict[str, Delegation]] = WeakKeyDictionary()


async def delegate(
    cleared: Sequence[tuple[Operation, Permit]], will_report: bool
) -> Delegation | None:
    """Follows what the client was granted, or is to ask about, if there is anything to follow."""
    if not all(permit.granted or _is_clients_question(permit) for _, permit in cleared):
        return None
    is_asked = not all(permit.granted for _, permit in cleared)
    has_edit = any(_is_edit(operation) for operation, _ in cleared)
    was_answered = any(permit.answer for _, permit in cleared)
    if not ((has_edit or is_asked or was_answered) if will_report else has_edit and not is_asked):
        return None
    delegation = Delegation(cleared, will_report)
    await uninterrupted(delegation._begin())
    return delegation


async def report(session: Session, operation_id: str, ending: Ending) -> Changes:
    """An operation that nothing waits for, such as an allowed read, has nothing to add."""
    delegation = _OPEN.get(session, {}).get(operation_id)
    return await delegation.conclude(ending) if delegation else Changes()


async def catch_up(session: Session) -> None:
    """Ends the unreported edits, since a client that asks for a diff or an undo has made them."""
    for delegation in list(_OPEN.get(session, {}).values()):
        if not delegation.will_report:
            await delegation.conclude(Ending())


def _open_in(session: Session) -> dict[str, Delegation]:
    if session not in _OPEN:
        _OPEN[session] = {}
        session.on_close.callback(_withdraw, _OPEN[session])
    return _OPEN[session]


def _withdraw(waiting: dict[str, Delegation]) -> None:
    for delegation in waiting.values():
        delegation.end(_WITHDRAWN)


def _is_edit(operation: Operation) -> bool:
    return isinstance(operation.proposal.file, files.Edit)


def _is_clients_question(permit: Permit) -> bool:
    return permit.verdict.decision is Decision.ASK and permit.answer is None


def _stamp(path: str) -> tuple[int, int, int] | None:
    with suppress(OSError):
        status = os.lstat(path)
        return status.st_ino, status.st_ctime_ns, status.st_size
    return None
