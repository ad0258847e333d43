"""Keeps a folder's survey current, and sets aside protected paths that commands create."""

import asyncio
import math
import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec
from msgspec import Struct

from ecluse.disk.atomic import write_atomically
from ecluse.disk.paths import outermost
from ecluse.sandbox.model import Blocked, SandboxError
from ecluse.sandbox.workspace.aside import set_aside
from ecluse.sandbox.workspace.index import Index
from ecluse.sandbox.workspace.survey import Survey, take_survey
from ecluse.sandbox.workspace.suspects import Known, Writer
from ecluse_classifiers.places import Places, is_within

_APPROVAL_SECONDS = 5
_YOUNG_SECONDS = 1
_CLOCK_SLACK = 0.05  # file times come from a coarser clock


class _Record(Struct, frozen=True):
    version: int
    hidden: list[bytes]


class Guard:
    """One for each folder, whichever sessions work in it."""

    def __init__(
        self,
        root: str,
        places: Places,
        record: str = "",
        skipped: Collection[str] = (),
        budget: float = math.inf,
    ) -> None:
        self.survey = Survey(root)
        self._root = root
        self._record = record
        self._index = Index(root, places, skipped, budget)
        self._once_hidden = _load(record)
        self._writers: list[Writer] = []
        self._unswept: list[Writer] = []  # those that left while looking failed
        self._approved: dict[str, float] = {}
        self._known = Known()
        self._settled: Survey | None = None  # the last survey with nothing unknown in it
        self._swept: Survey | None = None  # the last with nothing harmful in it
        self._has_failed = False
        self._lock = asyncio.Lock()

    async def refresh(
        self, thorough: bool = False, patient: bool = False, ending: Writer | None = None
    ) -> None:
        """Brings the survey up to date, with nothing that a command planted left in it.

        A patient look spares what is so young that git may still be checking it out.
        """
        async with self._lock:
            with self._noting_failure():
                await self._look(thorough or self._has_failed, patient, ending)
            self._has_failed, self._unswept = False, []

    async def hidden_now(self) -> Sequence[str]:
        """Looks without sweeping, since a command is at work."""
        async with self._lock:
            if self._index.is_stale():
                with self._noting_failure():
                    await asyncio.to_thread(self._resurvey)
        return self.survey.hidden

    async def sweep_after(self, writer: Writer) -> None:
        # The index watches neither git folders nor what is inside protected ones.
        unwatched = writer.grants.change_git or bool(writer.grants.protected)
        await self.refresh(thorough=unwatched, ending=writer)

    @contextmanager
    def watching(self, writer: Writer) -> Iterator[None]:
        """Enter it straight after `refresh`. New paths are the writer's doing until it is left."""
        writer.since = time.time() - _CLOCK_SLACK
        writer.note_closed(self.survey)
        self._writers.append(writer)
        try:
            yield
        finally:
            self._writers.remove(writer)
            if self._has_failed:
                self._unswept.append(writer)

    def approve(self, path: str) -> None:
        """A file request is about to create this path."""
        if self._writers and is_within(path, self._root):
            # A new dictionary, since a sweep may be reading the old one in its thread.
            self._approved = {**self._approved, path: time.monotonic() + _APPROVAL_SECONDS}

    def close(self) -> None:
        self._index.close()

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._has_failed = True
            raise

    async def _look(self, thorough: bool, patient: bool, ending: Writer | None) -> None:
        if thorough or self._index.is_stale() or self.survey.is_stale():
            await asyncio.to_thread(self._resurvey)
        if self._settled is self.survey or (patient and self._swept is self.survey):
            return
        if not (writers := self._unswept + self._writers):
            self._known.accept_all(self.survey)
            self._settled, self._approved = self.survey, {}
            return
        for blocked in await asyncio.to_thread(self._sweep, writers, ending, patient):
            for writer in writers:
                writer.report(blocked)

    def _resurvey(self) -> None:
        self.survey = take_survey(self._root, self._index, self._once_hidden)
        hidden = {path for path in self._once_hidden if os.path.isdir(path)} | {*self.survey.hidden}
        if self._record and hidden != self._once_hidden:
            os.makedirs(os.path.dirname(self._record), 0o700, exist_ok=True)
            record = _Record(1, sorted(map(os.fsencode, hidden)))
            write_atomically(self._record, msgspec.msgpack.encode(record))
        self._once_hidden = hidden

    def _sweep(self, writers: list[Writer], ending: Writer | None, patient: bool) -> list[Blocked]:
        survey = self.survey
        approved = [path for path, until in self._approved.items() if until > time.monotonic()]
        approved += [path for writer in writers for path in writer.grants.protected]
        if not patient:  # or an editor could be caught between deleting a file and writing it
            self._known.forget_gone(survey)
        planted = list(self._known.planted(survey, writers, approved))
        if not self._index.complete:  # then a path may be new only to the index
            since = min(writer.since for writer in writers)
            planted = [path for path in planted if _changed_at(path) >= since]
        if ending is not None:
            planted += self._known.planted_beside(survey, ending, approved)
        if patient and any(abs(time.time() - _changed_at(p)) < _YOUNG_SECONDS for p in planted):
            return []
        keep_in = (ending or writers[-1]).keep_in
        blocked = [set_aside(path, self._root, keep_in) for path in outermost(planted)]
        if blocked:
            self._resurvey()  # what has appeared meanwhile is for the next sweep
        else:
            self._swept = survey
            self._settled = survey if self._known.has_all(survey) else None
        return blocked


def _changed_at(path: str) -> float:
    with suppress(OSError):
        return os.lstat(path).st_ctime
    return 0


def _load(record: str) -> set[str]:
    """The paths that earlier sandboxes hid."""
    try:
        with open(record, "rb") as file:
            stored = msgspec.msgpack.decode(file.read(), type=_Record)
    except FileNotFoundError:
        return set()
    except msgspec.DecodeError as error:
        raise SandboxError(f"{record} is damaged ({error}); delete it") from error
    if stored.version != 1:
        raise SandboxError(f"{record} has version {stored.version}, which this Ecluse cannot read")
    return set(map(os.fsdecode, stored.hidden))
