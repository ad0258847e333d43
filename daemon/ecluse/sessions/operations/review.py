"""Showing what operations changed, and taking it back, in open and closed sessions.

These functions block. `session` is the open session that a call names, if there is one.
"""

from collections.abc import Iterable, Iterator
from heapq import nlargest

from msgspec import Struct

from ecluse.api.calls import (
    GetDiffRequest,
    GetFileVersionsRequest,
    ListOperationsRequest,
    UndoRequest,
)
from ecluse.api.changes import Action, FileVersions
from ecluse.api.errors import InvalidError, NotFoundError, Reason
from ecluse.api.results import Difference, OperationInfo, Undone
from ecluse.api.values import escaped
from ecluse.audit.reading import Query, read_backwards
from ecluse.audit.records import Event, Record
from ecluse.checkpoints import undo
from ecluse.checkpoints.history import History, in_full
from ecluse.checkpoints.journal import OperationState, PastOperation
from ecluse.checkpoints.model import CheckpointError, OperationFilter, Report
from ecluse.policy.enforcement import ban_on_path
from ecluse.sessions.operations.checkpointing import changes_in
from ecluse.sessions.registry import Sessions
from ecluse.sessions.scope import real_folder, scope_of
from ecluse.sessions.session import Session
from ecluse_classifiers.analysis import Access
from ecluse_classifiers.places import is_within

MAX_OPERATIONS = 10_000
MAX_PATHS = 10_000
_USUAL_OPERATIONS = 100

_Call = GetDiffRequest | GetFileVersionsRequest | UndoRequest


