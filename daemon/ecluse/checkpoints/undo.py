"""Decides what an undo does to each path, and does it."""

import math
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct

from ecluse.api.changes import Change
from ecluse.checkpoints.entry import PathState, Step, is_folder, is_kept, lineage, same
from ecluse.checkpoints.history import History
from ecluse.checkpoints.index import PathMark
from ecluse.checkpoints.journal import OperationState, PastOperation, Scope, new_id
from ecluse.checkpoints.model import CheckpointError, OperationFilter, OperationRecord
from ecluse.checkpoints.recorder import Recorder
from ecluse.checkpoints.restore import EDITED, Restorer
from ecluse.workspace.git import GitError
from ecluse.workspace.repository import Repository


class Refusal(Struct, frozen=True):
    path: str
    reason: str


class UndoPlan(Struct, frozen=True):
    #: The undo is an operation too, and can be undone.
    operation: OperationRecord
    #: What it takes back, oldest first.
    operations: tuple[PastOperation, ...]
    #: What the undo would do, from the present state.
    steps: tuple[Step, ...]
    changes: tuple[Change, ...]
    refused: tuple[Refusal, ...]


class UndoOutcome(Struct, frozen=True):
    operation: OperationRecord
    changes: tuple[Change, ...]
    #: The plan's refusals, then any further ones.
    refused: tuple[Refusal, ...]


def plan(history: History, selection: OperationFilter | None = None) -> UndoPlan:
    """Changes nothing. Without a selection: the last operation. Ids may be abbreviated."""
    past = history.operations()
    selection = _last(past) if selection is None else _in_full(selection, past)
    resumed = any(
        p.state is OperationState.INTERRUPTED and p.operation.undoes == selection for p in past
    )
    review = history.review()
    with history.recorder.working():
        planner = _Planner(history.recorder, history.recorder.journal.steps(selection), resumed)
    steps = tuple(planner.steps.values())
    refused = _refusals(history, planner.refused)
    chosen = [
        each
        for each in reversed(past)
        if each.operation.id == selection.operation or selection.session in each.operation.sessions
    ]
    what = selection.operation or f"session {selection.session}"
    operation = OperationRecord(new_id(), "", f"undo {what}", undoes=selection)
    return UndoPlan(operation, tuple(chosen), steps, tuple(map(review.change, steps)), refused)


def apply(history: History, shown: UndoPlan) -> UndoOutcome:
    """Does what was shown and no more. First it keeps, whatever its size, all that it replaces."""
    recorder, operation = history.recorder, shown.operation
    paths = [step.path for step in shown.steps]
    with recorder.working():
        scan = recorder.scan(limit=math.inf)
        recorder.record(scan, paths)
        scan.cover(set(paths) - scan.left_out)
        restorer = Restorer(recorder, scan)
        with recorder.journal.open(operation, Scope(operation.id, recorder.root, frozenset(paths))):
            recorder.database.commit(durably=True)
            restorer.take(shown.steps)
            recorder.record(scan, paths)
            done = recorder.journal.steps(OperationFilter(operation.id))
            recorder.journal.close(operation.id, OperationState.FINISHED)
    changes = tuple(map(history.review().change, done))
    return UndoOutcome(operation, changes, shown.refused + _refusals(history, restorer.refused))


