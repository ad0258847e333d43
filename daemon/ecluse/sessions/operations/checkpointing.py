"""An operation's checkpoint, taken before it acts, and the changes that it shows afterwards."""

import time
from contextlib import suppress
from functools import partial

from ecluse.api.results import Changes
from ecluse.checkpoints.history import Checkpoint, History
from ecluse.checkpoints.model import CheckpointError, OperationRecord, Report
from ecluse.checkpoints.recorder import Recorder
from ecluse.sessions.operations.presenting import headline
from ecluse.sessions.operations.proposals import Proposal
from ecluse.sessions.session import Session
from ecluse.sessions.work import uninterrupted
from ecluse_classifiers.analysis import Flag
from ecluse_classifiers.places import is_within

MAX_CHANGES = 10_000
_SLOW_SECONDS = 0.25
_UNWATCHED = "It ran unconfined, so only the files that it names are listed and can be taken back."


class OperationCheckpoint:
    def __init__(self, session: Session, operation_id: str) -> None:
        self._session = session
        self._operation_id = operation_id
        self._checkpoint: Checkpoint | None = None
        self._problem = self._limitation = ""

    @property
    def is_taken(self) -> bool:
        return self._checkpoint is not None

    @property
    def recorder(self) -> Recorder | None:
        """For the sandbox to tell of a command's writes."""
        checkpoint = self._checkpoint
        return checkpoint.recorder if checkpoint and checkpoint.recorder.is_watched else None

    async def take(self, proposal: Proposal, is_vouched: bool) -> bool:
        """Begins the checkpoint, if the proposal may write. Tells whether that was slow.

        `is_vouched`: a person has taken on what cannot be undone.
        """
        session, grants, self._problem = self._session, proposal.grants, ""
        tops = [session.root, *(each.path for each in proposal.situation.folders if each.writable)]
        named = [path for path in proposal.changed_paths if any(is_within(path, t) for t in tops)]
        named += [top for top in tops if any(is_within(top, p) for p in proposal.changed_paths)]
        is_watched = grants is not None and not grants.unconfined
        may_write = grants is not None and bool(grants.write_workspace or grants.paths)
        self._limitation = _UNWATCHED if proposal.is_opaque and not is_watched else ""
        if not (named or (is_watched and may_write)):
            return False
        history, began = session.history(proposal.policy), time.monotonic()
        *above, own = (each.id for each in session.lineage)
        runs_code = not proposal.analysis.flags.isdisjoint({Flag.RUNS_CODE, Flag.UNKNOWN})
        operation = OperationRecord(
            self._operation_id, own, headline(proposal.text), tuple(above), runs_code=runs_code
        )
        begin = partial(self._begin, history, operation, named, is_watched, is_vouched)
        if is_watched and not named and history.database.is_open:
            begin()  # it does not block
        else:
            await uninterrupted(session.work.in_thread(begin))
        return time.monotonic() - began > _SLOW_SECONDS

    def why_irreversible(self) -> str:
        """Why it must not go ahead unasked, if something that it does would be final."""
        if self._problem:
            return f"No checkpoint can be taken, so it could not be undone: {self._problem}"
        for path in self._checkpoint.uncovered if self._checkpoint else ():
            return f"No copy of {path} can be kept, so a change to it could not be undone."
        return ""

    async def changes(self, *, final: bool = True) -> Changes:
        """What has changed so far. A final call ends the checkpoint."""
        checkpoint = self._checkpoint
        if checkpoint is None:
            return Changes(unavailable=self._problem or self._limitation)
        if final:
            self._checkpoint = None
        collect = checkpoint.finish if final else checkpoint.report
        try:
            report = (
                collect() if checkpoint.is_blank else await self._session.work.in_thread(collect)
            )
        except CheckpointError as error:
            return Changes(unavailable=str(error))
        return changes_in(report, self._limitation)

    async def abandon(self) -> None:
        """The edit was never made, so whatever has changed in its files is somebody else's."""
        checkpoint, self._checkpoint = self._checkpoint, None
        if checkpoint is not None:
            with suppress(CheckpointError):
                await self._session.work.in_thread(checkpoint.abandon)

    def _begin(
        self,
        history: History,
        operation: OperationRecord,
        named: list[str],
        is_watched: bool,
        is_vouched: bool,
    ) -> None:
        try:
            if is_watched:
                self._checkpoint = history.watch(operation, named, is_vouched)
            else:
                self._checkpoint = history.begin(operation, named, is_vouched)
        except CheckpointError as error:
            self._problem = str(error)


def changes_in(report: Report, limitation: str = "") -> Changes:
    paths, secrets = report.changes[:MAX_CHANGES], report.secrets[:MAX_CHANGES]
    return Changes(paths, len(report.changes), secrets, report.problem or limitation)
