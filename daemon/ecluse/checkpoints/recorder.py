"""Records one operation's writes: what a path held before, and what the operation left there.

The sandbox, a file request or an undo tells it of each path just before changing it. Once the
operation has let go of the path, it settles: from then on, a change there is somebody else's.
"""

import errno
import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from ecluse.checkpoints.entry import (
    CHUNK_BYTES,
    UNKNOWN,
    PathState,
    is_kept,
    is_settled,
    same,
    stamp,
    version,
)
from ecluse.checkpoints.journal import Journal
from ecluse.checkpoints.log import Copy, LogWriter, Removing, Retimed, Settled, Touched
from ecluse.checkpoints.model import Caps, CheckpointError, OperationRecord, Report
from ecluse.checkpoints.other_writers import OtherWriters
from ecluse.checkpoints.tree import Tree
from ecluse.disk import sqlite_files
from ecluse.disk.room import room
from ecluse.sandbox.model import Activity, Intent, NotKeptError
from ecluse.text.diffs import MAX_COMPARED_BYTES
from ecluse.workspace.classes import Classes

#: One operation keeps this much of what a build can make again, and as much of what it wrote.
_OUTPUT_BYTES = 256 << 20
#: A larger file is not copied for being moved, or for getting other permissions.
_MOVED_BYTES = 1 << 20
_SMALLEST_PAGE = 512
_COPY_ATTEMPTS = 3
_HANDOVER_ATTEMPTS, _HANDOVER_SECONDS = 5, 0.01
_ENDED = Activity(frozenset(), frozenset())


class _Unsettled(Struct, gc=False):
    before: PathState | None
    #: The stamp of `before` would show any later change.
    is_proof: bool
    database: str = ""
    is_written: bool = False
    shared: bool = False
    #: Kept only as a part of a database that the operation has not opened.
    is_bystander: bool = False
    #: The operation's last call on it was an open by this name.
    is_opened: bool = False
    #: As last seen while the operation had it open.
    seen: os.stat_result | None = None

    def is_replaced(self, now: os.stat_result | None) -> bool:
        """By somebody else, as when an editor saves."""
        return self.seen is not None and (now is None or now.st_ino != self.seen.st_ino)

    def blame_others(self) -> bool:
        """Another program has written it too. Says whether that hides what the operation left.

        Programs open a database for writing only to read it, so the person may still choose it.
        """
        self.shared |= bool(self.database) and not self.is_bystander
        return not (self.shared or self.database)

    def last_seen(self) -> PathState | None:
        return self.seen and PathState.of(self.seen, None)