class _Planner:
    """Starts from every path that is not yet as it was, and strikes out what must stay."""

    def __init__(self, recorder: Recorder, done: list[Step], resumed: bool) -> None:
        self._recorder = recorder
        self.steps: dict[str, Step] = {}
        self.refused: dict[str, str] = {}
        recorder.refresh(step.path for step in done)
        self._only_caches = set(recorder.index.marked(PathMark.LEFT_OUT))
        for step in done:
            self._consider(step, resumed)
        self._spare_moved_files(done)
        self._spare_what_cannot_be_kept()
        remaining = None
        while remaining != len(self.steps):  # what stays can make more stay
            remaining = len(self.steps)
            self._spare_repositories()
            self._spare_full_folders()
            self._refuse_orphans()

    def _consider(self, done: Step, resumed: bool) -> None:
        now = self._now(done.path)
        if same(now, done.before):
            return
        # An undo that was killed may have got halfway with this path.
        halfway = resumed and (now is None or is_folder(now) or _same_bytes(now, done.before))
        if done.interleaved:
            self.refused[done.path] = "something else edited it too"
        elif not (same(now, done.after) or halfway or self._stages_the_same(done, now)):
            self.refused[done.path] = EDITED
        elif not is_kept(done.before) and not (is_folder(now) and is_folder(done.before)):
            self.refused[done.path] = "no copy was kept (too large, unreadable, or a socket)"
        else:
            self.steps[done.path] = Step(done.path, now, done.before, done.shared)

    def _stages_the_same(self, done: Step, now: PathState | None) -> bool:
        repository = done.path.removesuffix("/.git/index")
        contents = [entry.content for entry in (done.after, now) if entry and entry.content]
        if repository == done.path or len(contents) < 2:
            return False
        chunks = self._recorder.database.chunks
        one, other = (_staged(repository, chunks(each)) for each in contents)
        return one is not None and one == other

    def _spare_moved_files(self, done: list[Step]) -> None:
        """A large file that was only renamed must not end up in neither place."""
        lost = {step.before.size for step in done if step.before and not is_kept(step.before)}
        for step in list(self.steps.values()):
            if step.before and step.before.size and step.before.size in lost:
                self._refuse(step.path, "may be a renamed file of which no copy was kept")

    def _spare_what_cannot_be_kept(self) -> None:
        room = self._recorder.room()
        present = ((step.before, path) for path, step in self.steps.items() if step.before)
        for size, path in sorted((now.size, path) for now, path in present if not is_kept(now)):
            room -= size
            if room < 0:
                self._refuse(path, "there is no room to keep a copy of it")

    def _spare_repositories(self) -> None:
        """A repository goes back whole or not at all, and keeps objects that others may need."""
        changed = set(map(self._git_folder, self.refused)) - {""}
        for path, step in list(self.steps.items()):
            folder = self._git_folder(path)
            if folder in changed:
                del self.steps[path]
                self.refused.setdefault(folder, "the repository has changed since")
            elif folder and not step.after and "/objects/" in path[len(folder) :]:
                whole = self.steps.get(folder)
                if whole is None or whole.after is not None:
                    del self.steps[path]

    def _spare_full_folders(self) -> None:
        for path, step in reversed(list(self.steps.items())):
            if not is_folder(step.before) or is_folder(step.after):
                continue
            inside = (f"{path}/{name}" for name in self._recorder.tree.listing(path))
            if not (staying := {each for each in inside if each not in self.steps}):
                continue
            if step.after is None and staying <= self._only_caches:
                del self.steps[path]
                self._only_caches.add(path)
            else:
                self._refuse(path, "holds other files")

    def _refuse_orphans(self) -> None:
        for path, step in list(self.steps.items()):
            parent = os.path.dirname(path)
            if step.after and path != self._recorder.root:
                planned = self.steps.get(parent)
                if not is_folder(planned.after if planned else self._now(parent)):
                    self._refuse(path, "its folder has been removed or replaced since")

    def _refuse(self, path: str, reason: str) -> None:
        del self.steps[path]
        self.refused[path] = reason

    def _now(self, path: str) -> PathState | None:
        return self._recorder.index.get(path)[0]

    def _git_folder(self, path: str) -> str:
        above = lineage(path, self._recorder.root + "/")
        return next((each for each in above if each.endswith("/.git")), "")


def _staged(repository: str, index: Iterable[bytes]) -> list[str] | None:
    """What a git index stages, without the file times that even `git status` rewrites."""
    with tempfile.NamedTemporaryFile() as file:
        file.writelines(index)
        file.flush()
        with suppress(GitError):
            return Repository.at(repository).ask(
                "ls-files", "--stage", "-z", GIT_INDEX_FILE=file.name
            )
    return None


def _same_bytes(one: PathState, other: PathState | None) -> bool:
    return other is not None and (one.kind, one.content) == (other.kind, other.content)


def _refusals(history: History, reasons: dict[str, str]) -> tuple[Refusal, ...]:
    relative = history.review().relative
    return tuple(Refusal(relative(path), reason) for path, reason in sorted(reasons.items()))


def _last(past: list[PastOperation]) -> OperationFilter:
    """An undo that was cut short is carried on, not taken back."""
    for each in past:
        if each.state is OperationState.INTERRUPTED and each.operation.undoes:
            return each.operation.undoes
        if each.state is not OperationState.OUTSIDE:
            return OperationFilter(each.operation.id)
    raise CheckpointError("Nothing to undo: no operation with a checkpoint changed this workspace")


def _in_full(selection: OperationFilter, past: list[PastOperation]) -> OperationFilter:
    if selection.operation:
        return OperationFilter(
            _match("operation", selection.operation, {p.operation.id for p in past})
        )
    sessions = {session for each in past for session in each.operation.sessions}
    return OperationFilter(session=_match("session", selection.session, sessions))


def _match(kind: str, start: str, ids: set[str]) -> str:
    found = [start] if start in ids else sorted(each for each in ids if each.startswith(start))
    if not found:
        raise CheckpointError(f"No {kind} {start!r} has changes on record in this workspace")
    if len(found) > 1:
        raise CheckpointError(f"Several {kind}s start with {start!r}: {', '.join(found[:5])}")
    return found[0]
