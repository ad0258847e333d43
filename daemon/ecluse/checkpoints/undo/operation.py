"""Plans an undo and carries it out: all or nothing, unless files are picked."""

import sys

from msgspec import Struct
from msgspec.structs import replace

from ecluse.api.changes import Change
from ecluse.api.values import escaped, map_text
from ecluse.checkpoints.entry import (
    Step,
    is_file,
)
from ecluse.checkpoints.history import History
from ecluse.checkpoints.journal import OperationState, PastOperation
from ecluse.checkpoints.model import (
    OperationFilter,
    OperationRecord,
    new_id,
)
from ecluse.checkpoints.recorder import Recorder
from ecluse.checkpoints.tree import Tree
from ecluse.checkpoints.undo.choice import last_operation, require_some
from ecluse.checkpoints.undo.restore import EDITED, Restorer, is_as
from ecluse.checkpoints.undo.steps import UndoSteps
from ecluse.disk.paths import between, outermost
from ecluse.disk.room import hold_spare, release_spare


class Refusal(Struct, frozen=True):
    path: str
    reason: str


class UndoPlan(Struct, frozen=True):
    #: The undo is an operation too, and can be undone.
    operation: OperationRecord
    #: What it takes back, oldest first.
    operations: tuple[PastOperation, ...]
    #: What the undo would do, from the present state. Empty if it is refused as a whole.
    steps: tuple[Step, ...]
    changes: tuple[Change, ...]
    #: What cannot be taken back.
    refused: tuple[Refusal, ...]
    #: What stays because it is no longer the operation's, such as a folder with your files.
    left: tuple[Refusal, ...] = ()
    #: Where the file now is that belongs at a path, if it has no copy.
    moves: dict[str, str] = {}
    #: The rebuildable folders that hold some of the changes, spelled as those are.
    output: frozenset[str] = frozenset()


class UndoOutcome(Struct, frozen=True):
    operation: OperationRecord
    changes: tuple[Change, ...]
    #: The plan's refusals, then any further ones.
    refused: tuple[Refusal, ...]
    left: tuple[Refusal, ...] = ()


def plan(history: History, selection: OperationFilter | None = None) -> UndoPlan:
    """Changes nothing. Where no operation or session is chosen, it is the last operation."""
    selection = selection or OperationFilter()
    release_spare(history.state_folder)
    tree = Tree(history.journal.ledger_of("undo"))
    with history.working(), tree.lending():
        past = history.journal.past()
        if not (selection.operation or selection.session or selection.since):
            selection = last_operation(history, past, selection.paths)
        chosen = history.choose(selection)
        done = history.steps(selection)
        require_some(selection, chosen, done)
        ids = tuple(each.operation.id for each in chosen)
        killed = (each.operation for each in past if each.state is OperationState.INTERRUPTED)
        planner = UndoSteps(history, tree, selection.paths)
        planner.consider(done, resumed=any(each.takes_back == ids for each in killed))
        planner.require_branch(chosen[0].branch)
        steps = planner.result()
        review = history.review()
        changes = review.changes(steps)
        folders = {each for step in steps for each in between(history.root, step.path)}
        output = frozenset(
            map(review.relative, outermost(filter(history.classes().is_rebuildable, folders)))
        )
    what = selection.operation and ids[0]
    what = what or (f"since {ids[-1]}" if selection.since else f"session {selection.session}")
    summary = " ".join(["undo", what, *(selection.paths and ["(chosen files)"])])
    stored = map_text(selection, escaped)
    operation = OperationRecord(new_id(), "", summary, undoes=stored, takes_back=ids)
    refused, left = _refusals(history, planner.refused), _refusals(history, planner.left)
    return UndoPlan(
        operation, tuple(chosen[::-1]), steps, changes, refused, left, planner.moves, output
    )


def apply(history: History, shown: UndoPlan) -> UndoOutcome:
    """Does what was shown and no more. It keeps what it replaces, where there is room for that."""
    operation = shown.operation
    is_whole = operation.undoes is not None and not operation.undoes.paths
    changes, failures = _carry_out(history, shown, is_whole)
    if failures and changes and is_whole:
        back = plan(history, OperationFilter(operation.id))
        if not (back.refused or _carry_out(history, back, is_whole)[1]):
            with history.working():
                history.journal.forget(operation.id)
                history.journal.forget(back.operation.id)
            changes = ()
    hold_spare(history.state_folder)
    return UndoOutcome(operation, changes, shown.refused + _refusals(history, failures), shown.left)


def _carry_out(
    history: History, shown: UndoPlan, is_whole: bool
) -> tuple[tuple[Change, ...], dict[str, str]]:
    caps = replace(history.caps, file_bytes=sys.maxsize, workspace_bytes=sys.maxsize)
    recorder = Recorder(shown.operation, history.journal, history.classes(), caps)
    # All that it replaces is known to be the operation's, so a full disk need not stop it.
    recorder.vouched = True
    # One for both, so that a permission which is only lent is not recorded.
    tree = recorder.tree = Tree(history.journal.ledger_of("undo"))
    with history.working():
        with tree.lending():
            stale = {s.path: EDITED for s in shown.steps if not is_as(tree, s.path, s.before)}
        if stale and is_whole:
            return (), stale
        for step in shown.steps:  # a damaged copy is found before anything has changed
            if step.after and is_file(step.after) and step.after.content:
                all(history.database.chunks(step.after.content))
        restorer = Restorer(recorder, history.database, tree)
        try:
            with tree.lending():
                restorer.take(shown.steps, shown.moves)
        finally:
            recorder.close()
        history.journal.end(shown.operation.id, history.branch())
        changes = history.review().changes(history.journal.steps([shown.operation.id]))
    return changes, restorer.refused


def _refusals(history: History, reasons: dict[str, str]) -> tuple[Refusal, ...]:
    relative = history.review().relative
    return tuple(Refusal(relative(path), reason) for path, reason in sorted(reasons.items()))
