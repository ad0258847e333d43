"""Decides what an undo does to each path, and which paths it must leave."""

import os
import stat
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

from msgspec.structs import replace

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
from ecluse.checkpoints.model import (
    CheckpointError,
)
from ecluse.checkpoints.review import git_folder
from ecluse.checkpoints.tree import Tree
from ecluse.checkpoints.undo.restore import EDITED, is_as
from ecluse.disk import sqlite_files
from ecluse.disk.open_files import holder_of
from ecluse.disk.paths import outermost
from ecluse.workspace.git import GitError, run_git
from ecluse_classifiers.files import RealFileSystem

_NO_COPY = "no copy of it was kept"
_EDITED_BETWEEN = "something else edited it in between"
_SHARED = "another program wrote it too; name it with --path to take back both"
#: Git rewrites these as notes to itself. One that is newer than the operation is left as it is.
_GITS_NOTES = ("FETCH_HEAD", "ORIG_HEAD", "COMMIT_EDITMSG", "AUTO_MERGE", "gc.log", "gc.pid")
_FILES = RealFileSystem()


class UndoSteps:
    """Starts from every path that is not yet as it was, and strikes out what must stay."""

    def __init__(self, history: History, tree: Tree, picked: Sequence[str]) -> None:
        self._history, self._tree, self._is_picked = history, tree, bool(picked)
        self._named = set(map(history.absolute, picked))
        self._review = history.review()
        self._steps: dict[str, Step] = {}
        #: What cannot be taken back, and does not stop the rest.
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
        self.left = {
            p: why for p, why in self.left.items() if self._lost.keys().isdisjoint(lineage(p))
        }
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
        elif objection == _EDITED_BETWEEN and done.path in self._named and not done.grouped:
            # The command may have overwritten that edit, which only this brings back.
            self._steps[done.path] = Step(done.path, now, done.parts[-1].before, done.shared)
            self._lost[done.path] = f"{objection}, so only the last write is taken back"
        elif self._review.is_rebuildable(done):
            self._leave_output(done.path)
        elif not _is_disposable(done.path):
            self.refused[done.path] = objection

    def _objection(self, done: Step, now: PathState | None) -> str:
        if done.is_open:
            return "the command is still writing it"
        if done.after == UNKNOWN or not self._alike(done.path, now, done.after):
            return EDITED
        gaps = ((one.after, other.before) for one, other in pairwise(done.parts))
        if not all(self._alike(done.path, *gap) for gap in gaps):
            return _EDITED_BETWEEN
        is_named = not self._named.isdisjoint((done.path, sqlite_files.main_file(done.path)))
        return _SHARED if done.shared and not is_named else ""

    def _leave_output(self, path: str) -> None:
        classes = self._history.classes()
        tops = outermost(filter(classes.is_rebuildable, lineage(path)))
        self._lost[next(iter(tops), path)] = "what has been changed or built again since stays"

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
            elif objections := [self.refused[path] for path in paths if path in self.refused]:
                reason = objections[0]
            else:
                continue
            self._drop(step.path for step in group)
            self.refused = {path: why for path, why in self.refused.items() if path not in paths}
            is_cache = self._review.is_rebuildable(group[0])
            (self._lost if is_cache else self.refused)[main] = reason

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
                self._leave_output(path)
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
