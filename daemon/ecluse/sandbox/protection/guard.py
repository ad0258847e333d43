"""Keeps a folder's survey current, and sets aside protected paths that commands create."""

import asyncio
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ecluse.api.jobs import Blocked
from ecluse.disk.paths import outermost
from ecluse.sandbox.protection.aside import set_aside
from ecluse.sandbox.protection.memory import Memory, Unswept
from ecluse.sandbox.protection.planted import Known, Writer
from ecluse.threads import here_or_in_thread
from ecluse.workspace.model import Workspace
from ecluse.workspace.survey import Survey
from ecluse_classifiers.places import is_within

_APPROVAL_SECONDS = 5
_YOUNG_SECONDS = 1
_CLOCK_SLACK = 0.05  # file times come from a coarser clock
_LAST_SEEN_SLACK = 1  # running commands are looked at several times a second


class Guard:
    """One for each folder, whichever sessions work in it."""

    def __init__(self, workspace: Workspace, memory: Memory | None = None) -> None:
        self.workspace = workspace
        self.survey = Survey(workspace.root)
        self._root = workspace.root
        self._memory = memory
        self._interrupted = memory.unswept() if memory else None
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

    async def recover(self) -> list[Blocked]:
        """Sets aside what commands planted as an earlier daemon was killed. Call it first."""
        if self._interrupted is None:
            return []
        async with self._lock:
            if (interrupted := self._interrupted) is None:
                return []
            blocked = await asyncio.to_thread(self._sweep_late, interrupted)
            self._interrupted = None
            self._remember_writers()
            return blocked

    async def hidden_now(self) -> Sequence[str]:
        """Looks without sweeping, since a command is at work."""
        async with self._lock:
            with self._noting_failure():
                await here_or_in_thread(self._resurvey)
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
            self._remember_writers()
            yield
        finally:
            self._writers.remove(writer)
            if self._has_failed:
                self._unswept.append(writer)
            self._remember_writers()

    def note_still_running(self) -> None:
        if self._memory is not None:
            self._memory.note_still_running()

    def approve(self, path: str) -> None:
        """A file request is about to create this path."""
        if self._writers and is_within(path, self._root):
            # A new dictionary, since a sweep may be reading the old one in its thread.
            self._approved = {**self._approved, path: time.monotonic() + _APPROVAL_SECONDS}

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._has_failed = True
            raise

    async def _look(self, thorough: bool, patient: bool, ending: Writer | None) -> None:
        if thorough:
            self._settled = self._swept = None
        await here_or_in_thread(self._resurvey)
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
        self.survey = self.workspace.survey()

    def _remember_writers(self) -> None:
        if self._memory is None:
            return
        if not (writers := self._unswept + self._writers):
            self._memory.forget_unswept()
            return
        grants, since = [each.grants for each in writers], min(each.since for each in writers)
        self._memory.keep_unswept(Unswept(self._known, grants, writers[-1].keep_in, since))

    def _sweep_late(self, past: Unswept) -> list[Blocked]:
        """Their processes ended with that daemon, so whatever is younger is the user's."""
        self._resurvey()
        writers = [Writer(grants, (), past.keep_in, lambda _: None) for grants in past.grants]
        approved = [path for grants in past.grants for path in grants.protected]
        unknown = past.known.planted(self.survey, writers, approved)
        latest = past.until + _LAST_SEEN_SLACK
        planted = [path for path in unknown if past.since <= _changed_at(path) <= latest]
        blocked = [set_aside(path, self._root, past.keep_in) for path in outermost(planted)]
        self._resurvey()
        return blocked

    def _sweep(self, writers: list[Writer], ending: Writer | None, patient: bool) -> list[Blocked]:
        survey = self.survey
        approved = [path for path, until in self._approved.items() if until > time.monotonic()]
        approved += [path for writer in writers for path in writer.grants.protected]
        if not patient:  # or an editor could be caught between deleting a file and writing it
            self._known.forget_gone(survey)
        planted = list(self._known.planted(survey, writers, approved))
        if not self.workspace.is_complete:  # then a path may be new only to the index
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