class Reviewer(Struct, frozen=True):
    sessions: Sessions
    session: Session | None
    #: Otherwise it is an agent, which sees only its own open session.
    is_person: bool

    def operations(self, call: ListOperationsRequest) -> tuple[OperationInfo, ...]:
        if call.limit > MAX_OPERATIONS:
            raise InvalidError(f"a list holds at most {MAX_OPERATIONS} operations")
        found = (
            _as_told(past, root)
            for root in self._roots(call)
            for past in _of_session(self._history(root).operations(), call.session_id)
        )
        return tuple(nlargest(call.limit or _USUAL_OPERATIONS, found, key=lambda each: each.time))

    def difference(self, call: GetDiffRequest) -> Difference:
        history, selection = self._select(call, call.since_id, call.paths)
        changes = changes_in(Report(history.changes(selection)))
        if call.names_only:
            return Difference(changes, "")
        if self.is_person or not (session := self.session):
            return Difference(changes, history.diff(selection, self.is_person))
        policy, situation = session.policy(), session.situation(session.workspace)

        def is_withheld(path: str) -> bool:
            """An agent is shown no content that it could not read unasked."""
            is_banned = ban_on_path(Access.READ, path, situation, policy) is not None
            return is_banned or not is_within(path, session.workspace)

        return Difference(changes, history.diff(selection, False, is_withheld))

    def versions(self, call: GetFileVersionsRequest) -> FileVersions:
        history, selection = self._select(call, call.since_id, (call.path,))
        if not (changes := history.changes(selection)):
            message = f"no change to {call.path[:200]!r} is on record there"
            raise NotFoundError(message, Reason.FILE_NOT_FOUND)
        try:
            before, after = history.versions(selection, call.path)
        except CheckpointError as error:
            return FileVersions(call.path, unavailable=str(error))
        actions = {escaped(history.absolute(each.path)): each.action for each in changes[::-1]}
        action = actions.get(escaped(history.absolute(call.path)))
        if (before is None, after is None) != (action is Action.CREATED, action is Action.DELETED):
            return FileVersions(call.path, unavailable="It is, or was, a link or a folder.")
        return FileVersions(call.path, before, after)

    def take_back(self, call: UndoRequest) -> Undone:
        history, selection = self._select(call, call.since_id, call.paths)
        plan = undo.plan(history, selection)
        if call.dry_run or not plan.steps:
            return _undone("", plan)
        detail = {"changes": len(plan.changes), "refused": len(plan.refused)}
        self._record(call, history, plan, detail)
        return _undone(plan.operation.id, undo.apply(history, plan))

    def _record(
        self, call: UndoRequest, history: History, plan: undo.UndoPlan, detail: dict[str, int]
    ) -> None:
        operation = plan.operation
        if self.session:
            self.session.record(
                Event.UNDO, operation=operation.id, command=operation.summary, detail=detail
            )
            return
        record = Record(
            event=Event.UNDO,
            session=call.session_id,
            operation=operation.id,
            workspace=history.root,
            command=operation.summary,
            detail=dict(detail),
        )
        self.sessions.shared.trail.append(record, self.sessions.policies.policy(history.root))

    def _select(
        self, call: _Call, since: str, paths: tuple[str, ...]
    ) -> tuple[History, OperationFilter]:
        """A session covers its own operations, its sub-agents', and undos, which are nobody's."""
        named = call.operation_id or since
        if (call.operation_id and since) or not (named or call.session_id):
            raise InvalidError("give a session_id, or one of operation_id and since_id, or both")
        if len(paths) > MAX_PATHS or not all(path and "\0" not in path for path in paths):
            raise InvalidError(f"give at most {MAX_PATHS} paths, none of them empty")
        history = self._history(self._root(call.session_id, call.workspace))
        if not named:
            return history, OperationFilter(session=call.session_id, paths=paths)
        records = {past.operation.id: past.operation for past in history.operations()}
        record = records.get(named := in_full("operation", named, records) or named)
        if record and not record.undoes and call.session_id not in ("", *record.sessions):
            raise NotFoundError(f"the session has no operation {named!r}")
        if since:
            return history, OperationFilter(session=call.session_id, since=named, paths=paths)
        return history, OperationFilter(named, paths=paths)

    def _history(self, root: str) -> History:
        if self.session and self.session.root == root:
            return self.session.history(self.session.policy())
        policy = self.sessions.policies.policy(root)
        return self.sessions.shared.checkpoints.history(policy.workspace(root))

    def _roots(self, call: ListOperationsRequest) -> list[str]:
        if call.session_id:
            return [self._root(call.session_id, "")]
        scope = scope_of("", call.workspaces)
        known = self.sessions.shared.checkpoints.workspaces(scope.workspaces)
        return [root for root in known if scope.covers((), root)]

    def _root(self, session_id: str, workspace: str) -> str:
        """The workspace whose checkpoints hold the operations."""
        if self.session:
            return self.session.root
        if workspace:
            return real_folder(workspace)
        if not session_id:
            raise InvalidError("give a session_id or a workspace")
        query = Query(events=(Event.OPENED,), session=session_id)
        for entry in read_backwards(query, self.sessions.shared.trail.path):
            if entry.record.session == session_id:
                return str(entry.record.detail.get("top_workspace") or entry.record.workspace)
        message = f"no session {session_id[:100]!r} is open or in the audit trail"
        raise NotFoundError(message, Reason.SESSION_NOT_FOUND)


def _of_session(operations: Iterable[PastOperation], session_id: str) -> Iterator[PastOperation]:
    return (each for each in operations if not session_id or session_id in each.operation.sessions)


def _as_told(past: PastOperation, root: str) -> OperationInfo:
    record = past.operation
    return OperationInfo(
        id=record.id,
        workspace=root,
        session_id=record.session,
        ancestor_ids=record.ancestors,
        summary=record.summary,
        time=past.time,
        running=past.state is OperationState.RUNNING,
        undone=past.undone,
        undoes=record.takes_back,
    )


def _undone(operation_id: str, done: undo.UndoPlan | undo.UndoOutcome) -> Undone:
    refused, left = (
        tuple(f"{each.path}: {each.reason}" for each in part) for part in (done.refused, done.left)
    )
    return Undone(operation_id, changes_in(Report(done.changes)), refused, left)
