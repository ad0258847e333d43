"""Notices that another program has written a file before a command's write to it had settled.

The kernel reports each close after writing and each rename, but not who made it. Every open and
rename of the command's is known beforehand, so a report beyond those is somebody else's.
"""

import os
import select
import threading
from collections import Counter
from contextlib import suppress

from ecluse.sandbox.inside.inotify import CLOSED_AFTER_WRITE, MODIFIED, MOVED_HERE, Inotify

#: A folder's watch, and a name in it. Unlike a path, it outlasts a rename of the folder.
_Key = tuple[int, str]
#: For one command, since the user's editors share the kernel's quota.
_MOST_WATCHES = 2048


class _Reports:
    """One queue for the process: a user has few of them, and closing one takes milliseconds."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._inotify: Inotify | None = None
        self._poll = select.poll()
        self._readers: dict[int, set[OtherWriters]] = {}

    def watch(self, path: str, events: int, reader: "OtherWriters") -> int:
        if self._inotify is None:
            self._inotify = Inotify()
            self._poll.register(self._inotify.descriptor, select.POLLIN)
        watch = self._inotify.watch(path, events)
        self._readers.setdefault(watch, set()).add(reader)
        return watch

    def forget(self, watch: int, reader: "OtherWriters") -> None:
        self._readers[watch].discard(reader)
        if self._inotify and not self._readers[watch]:
            del self._readers[watch]
            self._inotify.forget(watch)

    def deliver(self) -> None:
        if self._inotify and self._poll.poll(0):
            for watch, kind, name in self._inotify.events():
                for reader in self._readers.get(watch, ()) if name else ():
                    reader.hear((watch, name), kind)


_reports = _Reports()


class OtherWriters:
    """For one command. Thread-safe. Where the kernel gives no watch, it notices nothing."""

    def __init__(self) -> None:
        self._watches: set[int] = set()
        self._folders: dict[str, int] = {}
        #: The command's own opens that have not been closed, and its renames that are not reported.
        self._opens: Counter[_Key] = Counter()
        self._renames: Counter[_Key] = Counter()
        #: Setting a file's time can be reported as a write.
        self._retimed: set[_Key] = set()
        self._seemed_closed: set[_Key] = set()
        self._written: set[_Key] = set()

    def expect_open(self, path: str, is_database: bool = False) -> None:
        """Programs, unlike people, may write a database before it is first seen to be open."""
        with _reports.lock:
            _reports.deliver()
            if key := self._watch_folder(path):
                self._opens[key] += 1
                self._seemed_closed.discard(key)
                if is_database:
                    self._keep_closes_apart(path)

    def expect_rename(self, source: str | None, target: str) -> None:
        """A file that is open is closed under its new name. None: its opens were not counted."""
        with _reports.lock:
            _reports.deliver()
            if key := self._watch_folder(target):
                old = self._watch_folder(source) if source else None
                self._opens[key] += self._opens[old] if old else 1
                self._renames[key] += 1
                self._seemed_closed.discard(key)

    def expect_close(self, path: str) -> None:
        """Its folder is about to move, and it may be open though that was not counted."""
        self.expect_open(path)
        self.forget_folder(os.path.dirname(path))

    def forget_folder(self, path: str) -> None:
        self._folders.pop(path, None)

    def expect_new_time(self, path: str) -> None:
        with _reports.lock:
            _reports.deliver()
            if key := self._watch_folder(path):
                self._retimed.add(key)

    def note_still_open(self, path: str) -> None:
        """If its opens were used up before this was seen, one of the closes was not its own."""
        with _reports.lock:
            if (key := self._key(path)) is None or key not in self._opens:
                return
            self._keep_closes_apart(path)
            _reports.deliver()
            if not self._opens[key]:
                (self._written if key in self._seemed_closed else self._seemed_closed).add(key)

    def have_written(self, path: str) -> bool:
        """Since this was last asked of the path."""
        if (key := self._key(path)) is None:
            return False
        with _reports.lock:
            _reports.deliver()
            if is_written := key in self._written:
                self._written.remove(key)
            return is_written

    def hear(self, key: _Key, kind: int) -> None:
        if kind & (CLOSED_AFTER_WRITE | MOVED_HERE):
            expected = self._renames if kind & MOVED_HERE else self._opens
            if expected[key]:
                expected[key] -= 1
            else:
                self._written.add(key)
        elif kind & MODIFIED and not self._opens[key] and key not in self._retimed:
            self._written.add(key)

    def close(self) -> None:
        with _reports.lock:
            while self._watches:
                _reports.forget(self._watches.pop(), self)
            self._folders.clear()

    def _keep_closes_apart(self, path: str) -> None:
        """The kernel merges equal reports that follow one another. This puts one in between."""
        self._watch(path, CLOSED_AFTER_WRITE)

    def _key(self, path: str) -> _Key | None:
        folder, _, name = path.rpartition("/")
        return (watch, name) if (watch := self._folders.get(folder)) else None

    def _watch_folder(self, path: str) -> _Key | None:
        """Each time, since the folder may be another one by now."""
        folder = os.path.dirname(path)
        known = len(self._watches)
        watch = self._watch(folder, MODIFIED | CLOSED_AFTER_WRITE | MOVED_HERE)
        if watch != self._folders.get(folder) and known == len(self._watches) and watch:
            # It has been moved, perhaps through a place where opens are not counted.
            self._written = {key for key in self._written if key[0] != watch}
        self._folders[folder] = watch
        return self._key(path)

    def _watch(self, path: str, events: int) -> int:
        with suppress(OSError):
            watch = _reports.watch(path, events, self)
            if watch in self._watches or len(self._watches) < _MOST_WATCHES:
                self._watches.add(watch)
                return watch
            _reports.forget(watch, self)
        return 0
