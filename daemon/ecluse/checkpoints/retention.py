"""Drops the oldest of what is kept: ended sessions' scratch folders, and operations."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from ecluse.checkpoints.database import Database, last_use
from ecluse.checkpoints.journal import Journal
from ecluse.checkpoints.log import logs_in
from ecluse.disk.paths import descendants, entries
from ecluse.sandbox.mounts.scratch import remove_tree

# Dropping costs a pass over all copies, so it goes in a few large steps.
_STEPS = 16
#: The first release moved new protected paths there, and some of them were the person's own.
SET_ASIDE = "set-aside"


class Holding(Protocol):
    def size(self) -> int: ...

    def times(self) -> list[float]:
        """When each of its parts was last of use."""

    def drop_until(self, cutoff: float, expired: bool) -> None:
        """`expired`: the parts are past the age cap, rather than making room."""


class Copies:
    """A workspace's database. One that is in use keeps its last operation until that expires."""

    def __init__(self, database: Database, in_use: bool) -> None:
        self._database = database
        self._journal = Journal(database)
        self._in_use = in_use
        self._gone = False

    def size(self) -> int:
        if self._gone:
            return 0
        with self._database.transaction():
            return self._database.size()

    def times(self) -> list[float]:
        if self._gone:
            return []
        with self._database.transaction():
            return [*self._journal.times(), last_use(self._database.folder)]

    def drop_until(self, cutoff: float, expired: bool) -> None:
        if self._gone:
            return
        with self._database.transaction():
            self._journal.catch_up()
            busy = self._in_use or bool(logs_in(self._database.folder))
            if busy or last_use(self._database.folder) > cutoff:
                self._journal.drop_until(cutoff, spare_last=not expired)
            else:
                self._database.destroy()
                self._gone = True


class ScratchFolder:
    """The folder of a session that has ended. What is set aside in it stays until given back."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._used = os.stat(folder).st_mtime
        self._parts = [path for path in entries(folder) if os.path.basename(path) != SET_ASIDE]
        self._size = 0
        for path in (each for part in self._parts for each in (part, *descendants(part))):
            with suppress(OSError):
                self._size += os.lstat(path).st_blocks * 512

    def size(self) -> int:
        return self._size

    def times(self) -> list[float]:
        return [self._used]

    def drop_until(self, cutoff: float, expired: bool) -> None:
        if self._used > cutoff:
            return
        while self._parts:
            part = self._parts.pop()
            with suppress(FileNotFoundError):
                (remove_tree if os.path.isdir(part) and not os.path.islink(part) else os.unlink)(
                    part
                )
        with suppress(OSError):
            os.rmdir(self._folder)
        self._size = 0


def shrink(holdings: Sequence[Holding], cap: int) -> None:
    times = sorted(time for holding in holdings for time in holding.times())
    for step in range(1, _STEPS + 1):
        if not times or sum(holding.size() for holding in holdings) <= cap:
            return
        for holding in holdings:
            holding.drop_until(times[(len(times) - 1) * step // _STEPS], expired=False)
