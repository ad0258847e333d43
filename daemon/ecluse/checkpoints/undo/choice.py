"""Which operations an undo takes back."""

from collections.abc import Sequence

from ecluse.checkpoints.entry import (
    Step,
)
from ecluse.checkpoints.history import History
from ecluse.checkpoints.journal import OperationState, PastOperation
from ecluse.checkpoints.model import (
    CheckpointError,
    OperationFilter,
    OperationRecord,
    UnchangedPathError,
    UnknownOperationError,
)


def require_some(
    selection: OperationFilter, chosen: Sequence[PastOperation], done: Sequence[Step]
) -> None:
    if not chosen:
        named = selection.operation or selection.since
        what = f"operation {named!r}" if named else f"session {selection.session!r}"
        raise UnknownOperationError(f"No {what} has changes on record in this workspace")
    if selection.paths and not done:
        raise UnchangedPathError(f"No change to {', '.join(selection.paths)} is on record there")


def last_operation(
    history: History, past: list[PastOperation], paths: tuple[str, ...]
) -> OperationFilter:
    """An undo that was cut short is carried on, not taken back."""
    passed = ""
    for each in past:
        record, selection = each.operation, OperationFilter(each.operation.id, paths=paths)
        if each.state is OperationState.INTERRUPTED and record.undoes and not paths:
            return record.undoes
        if each.state is OperationState.OUTSIDE or not (steps := history.steps(selection)):
            continue
        if paths or record.undoes or not _is_only_output(history, record, steps):
            return selection
        passed = passed or record.id
    if passed:
        raise CheckpointError(
            f"Nothing to undo but output that git ignores. To take that back: ecluse undo {passed}"
        )
    what = ", ".join(paths) or "this workspace"
    raise CheckpointError(f"Nothing to undo: no operation with a checkpoint changed {what}")


def _is_only_output(history: History, record: OperationRecord, steps: Sequence[Step]) -> bool:
    """Git also ignores work, such as a local database. Changing that is more than output."""
    review, outputs = history.review(), history.classes().places.build_output
    steps = [step for step in steps if step.changes]
    ignored = review.ignored(steps)

    def is_output(step: Step) -> bool:
        if step.path not in ignored or step.before is None:
            return step.path in ignored
        if not record.runs_code:
            return False
        if review.is_rebuildable(step) or outputs.among(review.relative(step.path).split("/")):
            return True
        made = step.after and history.journal.is_generated(step.path, step.after.version)
        return bool(made) and not step.grouped

    return all(map(is_output, steps))
