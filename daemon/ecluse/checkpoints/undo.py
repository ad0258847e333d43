"""Decides what an undo does to each path, and does it: all or nothing, unless files are picked."""

import os
import stat
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from ecluse.api.changes import Change
from ecluse.api.values import escaped, map_text
from ecluse.checkpoints.entry import (
    UNKNOWN,
    PathState,
    Step,
    is_file,
    is_folder,
    is_kept,
    lineage,
    same,
    same_bytes,
    stamp,
)
from ecluse.checkpoints.history import History
from ecluse.checkpoints.journal import OperationState, PastOperation
from ecluse.checkpoints.model import (
    CheckpointError,
    OperationFilter,
    OperationRecord,
    UnchangedPathError,
    UnknownOperationError,
    new_id,
)
from ecluse.checkpoints.recorder import Recorder
from ecluse.checkpoints.restore import EDITED, Restorer, is_as
from ecluse.checkpoints.review import git_folder
from ecluse.checkpoints.tree import Tree
from ecluse.disk import sqlite_files
from ecluse.disk.open_files import holder_of
from ecluse.disk.paths import between, outermost
from ecluse.disk.room import hold_spare, release_spare
from ecluse.workspace.git import GitError, run_git
from ecluse_classifiers.files import RealFileSystem

_NO_COPY = "no copy of it was kept"
#: Git rewrites these as notes to itself. One that is newer than the operation is left as it is.
_GITS_NOTES = ("FETCH_HEAD", "ORIG_HEAD", "COMMIT_EDITMSG", "AUTO_MERGE", "gc.log", "gc.pid")
_FILES = RealFileSystem()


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
            selection = _last(history, past, selection.paths)
        chosen = history.choose(selection)
        done = history.steps(selection)
        _require_some(selection, chosen, done)
        ids = tuple(each.operation.id for each in chosen)
        killed = (each.operation for each in past if each.state is OperationState.INTERRUPTED)
        planner = _Planner(history, tree, bool(selection.paths))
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


