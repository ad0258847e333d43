"""Keeps a workspace's index and journal in step with the disk.

The index and its copies are the only snapshot. Each look at the disk moves it forward, and what it
held before goes into the journal, under the operations that were running.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ecluse.checkpoints.database import Database
from ecluse.checkpoints.entry import lineage, stamp
from ecluse.checkpoints.index import PathMark, StateIndex
from ecluse.checkpoints.journal import Journal, OperationState, Scope
from ecluse.checkpoints.listing import Listings
from ecluse.checkpoints.model import Caps, CheckpointError
from ecluse.checkpoints.rebuildable import Rebuildable
from ecluse.checkpoints.scan import Scan
from ecluse.checkpoints.tree import Tree
from ecluse.checkpoints.watcher import Watcher, is_local
from ecluse.limits import format_size

# Adding up the whole workspace is not worth it for less.
_NOTABLE_BYTES = 256 << 10


class Recorder:
    """All but `close` is for use inside `working`."""

    def __init__(self, root: str, folder: str, rebuildable: Rebuildable, caps: Caps) -> None:
        self.root = root
        self.database = Database(folder)
        self.index = StateIndex(self.database)
        self.journal = Journal(self.database)
        self.tree = Tree(root, os.path.join(folder, "loans"))
        self._rebuildable = rebuildable
        self._caps = caps
        self._watcher = Watcher(root)
        self._listings = Listings(local=False)
        self._openings = 0

    @contextmanager
    def working(self) -> Iterator[None]:
        """A transaction, after whatever a crash left open has been closed."""
        with self.database.transaction(), self.tree.lending():
            self.database.mark_used()
            if self._openings != self.database.openings:
                self._openings = self.database.openings
                self._watcher.close()  # what it reported may have been rolled back
                self._listings = Listings(is_local(self.root))
            if abandoned := self.journal.abandoned():
                self._recover(abandoned)
            yield

    def close(self) -> None:
        with self.database.threads:
            self.database.close()
            self._watcher.close()
            self._listings = Listings(local=False)
            self.index.forget()

    def scan(self, limit: float | None = None) -> Scan:
        limit = self._caps.file_bytes if limit is None else limit
        keep = self.database.keep
        return Scan(self.tree, self._listings, self.index, self._rebuildable, keep, limit)

    def survey(self, scan: Scan) -> Iterator[tuple[str, int]]:
        """What is stale in the whole workspace, going by the watcher where that is safe."""
        tops = self._watcher.touched() | self.index.marked(PathMark.NO_COPY).keys()
        tops |= {p for p, proof in self.index.marked(PathMark.LINKED).items() if _differs(p, proof)}
        return scan.stale(tops, self._watcher.watch)

    def widen(self, targets: Iterable[str]) -> frozenset[str]:
        """The targets, and the missing folders that writing them would make."""
        paths: set[str] = set()
        above: set[str] = set()
        for target in targets:
            paths.add(target)
            for folder in lineage(target.rpartition("/")[0], self.root):
                if folder not in above:
                    status = self.tree.status(folder)
                    (above if status and stat.S_ISDIR(status.st_mode) else paths).add(folder)
        self.record(self.scan(), sorted(above))
        return frozenset(paths)

    def prepare(self, scope: Scope) -> tuple[str, ...]:
        """Copies what an operation may write. Gives the paths that have no copy."""
        if not os.path.isdir(self.root):
            raise CheckpointError(f"The workspace {self.root} is gone")
        scan = self.scan()
        stale = dict(self.survey(scan) if scope.is_whole else scan.stale(scope.paths))
        self.require_room(stale)
        self.record(scan, stale)
        left_out = set(filter(scope.covers, scan.left_out))
        if sources := left_out - self._rebuildable.among(left_out):
            self._adopt(sources)
        return tuple(sorted(filter(scope.covers, self.index.marked(PathMark.NO_COPY))))

    def collect(self, scope: Scope) -> None:
        """Finds what an operation has done."""
        scan = self.scan()
        self._record_somehow(scan, dict(scan.stale(scope.paths)))

    def refresh(self, paths: Iterable[str]) -> None:
        """Just these paths, and nothing below them."""
        scan = self.scan()
        self._record_somehow(scan, {path: scan.growth(path) for path in sorted(self.widen(paths))})

    def room(self) -> int:
        """For new copies. The write-ahead log holds each a second time for a while."""
        return min(shutil.disk_usage(self.database.folder).free // 2, self._caps.store_bytes)

    def record(self, scan: Scan, paths: Iterable[str]) -> None:
        """An operation that named a path is its author; else any that may write anywhere."""
        running = self.journal.running()
        named = [scope for scope in running if not scope.is_whole]
        whole = [scope.id for scope in running if scope.is_whole]
        for path in paths:
            for step in scan.record(path):
                if authors := [scope.id for scope in named if scope.covers(step.path)]:
                    self.journal.add(step, authors)
                elif not scan.is_below_left_out(step.path):
                    self.journal.add(step, whole)

    def require_room(self, stale: dict[str, int]) -> None:
        growth = sum(stale.values())
        if growth < min(_NOTABLE_BYTES, self._caps.workspace_bytes):
            return
        if self.index.kept_bytes() + growth > self._caps.workspace_bytes:
            cap = format_size(self._caps.workspace_bytes)
            raise CheckpointError(f"The workspace holds more than the {cap} that checkpoints keep")
        if growth > self.room():
            raise CheckpointError(f"There is too little space for copies in {self.database.folder}")

    def _record_somehow(self, scan: Scan, stale: dict[str, int]) -> None:
        """Without room for copies, changes are still listed."""
        try:
            self.require_room(stale)
        except CheckpointError:
            scan.limit = 0
        self.record(scan, stale)

    def _adopt(self, folders: set[str]) -> None:
        """Covers folders that were left out. Their files were there all along: no change."""
        for folder in folders:
            self.index.remove(folder)
        scan = self.scan()
        stale = dict(scan.stale(folders, self._watcher.watch))
        self.require_room(stale)
        for path in stale:
            scan.record(path)

    def _recover(self, abandoned: set[str]) -> None:
        for scope in self.journal.running():
            if scope.id in abandoned:
                self.tree.remove_drafts({os.path.dirname(p) for p in scope.paths - {self.root}})
                self.collect(scope)
        for operation in abandoned:
            self.journal.close(operation, OperationState.INTERRUPTED)
        self.database.commit()


def _differs(path: str, proof: int | None) -> bool:
    try:
        return stamp(os.lstat(path)) != proof
    except OSError:
        return True
