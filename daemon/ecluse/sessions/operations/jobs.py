"""A command that has started: its end, and what a client can do with it meanwhile."""

import asyncio
import math
import signal
import time
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from ecluse.api.calls import TerminalSize
from ecluse.api.errors import InvalidError, NotFoundError, NotPermittedError, Reason
from ecluse.api.results import Finished, JobInfo, JobState, PublishedPort
from ecluse.api.values import map_text
from ecluse.sandbox.process.job import Job
from ecluse.sessions.operations.gate import Operation
from ecluse.sessions.operations.presenting import headline
from ecluse.sessions.session import Session
from ecluse_classifiers.places import is_within

MAX_ENDED_JOBS = 32


class RecordedJob:
    """Sees a job through to its record, whether or not its caller stays."""

    def __init__(self, job: Job, operation: Operation, keep_cwd: bool) -> None:
        self.job = job
        self._operation = operation
        self._session = session = operation.session
        self._started_at = time.time()
        self._end_was_read = False
        #: For each port that was published while it ran, the host's port and the way to close it.
        self._published: dict[int, tuple[int, AsyncExitStack]] = {}
        self.finished = session.spawn(self._conclude(keep_cwd))
        ended = [key for key, run in session.jobs.items() if not run.job.alive]
        for key in ended[:-MAX_ENDED_JOBS]:
            del session.jobs[key]
        session.jobs[operation.id] = self
        session.shared.activity.note(session.id)

    def info(self) -> JobInfo:
        operation = self._operation
        ports = sorted({*self._published, *self.job.command.grants.published_ports})
        published = tuple(PublishedPort(port, self.host_port(port)) for port in ports)
        return JobInfo(operation.id, headline(operation.proposal.text), self._started_at, published)

    def host_port(self, port: int) -> int:
        """Zero unless the port is published."""
        if port in self._published:
            return self._published[port][0]
        return port if port in self.job.command.grants.published_ports else 0

    async def publish(self, port: int, publishing: AbstractAsyncContextManager[int]) -> int:
        stack = AsyncExitStack()
        host_port = await stack.enter_async_context(publishing)
        earlier = self._published.get(port)
        self._published[port] = host_port, stack
        self._session.spawn(self._close_when_gone(stack))
        self._session.shared.activity.note(self._session.id)
        if earlier:
            await earlier[1].aclose()
        return host_port

    async def withdraw(self, port: int) -> None:
        if port in self._published:
            await self._published.pop(port)[1].aclose()
            self._session.shared.activity.note(self._session.id)

    async def _close_when_gone(self, stack: AsyncExitStack) -> None:
        async with stack:
            await self.job.gone.wait()

    async def read(self, wait: float, until_end: bool = False) -> JobState:
        require_seconds(wait, "wait")
        if wait:
            await (asyncio.wait([self.finished], timeout=wait) if until_end else self._news(wait))
        if self.job.outcome:  # only its list of changes is still to come
            await asyncio.wait([self.finished])
        finished = self.finished.result() if self.finished.done() else None
        self._end_was_read = finished is not None
        return JobState(tuple(self.job.read()), self.job.alive, finished)

    async def write(self, data: bytes, close: bool) -> None:
        started_in = self._operation.proposal.situation.mode
        if data and self._session.mode < started_in:
            raise NotPermittedError(f"the job has the grants of {started_in}, a higher mode")
        if data:
            await self.job.write(data)
        if close:
            self.job.close_input()

    def resize(self, size: TerminalSize) -> None:
        self.job.resize(*dimensions(size))

    async def signal(self, number: int) -> None:
        if number not in signal.valid_signals():
            raise InvalidError(f"there is no signal {number}")
        if number == signal.SIGKILL:
            await self.job.kill()
        else:
            self.job.signal(number)

    async def _news(self, seconds: float) -> None:
        """Waits for output, or for the end of the shell and then of what the shell left."""
        end = self.job.gone.wait() if self._end_was_read else self.job.wait()
        waits = [asyncio.ensure_future(each) for each in (self.job.has_output(), end)]
        try:
            await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for each in waits:
                each.cancel()

    async def _conclude(self, keep_cwd: bool) -> Finished:
        operation, session = self._operation, self._session
        try:
            outcome = await self.job.wait()
            changes = await operation.checkpoint.changes(final=not outcome.left_running)
        finally:
            if operation.checkpoint.is_taken or self.job.alive:
                session.spawn(self._await_leftovers())
        if keep_cwd and outcome.cwd and is_within(outcome.cwd, session.workspace):
            session.cwd = outcome.cwd
        if outcome.blocked:
            outcome = map_text(outcome, operation.proposal.masker.mask)
        used = ("limit", "wall_time", "cpu_time", "peak_memory")
        operation.record_outcome(
            changes,
            exit_status=outcome.status,
            message=" ".join(blocked.message for blocked in outcome.blocked),
            detail={name: value for name in used if (value := getattr(outcome, name))},
        )
        return Finished(outcome, changes)

    async def _await_leftovers(self) -> None:
        """What the shell left running may still write, so the checkpoint stays open for it."""
        await self.job.gone.wait()
        await self._operation.checkpoint.changes()
        self._session.shared.activity.note(self._session.id)


def find(session: Session, job_id: str) -> RecordedJob:
    if job_id not in session.jobs:
        raise NotFoundError(f"the session has no job {job_id[:100]!r}", Reason.JOB_NOT_FOUND)
    return session.jobs[job_id]


def dimensions(size: TerminalSize) -> tuple[int, int]:
    if not (0 < size.rows < 1 << 16 and 0 < size.columns < 1 << 16):
        raise InvalidError("a terminal has from 1 to 65535 rows and columns")
    return size.rows, size.columns


def require_seconds(value: float, name: str) -> None:
    if not 0 <= value < math.inf:
        raise InvalidError(f"{name} must be a number of seconds, not {value}")
