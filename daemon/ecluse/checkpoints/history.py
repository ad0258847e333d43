"""One workspace's checkpoints, as sessions use them. Every call blocks, and is thread-safe."""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

from msgspec.structs import replace

from ecluse.api.changes import Change, Diff
from ecluse.api.values import escaped
from ecluse.checkpoints.database import Database
from ecluse.checkpoints.entry import PathState, Step, is_file, is_folder, lineage, version
from ecluse.checkpoints.journal import Journal, PastOperation
from ecluse.checkpoints.model import Caps, CheckpointError, OperationFilter, OperationRecord, Report
from ecluse.checkpoints.recorder import Recorder
from ecluse.checkpoints.retention import Copies, shrink
from ecluse.checkpoints.review import Review
from ecluse.checkpoints.tree import Tree
from ecluse.disk.atomic import write_atomically
from ecluse.disk.paths import descendants, outermost
from ecluse.disk.room import hold_spare
from ecluse.disk.sqlite_files import main_file
from ecluse.sandbox.model import Intent, NotKeptError
from ecluse.text.diffs import MAX_COMPARED_BYTES
from ecluse.workspace.classes import Classes
from ecluse.workspace.git import GitError
from ecluse.workspace.model import Workspace
from ecluse_classifiers.places import is_within

#: Holds the workspace's path, since the folder of its checkpoints is named by a hash.
NAME_FILE = "workspace"

_Test = Callable[[str], bool]


