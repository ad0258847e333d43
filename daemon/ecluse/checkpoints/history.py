"""One workspace's checkpoints, as sessions use them. Every call blocks, and is thread-safe."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

from msgspec.structs import replace

from ecluse.api.changes import Change, Diff, Progress
from ecluse.checkpoints.journal import OperationState, PastOperation, Scope
from ecluse.checkpoints.model import Caps, CheckpointError, OperationFilter, OperationRecord, Report
from ecluse.checkpoints.recorder import Recorder
from ecluse.checkpoints.retention import Copies, shrink
from ecluse.checkpoints.review import Review
from ecluse_classifiers.places import Places, is_within

# Priming lets go of the database this often, so that an edit hardly waits for it.
_TURN_SECONDS = 0.02

_Test = Callable[[str], bool]


class History:
    def __init__(self, recorder: Recorder, places: Places, caps: Caps) -> None:
        self.recorder = recorder
        self.places = places
        self.progress = Progress()
        self._caps = caps
        #: Held from asking the watcher until the index has caught up with its answer.
        self._surveying = threading.Lock()
        self._closing = threading.Event()

    def prime(self) -> None:
        """Starts the first copy of the whole workspace, in a thread."""
        if not self.progress.ready and not self._surveying.locked():
            threading.Thread(target=self._prime_in_background, daemon=True).start()

    def begin(
        self, operation: OperationRecord, targets: Iterable[str] | None = None
    ) -> "Checkpoint":
        """Takes a checkpoint of the absolute `targets`, or without any of the whole workspace."""
        root = self.recorder.root
        paths = {root} if targets is None else {root if is_within(root, p) else p for p in targets}
        if root not in paths:
            return self._begin(operation, {path for path in paths if is_within(path, root)})
        with self._surveying:
            self._prime()
            return self._begin(operation, {root})

    def operations(self) -> list[PastOperation]:
        """Those that changed something, newest first."""
        with self.recorder.working():
            return list(self.recorder.journal.past())

    def changes(self, selection: OperationFilter) -> tuple[Change, ...]:
        with self.recorder.working():
            return tuple(map(self.review().change, self.recorder.journal.steps(selection)))

    def diffs(
        self, selection: OperationFilter, secret_files: bool = False, banned: _Test | None = None
    ) -> tuple[Diff, ...]:
        """Masked. Only a person may be given `secret_files`, since masking can miss a value.

        The content of a `banned` path, which is absolute, is left out too.
        """

        def is_withheld(path: str) -> bool:
            is_secret = not secret_files and self.places.is_secret(path, self.recorder.root)
            return is_secret or (banned is not None and banned(path))

        with self.recorder.working():
            return tuple(self.review().diffs(self.recorder.journal.steps(selection), is_withheld))

    def diff(
        self, selection: OperationFilter, secret_files: bool = False, banned: _Test | None = None
    ) -> str:
        return "".join(diff.text for diff in self.diffs(selection, secret_files, banned))

    def review(self) -> Review:
        chunks = self.recorder.database.chunks
        return Review(self.recorder.root, self.places, lambda content: b"".join(chunks(content)))

    def release(self) -> None:
        """Frees memory, descriptors and watches. Later calls still work, at first more slowly."""
        with self._surveying:
            self.recorder.close()

    def close(self) -> None:
        """Stops priming for good."""
        self._closing.set()
        self.release()

    def _begin(self, operation: OperationRecord, targets: set[str]) -> "Checkpoint":
        recorder = self.recorder
        with recorder.working():
            scope = Scope(operation.id, recorder.root, recorder.widen(targets))
            uncovered = recorder.prepare(scope)
            claim = recorder.journal.open(operation, scope)
        return Checkpoint(uncovered, claim, lambda last: self._collect(scope, last))

    def _collect(self, scope: Scope, last: bool) -> Report:
        recorder = self.recorder
        with recorder.working():
            if scope not in recorder.journal.running():
                raise CheckpointError(f"The checkpoint is no longer in {recorder.database.folder}")
            recorder.collect(scope)
            report = self.review().report(recorder.journal.steps(OperationFilter(scope.id)))
            if last:
                recorder.journal.close(scope.id, OperationState.FINISHED)
            overflows = recorder.database.size() > self._caps.store_bytes
        if overflows:
            shrink([Copies(recorder.database, in_use=True)], self._caps.store_bytes)
        return report

    def _prime_in_background(self) -> None:
        with self._surveying, suppress(CheckpointError):  # `progress` has the cause
            self._prime()

    def _prime(self) -> None:
        if self.progress.ready:
            return
        work = self._priming()
        try:
            while not self.progress.ready:
                with self.recorder.working():
                    if self._closing.is_set():
                        raise CheckpointError("The first copy of the workspace was stopped")
                    progress = _after_one_turn(work)
                self.progress = progress
                time.sleep(0.001)  # a lock is not fair: let whoever waits have it
        except CheckpointError as error:
            self.progress = replace(self.progress, problem=str(error))
            raise

    def _priming(self) -> Iterator[Progress]:
        scan = self.recorder.scan()
        stale = {}
        for path, growth in self.recorder.survey(scan):
            stale[path] = growth
            yield Progress(0, len(stale))
        self.recorder.require_room(stale)
        for done, path in enumerate(stale, 1):
            self.recorder.record(scan, [path])
            yield Progress(done, len(stale))
        yield Progress(len(stale), len(stale), ready=True)


class Checkpoint:
    """A running operation. If it is never finished, the next use of the history does that."""

    def __init__(
        self, uncovered: tuple[str, ...], claim: BinaryIO, collect: Callable[[bool], Report]
    ) -> None:
        #: The absolute paths that it may write, but of which no copy is kept.
        self.uncovered = uncovered
        self._claim = claim
        self._collect = collect

    def report(self) -> Report:
        """The changes so far."""
        return self._collect(False)

    def finish(self) -> Report:
        with self._claim:
            return self._collect(True)


def _after_one_turn(work: Iterator[Progress]) -> Progress:
    deadline = time.monotonic() + _TURN_SECONDS
    return next(each for each in work if each.ready or time.monotonic() > deadline)