class _Planner:
    """Starts from every path that is not yet as it was, and strikes out what must stay."""

    def __init__(self, history: History, tree: Tree, is_picked: bool) -> None:
        self._history, self._tree, self._is_picked = history, tree, is_picked
        self._review = history.review()
        self._steps: dict[str, Step] = {}
        self._lost: dict[str, str] = {}
        self.refused: dict[str, str] = {}
        self.left: dict[str, str] = {}
        self.moves: dict[str, str] = {}

    def consider(self, done: Sequence[Step], resumed: bool) -> None:
        statuses = dict(self._tree.statuses(step.path for step in done))
        present = {step.path: self._now(step, statuses[step.path]) for step in done}
        # Where nothing of a database is left, nobody's work on it can be lost.
        gone = (s for s in done if s.grouped and not present[s.path])
        emptied = {s.path for s in gone if _is_deleted(sqlite_files.main_file(s.path), done)}
        done = [replace(s, after=None) if s.path in emptied else s for s in done]
        for step in done:
            self._consider(step, present[step.path], resumed)
        self._find_bytes()
        self._check_databases(done, present)
        self._spare_objects()
        self._spare_full_folders()
        self._refuse_orphans()

    def require_branch(self, branch: str | None) -> None:
        """On another branch, the same names are other files."""
        if self._is_picked or branch is None or (now := self._history.branch()) in (None, branch):
            return
        steps = [step for step in self._steps.values() if not git_folder(step.path)]
        if len(self._review.ignored(steps)) < len(steps):
            self.refused[self._history.root] = (
                f"it was done on {_named(branch)}, and you are now on {_named(now)}"
            )

    def result(self) -> tuple[Step, ...]:
        if self.refused and not self._is_picked:
            self._steps.clear()
        for folder in set(map(git_folder, self.refused)) - {""}:
            self._drop(path for path in self._steps if git_folder(path) == folder)
            first = min(path for path in self.refused if git_folder(path) == folder)
            detail = f"{os.path.relpath(first, folder)}: {self.refused[first]}"
            self.refused = {p: why for p, why in self.refused.items() if git_folder(p) != folder}
            self.refused[folder] = f"the repository has changed since ({detail})"
        self.refused |= self._lost
        self.moves = {to: source for to, source in self.moves.items() if to in self._steps}
        return tuple(self._steps[path] for path in sorted(self._steps))

    def _now(self, step: Step, status: os.stat_result | None) -> PathState | None:
        """A file is read only if that could show it to be as the step found it or left it."""
        if status is None:
            return None
        if step.after and step.after.stamp == stamp(status) and not is_kept(step.after):
            return step.after
        sizes = {state.size for state in (step.before, step.after) if state}
        is_index = os.path.basename(step.path) == "index"
        return self._tree.look(step.path, status.st_size * (is_index or status.st_size in sizes))

    def _consider(self, done: Step, now: PathState | None, resumed: bool) -> None:
        is_back = self._alike(done.path, now, done.before) and not same(now, done.after)
        if is_back or same(now, done.before):
            if done.before is None and done.after and _is_packed_ref(done.path):
                self.refused[done.path] = "git has packed this reference since"
            return
        # An undo that was killed may have got halfway with this path.
        halfway = resumed and (
            now is None or is_folder(now) or (done.before and same_bytes(now, done.before))
        )
        if not (objection := "" if halfway else self._objection(done, now)):
            self._steps[done.path] = Step(done.path, now, done.before, done.shared)
        elif self._review.is_rebuildable(done):
            self.left[done.path] = "built again since"
        elif not _is_disposable(done.path):
            self.refused[done.path] = objection

    def _objection(self, done: Step, now: PathState | None) -> str:
        if done.is_open:
            return "the command is still writing it"
        if done.after == UNKNOWN or not self._alike(done.path, now, done.after):
            return EDITED
        gaps = ((one.after, other.before) for one, other in pairwise(done.parts))
        if not all(self._alike(done.path, *gap) for gap in gaps):
            return "something else edited it in between"
        return "another operation wrote it too" if done.shared and not self._is_picked else ""

    def _alike(self, path: str, one: PathState | None, other: PathState | None) -> bool:
        if same(one, other):
            return True
        if one is None or other is None or not (is_file(one) and is_file(other)):
            return False
        one, other = self._with_copy(one), self._with_copy(other)
        if same(one, other):
            return True
        if not (os.path.basename(path) == "index" and git_folder(path)):
            return False
        staged = self._staged(path, one)
        return staged is not None and staged == self._staged(path, other)

    def _staged(self, path: str, state: PathState) -> bytes | None:
        """What a git index stages, without the file times that even `git status` rewrites."""
        with suppress(GitError, CheckpointError, OSError), tempfile.NamedTemporaryFile() as file:
            if is_as(self._tree, path, state):
                file.write(_FILES.read(path, state.size) or b"")
            else:
                file.writelines(self._history.database.chunks(state.content or b""))
            file.flush()
            place, index = ("--git-dir", os.path.dirname(path)), ("GIT_INDEX_FILE", file.name)
            return run_git(*place, "ls-files", "--stage", "-v", "-z", environment=(index,))
        return None

    @cached_property
    def _copies(self) -> dict[int, bytes]:
        return self._history.journal.copies()

    def _with_copy(self, state: PathState) -> PathState:
        return state if is_kept(state) else replace(state, content=self._copies.get(state.version))

    def _find_bytes(self) -> None:
        """A file without a copy may be in place, elsewhere, or kept by another operation."""
        steps = self._steps
        holders = {
            s.before.version: s.path for s in steps.values() if s.before and s.before.version
        }
        lost = []
        for path, step in list(steps.items()):
            wanted = step.after
            if not wanted or is_kept(wanted) or (step.before and same_bytes(step.before, wanted)):
                continue
            holder = holders.pop(wanted.version, "") if is_file(wanted) else ""
            if holder and self._is_free(path):
                self.moves[path] = holder
            elif holder and (content := self._keep(holder)) is not None:
                steps[path] = replace(step, after=replace(wanted, content=content))
            elif is_kept(wanted := self._with_copy(wanted)):
                steps[path] = replace(step, after=wanted)
            elif wanted.kind == stat.S_IFSOCK:  # the program that listened makes it again
                steps[path] = replace(step, after=None)
            elif self._review.is_rebuildable(step):
                lost.append(path)
            else:
                self._refuse(path, _NO_COPY)
        # Half of an installation is worse than none.
        classes = self._history.classes()
        for top in outermost(
            f for path in lost for f in lineage(path) if classes.is_rebuildable(f)
        ):
            self._drop(path for path in steps if top in lineage(path))
            self._lost[top] = f"{_NO_COPY}; build or install it again"

    def _is_free(self, path: str) -> bool:
        above = (self._steps[each].before for each in lineage(path) if each in self._steps)
        return self._steps[path].before is None and all(not s or is_folder(s) for s in above)

    def _keep(self, path: str) -> bytes | None:
        with suppress(OSError), self._tree.open(path) as file:
            return self._history.database.keep(file)
        return None

    def _check_databases(self, done: Sequence[Step], present: dict[str, PathState | None]) -> None:
        """A database's files go back together, and only while nothing has it open."""
        groups = defaultdict(list)
        for step in done:
            groups[sqlite_files.main_file(step.path)].append(step)
        for main, group in groups.items():
            paths = [main + part for part in sqlite_files.PARTS]
            parts = [step for step in group if step.path in paths]
            if not any(path in self._steps or path in self.refused for path in paths):
                continue
            if not (any(step.grouped for step in parts) or self._is_database(main, present)):
                continue
            unlisted = [path for path in paths if path not in present and os.path.lexists(path)]
            is_changed = any(not self._alike(s.path, present[s.path], s.after) for s in parts)
            if (pid := holder_of(main)) or sqlite_files.is_locked(main):
                reason = f"{f'process {pid}' if pid else 'a program'} has this database open"
            elif is_changed or set(unlisted) - {main}:
                reason = "the database has changed since"
            else:
                continue
            self._drop(step.path for step in group)
            self.refused = {path: why for path, why in self.refused.items() if path not in paths}
            is_cache = self._review.is_rebuildable(group[0])
            (self.left if is_cache else self.refused)[main] = reason

    def _is_database(self, path: str, present: dict[str, PathState | None]) -> bool:
        state = present.get(path)
        could_be = path not in present or (state and state.size and not state.size % 512)
        return bool(could_be) and sqlite_files.is_database(path)

    def _spare_objects(self) -> None:
        """New objects stay in a repository that stays, since later commits may need them."""
        for path, step in list(self._steps.items()):
            if not step.after and _is_object(path):
                whole = self._steps.get(git_folder(path))
                if whole is None or whole.after is not None:
                    del self._steps[path]

    def _spare_full_folders(self) -> None:
        for path in sorted(self._steps, reverse=True):
            step = self._steps[path]
            if not is_folder(step.before) or is_folder(step.after):
                continue
            if all(f"{path}/{name}" in self._steps for name in self._tree.names(path)):
                continue
            if step.after is not None or git_folder(path) == path:
                self._refuse(path, "holds other files")
            else:
                del self._steps[path]
                if not git_folder(path):
                    self.left[path] = "holds other files"

    def _refuse_orphans(self) -> None:
        parents: dict[str, PathState | None] = {}
        for path in sorted(path for path, step in self._steps.items() if step.after):
            if (parent := os.path.dirname(path)) not in parents:
                planned = self._steps.get(parent)
                parents[parent] = planned.after if planned else self._tree.look(parent)
            if is_folder(parents[parent]):
                continue
            if self._review.is_rebuildable(self._steps[path]):
                del self._steps[path]
            else:
                self._refuse(path, "its folder has been removed or replaced since")

    def _refuse(self, path: str, reason: str) -> None:
        del self._steps[path]
        self.refused[path] = reason

    def _drop(self, paths: Iterable[str]) -> None:
        for path in list(paths):
            self._steps.pop(path, None)