class History:
    def __init__(
        self, root: str, folder: str, caps: Caps, running: dict[Recorder, "History"]
    ) -> None:
        """`running` is shared by all workspaces, since one can lie within another."""
        self.root = root
        self.caps = caps
        self.database = Database(folder)
        self.journal = Journal(self.database)
        self.classes: Callable[[], Classes]  # see `use`
        self._running = running
        self.state_folder = os.path.dirname(os.path.dirname(folder))

    def use(self, workspace: Workspace) -> None:
        """The model changes with the policy. It is not held, so that an unused one can go."""
        root, places, git = workspace.root, workspace.places, workspace.git
        self.classes = lambda: Classes(root, places, git)

    def watch(
        self, operation: OperationRecord, named: Iterable[str] = (), vouched: bool = False
    ) -> "Checkpoint":
        """For a sandboxed command, whose writes its `recorder` is told of. It keeps nothing yet."""
        if not self.database.is_open:
            with self.database.transaction():  # so that a store that cannot work is known now
                if not os.path.isdir(self.root):
                    raise CheckpointError(f"The workspace {self.root} is gone")
                hold_spare(self.state_folder)
        if not os.path.exists(name := os.path.join(self.database.folder, NAME_FILE)):
            with suppress(OSError):  # as on a full disk; only a list of all workspaces needs it
                write_atomically(name, os.fsencode(self.root), mode=0o600)
        running = self._running
        recorder = Recorder(operation, self.journal, self.classes(), self.caps, running.copy)
        recorder.vouched = vouched
        checkpoint = Checkpoint(self, recorder)
        with suppress(PermissionError):  # then the command cannot reach the file either
            checkpoint.expect(named)
        running[recorder] = self
        return checkpoint

    def begin(
        self, operation: OperationRecord, paths: Iterable[str], vouched: bool = False
    ) -> "Checkpoint":
        """For a writer that cannot be watched. It keeps these absolute paths, with all below."""
        checkpoint = self.watch(operation, (), vouched)
        try:
            checkpoint.keep(outermost(paths))
        except (OSError, CheckpointError) as error:
            checkpoint.abandon()
            raise CheckpointError(str(error)) from error
        return checkpoint

    def end(self, recorder: Recorder) -> Report:
        self._running.pop(recorder, None)
        recorder.close()
        if recorder.log is None:
            return recorder.checked(Report())
        operation, branch = recorder.operation.id, self.branch()
        with self.database.transaction():
            self.journal.end(operation, branch)
            report = self.review().report(self.journal.steps([operation]))
            overflows = self.database.size() > self.caps.store_bytes
        if overflows:
            shrink([Copies(self.database, in_use=True)], self.caps.store_bytes)
        return recorder.checked(report)

    @contextmanager
    def working(self) -> Iterator[None]:
        """A transaction in which the journal has all that running and killed operations did."""
        for recorder, history in self._running.copy().items():
            if history is self:
                recorder.settle()
        with self.database.transaction():
            self.database.mark_used()
            self.journal.catch_up()
            yield

    def operations(self) -> list[PastOperation]:
        """Those that changed something, newest first."""
        with self.working():
            return self.journal.past()

    def changes(self, selection: OperationFilter) -> tuple[Change, ...]:
        with self.working():
            return self.review().changes(self.steps(selection))

    def diffs(
        self, selection: OperationFilter, secret_files: bool = False, banned: _Test | None = None
    ) -> tuple[Diff, ...]:
        """Masked. Only a person may be given `secret_files`, since masking can miss a value.

        The content of a `banned` path, which is absolute, is left out too.
        """
        classes = self.classes()

        def is_withheld(path: str) -> bool:
            is_secret = not secret_files and classes.places.is_secret(path, self.root)
            is_secret = is_secret or (not secret_files and classes.looks_secret(path))
            return is_secret or (banned is not None and banned(path))

        with self.working():
            # A secret stays withheld when only the name that it was moved to is chosen.
            every = self.steps(replace(selection, paths=()))
            chosen = self._within(every, selection.paths)
            return tuple(self.review().diffs(chosen, is_withheld, every, bool(selection.paths)))

    def diff(
        self, selection: OperationFilter, secret_files: bool = False, banned: _Test | None = None
    ) -> str:
        return "".join(diff.text for diff in self.diffs(selection, secret_files, banned))

    def versions(self, selection: OperationFilter, path: str) -> tuple[bytes | None, bytes | None]:
        """A file's bytes before and after, unmasked. None stands for no file."""
        path = escaped(self.absolute(path))
        with self.working():
            step = next((s for s in self.steps(selection) if escaped(s.path) == path), None)
            if step is None:
                raise CheckpointError(f"No change to {path} is on record there")
            read = self._reader()
            before, after = (read(step.path, state) for state in (step.before, step.after))
        if (is_file(step.before) and before is None) or (is_file(step.after) and after is None):
            raise CheckpointError(f"No copy of {path} is kept, or it is too large to show")
        return before, after

    def absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.root, path))

    def branch(self) -> str | None:
        with suppress(GitError):
            if repository := self.classes().repository(self.root):
                return repository.branch()
        return None

    def close(self) -> None:
        """Frees its descriptors. Later calls still work."""
        self.database.close()

    # For use inside `working`

    def choose(self, selection: OperationFilter) -> list[PastOperation]:
        """Newest first. An id of which nothing is on record chooses nothing."""
        past = self.journal.past()
        ids = [each.operation.id for each in past]
        if selection.operation:
            wanted = in_full("operation", selection.operation, ids)
            return [each for each in past if each.operation.id == wanted]
        if selection.since:
            first = in_full("operation", selection.since, ids)
            past = past[: ids.index(first) + 1] if first else []
        if selection.session or not selection.since:
            sessions = {session for each in past for session in each.operation.sessions}
            session = in_full("session", selection.session, sessions)
            past = [each for each in past if session in each.operation.sessions]
        return past

    def steps(self, selection: OperationFilter) -> list[Step]:
        """Those of several operations are net of what undos have taken back."""
        chosen = [each.operation.id for each in self.choose(selection)]
        reached, undos = set(chosen), []
        for each in () if selection.operation else reversed(self.journal.past()):
            record = each.operation
            if record.id not in reached and not reached.isdisjoint(record.takes_back):
                reached.add(record.id)
                undos.append(record.id)
        return self._within(self.journal.steps(chosen, undos), selection.paths)

    def review(self) -> Review:
        return Review(self.classes(), self._reader())

    def _within(self, steps: list[Step], paths: Sequence[str]) -> list[Step]:
        """With the rest of a database, and the folders that they need."""
        if not paths:
            return steps
        wanted = set(map(self.absolute, paths))
        if spelt := {escaped(path) for path in wanted if "\\x" in path}:  # as such names are listed
            wanted |= {real for s in steps for real in lineage(s.path) if escaped(real) in spelt}
        above = {folder for path in wanted for folder in lineage(path)}
        return [
            step
            for step in steps
            if not wanted.isdisjoint([main_file(step.path), *lineage(step.path)])
            or (step.path in above and is_folder(step.before) != is_folder(step.after))
        ]

    def _reader(self) -> Callable[[str, PathState | None], bytes | None]:
        """A version without a copy of its own may have a later one, or still be on disk."""
        copies = cache(self.journal.copies)

        def read(path: str, state: PathState | None) -> bytes | None:
            if state is None or not is_file(state) or state.size > MAX_COMPARED_BYTES:
                return None
            if state.content is not None:
                return b"".join(self.database.chunks(state.content))
            with suppress(OSError), Tree().open(path) as file:
                if version(os.fstat(file.fileno())) == state.version:
                    return file.read(state.size)
            content = copies().get(state.version)
            return None if content is None else b"".join(self.database.chunks(content))

        return read


