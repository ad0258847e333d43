"""An operation's checkpoint, taken before it acts, and the changes that it shows afterwards."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from ecluse.api.changes import Progress
from ecluse.api.results import Changes
from ecluse.checkpoints import model
from ecluse.checkpoints.history import Checkpoint, History
from ecluse.checkpoints.model import CheckpointError, Report
from ecluse.sessions.operations.presenting import headline
from ecluse.sessions.operations.proposals import Proposal
from ecluse.sessions.session import Session
from ecluse.sessions.work import uninterrupted
from ecluse_classifiers.places import is_within

MAX_CHANGES = 10_000
_PROGRESS_SECONDS = 0.25


class OperationCheckpoint:
    def __init__(self, session: Session, operation_id: str) -> None:
        self._session = session
        self._operation_id = operation_id
        self._checkpoint: Checkpoint | None = None
        self._problem = ""

    @property
    def is_taken(self) -> bool:
        return self._checkpoint is not None

    @property
    def uncovered(self) -> tuple[str, ...]:
        return self._checkpoint.uncovered if self._checkpoint else ()

    async def take(self, proposal: Proposal, emit: Callable[[Progress], Awaitable[None]]) -> bool:
        """Takes the checkpoint, if the proposal may write. Tells whether that was slow."""
        root, self._problem = self._session.root, ""
        changed = [p for p in proposal.changed_paths if is_within(p, root) or is_within(root, p)]
        if not changed and not proposal.is_opaque:
            return False
        history = self._session.history(proposal.policy)
        *above, own = (each.id for each in self._session.lineage)
        summary = headline(proposal.text)
        operation = model.OperationRecord(self._operation_id, own, summary, ancestors=tuple(above))
        targets = None if proposal.is_opaque else changed
        begin = partial(self._begin, history, operation, targets)
        taking = asyncio.create_task(self._session.work.in_thread(begin))
        slow = False
        try:
            while (await asyncio.wait([taking], timeout=_PROGRESS_SECONDS))[1]:
                slow = True
                await emit(history.progress)
        finally:
            await (taking if taking.done() else uninterrupted(taking))
        return slow

    def why_irreversible(self, proposal: Proposal) -> str:
        """Why the proposal must not go ahead unasked, if something that it does would be final."""
        if self._problem:
            return f"No checkpoint can be taken, so it could not be undone: {self._problem}"
        # The full sandbox keeps opaque code from the uncovered files. What is named is meant.
        named = proposal.changed_paths
        held = proposal.is_opaque and proposal.situation.sandboxed
        for path in self.uncovered:
            if not held or any(is_within(path, each) for each in named):
                return f"No copy of {path} can be kept, so a change to it could not be undone."
        return ""

    async def changes(self, *, final: bool = True) -> Changes:
        """What has changed so far. A final call ends the checkpoint."""
        checkpoint = self._checkpoint
        if checkpoint is None:
            return Changes(unavailable=self._problem)
        if final:
            self._checkpoint = None
        try:
            collect = checkpoint.finish if final else checkpoint.report
            return changes_in(await self._session.work.in_thread(collect))
        except CheckpointError as error:
            return Changes(unavailable=str(error))

    def _begin(
        self, history: History, operation: model.OperationRecord, targets: list[str] | None
    ) -> None:
        try:
            self._checkpoint = history.begin(operation, targets)
        except CheckpointError as error:
            self._problem = str(error)


def changes_in(report: Report) -> Changes:
    return Changes(report.changes[:MAX_CHANGES], len(report.changes), report.secrets[:MAX_CHANGES])
