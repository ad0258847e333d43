"""Showing what a session changed, and taking it back. These functions block."""

from ecluse.api.errors import NotFoundError
from ecluse.api.results import Difference, Undone
from ecluse.audit.records import Event
from ecluse.checkpoints import undo
from ecluse.checkpoints.history import History
from ecluse.checkpoints.model import OperationFilter, Report
from ecluse.policy.enforcement import ban_on_path
from ecluse.sessions.operations.checkpointing import changes_in
from ecluse.sessions.session import Session
from ecluse_classifiers.analysis import Access
from ecluse_classifiers.places import is_within


def difference(session: Session, operation_id: str, *, for_person: bool) -> Difference:
    """An agent is shown no content that it could not read unasked."""
    policy, situation = session.policy(), session.situation(session.workspace)

    def is_withheld(path: str) -> bool:
        is_banned = ban_on_path(Access.READ, path, situation, policy) is not None
        return not for_person and (is_banned or not is_within(path, session.workspace))

    history = session.history(policy)
    selection = _selection(session, history, operation_id)
    changes = changes_in(Report(history.changes(selection)))
    return Difference(changes, history.diff(selection, for_person, is_withheld))


def take_back(session: Session, operation_id: str, *, dry_run: bool) -> Undone:
    history = session.history(session.policy())
    plan = undo.plan(history, _selection(session, history, operation_id))
    if dry_run or not plan.steps:
        return _undone("", plan)
    operation = plan.operation
    detail = {"changes": len(plan.changes), "refused": len(plan.refused)}
    session.record(Event.UNDO, operation=operation.id, command=operation.summary, detail=detail)
    return _undone(operation.id, undo.apply(history, plan))


def _undone(operation_id: str, done: undo.UndoPlan | undo.UndoOutcome) -> Undone:
    refused = tuple(f"{each.path}: {each.reason}" for each in done.refused)
    return Undone(operation_id, changes_in(Report(done.changes)), refused)


def _selection(session: Session, history: History, operation_id: str) -> OperationFilter:
    """A session sees its own operations, its sub-agents', and undos, which belong to nobody."""
    if not operation_id:
        return OperationFilter(session=session.id)
    owners = {past.operation.id: past.operation for past in history.operations()}
    owner = owners.get(operation_id)
    if owner and session.id not in owner.sessions and owner.undoes is None:
        raise NotFoundError(f"the session has no operation {operation_id!r}")
    return OperationFilter(operation_id)