def _is_deleted(path: str, done: Sequence[Step]) -> bool:
    return any(step.path == path and step.after is None for step in done)


def _is_object(path: str) -> bool:
    folder = git_folder(path)
    return (
        bool(folder) and "/objects/" in path[len(folder) :] and "/refs/" not in path[len(folder) :]
    )


def _is_disposable(path: str) -> bool:
    if path.endswith(sqlite_files.INDEX):
        return True
    return bool(git_folder(path)) and (os.path.basename(path) in _GITS_NOTES or _is_object(path))


def _is_packed_ref(path: str) -> bool:
    folder, _, name = path.partition("/refs/")
    packed = _FILES.read(f"{folder}/packed-refs", 1 << 30) if name and git_folder(path) else None
    return packed is not None and os.fsencode(f" refs/{name}\n") in packed


def _named(branch: str | None) -> str:
    return f"the branch {branch}" if branch else "a detached HEAD"


def _refusals(history: History, reasons: dict[str, str]) -> tuple[Refusal, ...]:
    relative = history.review().relative
    return tuple(Refusal(relative(path), reason) for path, reason in sorted(reasons.items()))


def _require_some(
    selection: OperationFilter, chosen: Sequence[PastOperation], done: Sequence[Step]
) -> None:
    if not chosen:
        named = selection.operation or selection.since
        what = f"operation {named!r}" if named else f"session {selection.session!r}"
        raise UnknownOperationError(f"No {what} has changes on record in this workspace")
    if selection.paths and not done:
        raise UnchangedPathError(f"No change to {', '.join(selection.paths)} is on record there")


def _last(history: History, past: list[PastOperation], paths: tuple[str, ...]) -> OperationFilter:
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