class Checkpoint:
    """A running operation. If its process is killed, the next use of the history ends it."""

    def __init__(self, history: History, recorder: Recorder) -> None:
        self.recorder = recorder
        #: The absolute paths that it names, but of which no copy can be kept.
        self.uncovered: tuple[str, ...] = ()
        self._history = history
        self._targets: Sequence[str] = ()
        self._found: set[str] = set()

    @property
    def is_blank(self) -> bool:
        """Whether nothing has been written, so that neither `report` nor `finish` blocks."""
        return self.recorder.is_watched and self.recorder.log is None

    def keep(self, targets: Sequence[str]) -> None:
        recorder, self._targets = self.recorder, targets
        recorder.expect_unseen_writes()
        above = {folder for path in targets for folder in lineage(os.path.dirname(path))}
        missing = [path for path, status in recorder.tree.statuses(above) if status is None]
        for path, status in recorder.tree.statuses([*missing, *targets, *self._below()]):
            self._found.add(path)
            try:
                recorder.before(path, status, Intent.REMOVE)
            except NotKeptError:
                self.uncovered += (path,)
        recorder.tree.take_back()

    def expect(self, targets: Iterable[str]) -> None:
        """Looks ahead at the files that a watched command names, so that a person can be asked."""
        for path, status in self.recorder.tree.statuses(targets):
            is_regular = status is not None and stat.S_ISREG(status.st_mode)
            if status and is_regular and not self.recorder.can_keep(path, status):
                self.uncovered += (path,)

    def report(self) -> Report:
        """The changes so far."""
        history, recorder = self._history, self.recorder
        if recorder.log is None:
            return recorder.checked(Report())
        with history.working():
            steps = history.journal.steps([recorder.operation.id])
            return recorder.checked(history.review().report(steps))

    def finish(self) -> Report:
        with suppress(NotKeptError, OSError):
            for path in self._below():
                if path not in self._found:
                    self.recorder.before(path, None, Intent.WRITE)
        return self._history.end(self.recorder)

    def abandon(self) -> None:
        """Ends it with nothing on record."""
        self.recorder.disown()
        self._history.end(self.recorder)

    def _below(self) -> list[str]:
        own = self._history.state_folder
        found = (
            path
            for target in self._targets
            for path in descendants(target, self.recorder.tree.names)
        )
        return [path for path in found if not is_within(path, own)]


def in_full(kind: str, start: str, ids: Collection[str]) -> str:
    """The id that begins so, or "" if there is none."""
    found = [start] if start in ids else sorted(each for each in ids if each.startswith(start))
    if len(found) > 1 and start:
        raise CheckpointError(f"Several {kind}s start with {start!r}: {', '.join(found[:5])}")
    return found[0] if found and start else ""