class Recorder:
    """Thread-safe. `others` gives the process's running recorders, of any workspace."""

    def __init__(
        self,
        operation: OperationRecord,
        journal: Journal,
        classes: Classes,
        caps: Caps,
        others: Callable[[], Iterable["Recorder"]] = tuple,
    ) -> None:
        self.operation = operation
        #: A person has accepted that what it destroys may have no copy.
        self.vouched = False
        #: What its processes are writing now. None if that cannot be told.
        self.activity: Callable[[], Activity | None] = lambda: _ENDED
        #: False if it is told only of the paths that may change, and not when they do.
        self.is_watched = True
        self.unsettled: dict[str, _Unsettled] = {}
        self.log: LogWriter | None = None
        self.tree = Tree(journal.ledger_of(operation.id))
        self._journal, self._classes, self._caps, self._others = journal, classes, caps, others
        self._settled: dict[str, PathState | None] = {}
        #: A file that ends up with a size that it was found with may not have changed at all.
        #: By path and size, the version that was found first.
        self._found: dict[tuple[str, int], int] = {}
        #: The versions that undo needs and that have no copy, since they are still on disk.
        self._owed: set[int] = set()
        #: Files that may have no copy, and that are getting another time, by inode.
        self._retimed: dict[int, tuple[str, os.stat_result]] = {}
        self._other_writers = OtherWriters()
        #: The inodes that it has met with several names. One may be open under a deleted name.
        self._linked: set[int] = set()
        self._kept_bytes = self._written_bytes = 0
        self._is_closed = False
        self._problem = ""
        self._lock = threading.RLock()

    def expect_unseen_writes(self) -> None:
        """Opens the log now, so that a permission which is lent from here on is on record."""
        self.is_watched = False
        self._writer()

    def before(self, path: str, status: os.stat_result | None, intent: Intent) -> None:
        """`status` is what is there now. Raises NotKeptError if the change must not go ahead."""
        if self._retimed and status:
            self._note_new_time(status)
        if intent is Intent.TIMES and status:
            if status.st_size > _MOVED_BYTES or status.st_nlink > 1 or self._is_bulk(path):
                self._expect_new_time(path, status)
            if path not in self._settled and path not in self.unsettled:
                return
        if status and stat.S_ISDIR(status.st_mode):
            if intent in (Intent.REMOVE, Intent.MOVE):
                self._other_writers.forget_folder(path)
        elif status and status.st_nlink > 1:
            self._linked.add(status.st_ino)
        shared = self._take_over(path)
        with self._lock:
            try:
                entry = self._touch(path, status, intent)
                entry.shared |= shared
                if intent in (Intent.REMOVE, Intent.MOVE) and self.is_watched:
                    self._writer().append(Removing(os.fsencode(path)))
            except (OSError, CheckpointError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                if not self.vouched:
                    raise NotKeptError(f"no copy of it can be kept ({cause})") from error
                self._problem = f"Not all of its changes could be recorded: {cause}"
            finally:
                self.tree.take_back()

    def expect(self, intent: Intent, path: str, source: str = "") -> None:
        if self._is_closed or not self._is_hand_edited(path):
            return
        if intent is Intent.WRITE and source:
            if not self._is_hand_edited(source):
                self._other_writers.expect_close(source)
        elif intent is Intent.WRITE:
            if entry := self.unsettled.get(path):
                entry.is_opened = True
            self._other_writers.expect_open(path, bool(entry and entry.database))
        elif intent is Intent.TIMES:
            self._other_writers.expect_new_time(path)
        else:
            is_counted = source and self._is_hand_edited(source)
            self._other_writers.expect_rename(source if is_counted else None, path)

    def settle(self, is_urgent: Callable[[], bool] = bool) -> None:
        """Records the paths that its processes have let go of. It stops for anything urgent."""
        with self._lock, suppress(OSError):  # on a full disk, the end of the operation tries again
            if (self.unsettled or self._retimed) and self.log and self.is_watched:
                self.log.note_alive()
                if (activity := self.activity()) is not None:
                    self._settle(list(self.unsettled), activity, is_urgent)

    def restored(self, path: str, content: bytes | None) -> None:
        """The path now holds bytes that are stored already."""
        with self._lock:
            status = self.tree.status(path)
            if path in self.unsettled:
                self._record(path, status and self.tree.state(path, status, content))

    def disown(self) -> None:
        with self._lock, suppress(OSError):
            for path, entry in list(self.unsettled.items()):
                self._record(path, entry.before)

    def close(self) -> None:
        """Its processes are gone. The log is then for the journal to take over."""
        with self._lock:
            if self.log is not None:
                with suppress(OSError):  # the journal then looks for itself
                    self.log.note_alive()
                    self._settle(list(self.unsettled), _ENDED)
                self.unsettled = {}
                if self.log.is_deleted:
                    self._problem = "Its checkpoint was deleted while it ran."
                self.log.close()
            self._is_closed = True
            self._other_writers.close()

    def checked(self, report: Report) -> Report:
        return replace(report, problem=self._problem)

    def can_keep(self, path: str, status: os.stat_result) -> bool:
        return self._has_room(status.st_size) or self._can_be_made_again(path, status)

    def hand_over(self, path: str) -> bool:
        """Another operation is about to change the path. Says whether this one has let go of it."""
        for _ in range(_HANDOVER_ATTEMPTS):
            with self._lock, suppress(OSError):
                if path in self.unsettled and (activity := self.activity()) is not None:
                    self._settle([path], activity)
                if (entry := self.unsettled.get(path)) is None:
                    return True
                if entry.shared:
                    return False
            time.sleep(_HANDOVER_SECONDS)
        with self._lock:
            if entry := self.unsettled.get(path):
                entry.shared = True
            return entry is None

    def _expect_new_time(self, path: str, status: os.stat_result) -> None:
        with self._lock, suppress(OSError, CheckpointError):
            if stat.S_ISREG(status.st_mode) and self._writer():
                self._retimed[status.st_ino] = path, status

    def _note_new_time(self, now: os.stat_result) -> None:
        with self._lock, suppress(OSError):
            _, old = self._retimed.pop(now.st_ino, ("", now))
            if self.log and old.st_size == now.st_size and version(old) != version(now):
                self.log.append(Retimed(version(old), version(now)))

    def _take_over(self, path: str) -> bool:
        """Whether another operation goes on writing the path."""
        shared = False
        for other in self._others():
            if other is not self and path in other.unsettled:
                shared |= not other.hand_over(path)
        return shared

    def _writer(self) -> LogWriter:
        if self._is_closed:
            raise CheckpointError("the operation has ended")
        if self.log is None:
            self.log = self._journal.open(self.operation, self.is_watched)
        return self.log

    def _touch(self, path: str, status: os.stat_result | None, intent: Intent) -> _Unsettled:
        is_file = status is not None and stat.S_ISREG(status.st_mode)
        spares_bytes = intent in (Intent.MOVE, Intent.ATTRIBUTES)
        entry = self.unsettled.get(path)
        if entry and entry.is_replaced(status):
            self._record(path, entry.last_seen())
            entry = None
        if self._is_mixed(path, status, entry):
            self._record(path, UNKNOWN)  # what they wrote gets a copy of its own below
            entry = None
        if entry is None:
            if database := self._database_of(path, status):
                self._keep_database(database, is_opened=intent is Intent.WRITE)
            entry = self.unsettled.get(path) or self._keep(path, status, spares_bytes)
        if status and is_file and not spares_bytes and version(status) in self._owed:
            if (content := self._copy(path, status)) is not None:
                self._writer().append(Copy(version(status), content))
                if entry.before and entry.before.version == version(status):
                    entry.before = replace(entry.before, content=content)
            self._owed.discard(version(status))
        for part in sqlite_files.PARTS if entry.database and intent is Intent.WRITE else ():
            self.unsettled.get(entry.database + part, entry).is_bystander = False
        entry.is_written |= intent is not Intent.ATTRIBUTES
        entry.seen, entry.is_bystander, entry.is_opened = None, False, False
        return entry

    def _keep(self, path: str, status: os.stat_result | None, spares_bytes: bool) -> _Unsettled:
        now = time.time_ns()
        if status is None:
            return self._open(path, None, True)
        last = self._settled.get(path)
        if (
            last
            and last.stamp == stamp(status)
            and (last.content is None or is_settled(status, now))
        ):
            return self._open(path, last, is_settled(status, now))
        content = None
        if stat.S_ISREG(status.st_mode):
            if spares_bytes and (
                status.st_size > min(_MOVED_BYTES, self._caps.file_bytes) or self._is_bulk(path)
            ):
                self._owed.add(version(status))
            else:
                content = self._copy(path, status)
        return self._open(path, self.tree.state(path, status, content), is_settled(status, now))

    def _open(
        self, path: str, before: PathState | None, is_proof: bool, database: str = ""
    ) -> _Unsettled:
        self._writer().append(Touched(os.fsencode(path), before, bool(database)))
        if before is not None:
            self._found.setdefault((path, before.size), before.version)
        entry = self.unsettled[path] = _Unsettled(before, is_proof, database)
        return entry

    def _database_of(self, path: str, status: os.stat_result | None) -> str:
        main = sqlite_files.main_file(path)
        if main == path and not (
            status and status.st_size and status.st_size % _SMALLEST_PAGE == 0
        ):
            return ""
        is_part = not path.endswith(sqlite_files.INDEX) and main not in self.unsettled
        return main if is_part and sqlite_files.is_database(main) else ""

    def _keep_database(self, database: str, is_opened: bool) -> None:
        """Keeps all of its parts as of one moment, while another program may be writing them."""
        paths = [database + part for part in sqlite_files.PARTS]
        states: dict[str, PathState | None] = {}
        with sqlite_files.held_still(database):
            for path in set(paths) - self.unsettled.keys():
                self._other_writers.have_written(path)  # that will be in the copy
            for _ in range(_COPY_ATTEMPTS):
                header, now = sqlite_files.wal_header(database), time.time_ns()
                statuses = dict(self.tree.statuses(paths))
                for path, status in statuses.items():
                    content = status and self._copy(path, status, attempts=1)
                    states[path] = status and self.tree.state(path, status, content)
                main, later = statuses[database], self.tree.status(database)
                is_still = main and later and stamp(main) == stamp(later)
                if is_still and header == sqlite_files.wal_header(database):
                    break
            else:
                raise OSError(errno.EBUSY, "another program keeps rewriting it")
        for path in set(paths) - self.unsettled.keys():
            is_proof = (status := statuses[path]) is None or is_settled(status, now)
            entry = self._open(path, states[path], is_proof, database)
            entry.is_written, entry.is_bystander = True, not is_opened

    def _copy(
        self, path: str, status: os.stat_result, attempts: int = _COPY_ATTEMPTS
    ) -> bytes | None:
        """None for output that is not worth its space, or where a person has accepted the loss."""
        size = status.st_size
        is_large = size > min(self._caps.file_bytes, _OUTPUT_BYTES)
        if (is_large or self._kept_bytes + size > _OUTPUT_BYTES) and self._is_output(path):
            return None
        is_undo = self.operation.undoes is not None
        if is_large and not is_undo and self._journal.is_generated(path, version(status)):
            return None
        try:
            content = self._store(path, status, attempts)
        except FileNotFoundError:
            return None
        except OSError:
            if self.vouched or self._can_be_made_again(path, status):
                return None
            raise
        self._kept_bytes += size
        return content

    def _store(self, path: str, status: os.stat_result, attempts: int = 1) -> bytes:
        if not status.st_size:
            return b""
        log, database, large = self._writer(), self._journal.database, self._journal.large_files
        if (known := large.get(stamp(status))) and database.renew(known):
            return known
        if not self._has_room(status.st_size):
            raise OSError(errno.ENOSPC, "it is too large")
        with self.tree.open(path) as file:
            if len(start := file.read(CHUNK_BYTES + 1)) <= CHUNK_BYTES:
                return log.keep(start) if start else b""
            for _ in range(attempts):
                now, old = time.time_ns(), os.fstat(file.fileno())
                file.seek(0)
                content = database.keep(file)
                if stamp(os.fstat(file.fileno())) == stamp(old):
                    if is_settled(old, now):
                        large[stamp(old)] = content
                    break
        return content

    def _has_room(self, size: int) -> bool:
        most = min(self._caps.workspace_bytes, self._caps.store_bytes)
        if size > self._caps.file_bytes or self._kept_bytes + size > most:
            return False
        return size <= CHUNK_BYTES or size <= room(self._journal.database.folder)

    def _can_be_made_again(self, path: str, status: os.stat_result) -> bool:
        return self._is_output(path) or self._journal.is_generated(path, version(status))

    def _is_output(self, path: str) -> bool:
        return self._classes.is_in_rebuildable(path)

    def _is_bulk(self, path: str) -> bool:
        """A guess by name, for copies that only save a later look at the disk."""
        names = path[len(self._classes.root) :].split("/")[:-1]
        return "/.git/objects/" in path or bool(self._classes.places.rebuildable.among(names))

    def _is_mixed(self, path: str, status: os.stat_result | None, entry: _Unsettled | None) -> bool:
        """Whether another program's write hides the operation's. A pipe's opens are uncounted."""
        is_written = self._other_writers.have_written(path)
        is_pipe = status is not None and stat.S_ISFIFO(status.st_mode)
        return is_written and not is_pipe and entry is not None and entry.blame_others()

    def _is_hand_edited(self, path: str) -> bool:
        """Editors rewrite git's index at every change, and undo compares that by its meaning."""
        return "/.git/" not in path and not self._is_bulk(path)

    def _settle(
        self, paths: Collection[str], activity: Activity, is_urgent: Callable[[], bool] = bool
    ) -> None:
        is_busy = activity.includes
        try:
            for path, status in self.tree.statuses([path for path, _ in self._retimed.values()]):
                if status and not is_busy(path, None):
                    self._note_new_time(status)
            for path, status in self.tree.statuses(paths):
                entry = self.unsettled[path]
                database = entry.database
                if entry.is_bystander:
                    if activity is _ENDED:
                        self._record(path, entry.before)
                elif entry.is_replaced(status):
                    self._record(path, entry.last_seen())
                elif is_busy(path, status):
                    entry.seen = None if is_busy(path, None) else status
                    seen = entry.seen if entry.is_opened else None
                    if seen and seen.st_nlink == 1 and seen.st_ino not in self._linked:
                        self._other_writers.note_still_open(path)
                    if self._is_mixed(path, status, entry):
                        self._record(path, UNKNOWN)
                elif not (database and is_busy(database, self.tree.status(database))):
                    after = status and self._after(path, status, entry)
                    # Asked last, so that no write slips in between.
                    is_mixed = self._is_mixed(path, status, entry)
                    is_unknown = is_mixed and after and not same(entry.before, after)
                    self._record(path, UNKNOWN if is_unknown else after)
                if is_urgent():
                    break
        finally:
            self.tree.take_back()

    def _after(self, path: str, status: os.stat_result, entry: _Unsettled) -> PathState:
        before, size, content = entry.before, status.st_size, None
        if not stat.S_ISREG(status.st_mode):
            return self.tree.state(path, status)
        if before and entry.is_proof and before.stamp == stamp(status):
            return before
        if before and not entry.is_written and before.version == version(status):
            return self.tree.state(path, status, before.content)
        found = self._found.get((path, size))
        is_intact = found == version(status) and found in self._owed
        if (found is not None and not is_intact) or not (
            self._is_bulk(path) or self._written_bytes + size > _OUTPUT_BYTES
        ):
            with suppress(OSError):
                if size <= min(MAX_COMPARED_BYTES, self._caps.file_bytes):
                    content = self._store(path, status)
                    self._written_bytes += size
        after = self.tree.state(path, status, content)
        has_old_time = before is not None and is_kept(before) and before.version == after.version
        return replace(after, version=0) if has_old_time and content is None else after

    def _record(self, path: str, after: PathState | None) -> None:
        assert self.log is not None
        self.log.append(Settled(os.fsencode(path), after, self.unsettled[path].shared, time.time()))
        del self.unsettled[path]
        self._settled[path] = after
