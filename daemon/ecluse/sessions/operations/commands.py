"""Running a command for an agent."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial

from msgspec import structs

from ecluse.api.calls import ExecuteRequest
from ecluse.api.changes import Preview
from ecluse.api.errors import InvalidError
from ecluse.api.jobs import Level
from ecluse.api.results import Decided, Detached, ExecuteEvent, Permit, Started
from ecluse.api.values import map_text
from ecluse.api.verdict import Decision, Mode, Situation
from ecluse.checkpoints.preview import preview
from ecluse.grants import servers
from ecluse.grants.judging import needed_at
from ecluse.sandbox.model import Command
from ecluse.sandbox.writes.builds import may_run_on
from ecluse.sessions.operations import jobs, proposals
from ecluse.sessions.operations.connections import HeldConnections
from ecluse.sessions.operations.gate import Operation
from ecluse.sessions.operations.jobs import RecordedJob
from ecluse.sessions.operations.presenting import GivenInput
from ecluse.sessions.operations.proposals import Proposal
from ecluse.sessions.running import Running
from ecluse.sessions.session import Session
from ecluse.sessions.work import uninterrupted
from ecluse.threads import here_or_in_thread

MAX_STDIN = 16 << 20
_DETACHED_SECONDS = 5
_IN_BACKGROUND = re.compile(r"(?<![&<>|])&(?![&>])")

Emit = Callable[[ExecuteEvent], Awaitable[None]]


async def execute(
    session: Session, call: ExecuteRequest, emit: Emit, *, merged: bool = False
) -> None:
    """Cancelling it withdraws the request, or kills the command unless that is detached."""
    _validate(session, call)
    async with _deferring_allow(emit) as deferring:
        await _execute(session, call, deferring, merged)


@asynccontextmanager
async def _deferring_allow(emit: Emit) -> AsyncIterator[Emit]:
    """An allow is sent just before the next event, so that the command's start need not wait."""
    deferred: list[ExecuteEvent] = []

    async def flush() -> None:
        while deferred:
            await emit(deferred.pop(0))

    async def deferring(event: ExecuteEvent) -> None:
        deferred.append(event)
        if not (isinstance(event, Decided) and event.verdict.decision is Decision.ALLOW):
            await flush()

    try:
        yield deferring
    except Exception:
        await flush()
        raise


async def _execute(session: Session, call: ExecuteRequest, emit: Emit, merged: bool) -> None:
    given = GivenInput(call.stdin, call.interactive or call.terminal is not None)
    deep = partial(preview_of, session, call.command) if call.deep else None
    propose = partial(session.work.judge, len(call.command), partial(proposal_for, session, call))
    operation = Operation(session, propose, emit, given, deep)
    await carry_out(operation, call, await operation.clear(), emit, merged=merged)


async def carry_out(
    operation: Operation, call: ExecuteRequest, permit: Permit, emit: Emit, *, merged: bool
) -> None:
    """With `merged`, both outputs come as stdout, in the order in which they were written."""
    session = operation.session
    if not permit.granted:
        await emit(permit)
        return
    stays = False
    try:
        run = await uninterrupted(session.spawn(_start(operation, call, permit, merged)))
        if permit.answer:
            await emit(permit)
        await emit(Started(operation.id))
        if await _stream(run, call.detach_after, emit):
            finished = await asyncio.shield(run.finished)
            stays = finished.outcome.left_running
            await emit(finished)
        else:
            await emit(Detached(operation.id))
            stays = True
    finally:
        if started := session.jobs.get(operation.id):
            started.job.detach()
            if not stays:
                del session.jobs[operation.id]
                if started.job.alive:
                    session.spawn(started.job.kill())


def propose(
    session: Session, command: str, situation: Situation, grants: Sequence[str]
) -> Proposal:
    """Judges a command as Ecluse would run it."""
    grants = (*grants, *needed_at(session.shared.machine.level))
    running = running_in(session, situation.cwd)
    proposal = proposals.of_command(command, situation, session.policy(), grants, running)
    level, analysis = session.shared.machine.level, proposal.analysis
    if level is Level.LANDLOCK:
        must_leave = servers.needs_own_network(analysis, session.options.environment, situation.cwd)
    else:
        is_confined = (
            level is Level.FULL and situation.sandboxed and situation.mode is not Mode.SKIP
        )
        must_leave = is_confined and "unconfined" not in grants and running.signals_host(analysis)
    if must_leave and proposal.verdict.decision is not Decision.DENY:
        return proposals.of_command(command, situation, session.policy(), (*grants, "unconfined"))
    return proposal


def running_in(session: Session, cwd: str) -> Running:
    return Running(
        [run.job for run in list(session.jobs.values())], session.options.environment, cwd
    )


async def preview_of(session: Session, command: str, proposal: Proposal) -> Preview:
    found = await preview(session.sandbox(proposal.policy), command, proposal.situation.cwd)
    return map_text(found, proposal.masker.mask) if proposal.masker.secrets else found


def proposal_for(session: Session, call: ExecuteRequest, at_most: Mode | None = None) -> Proposal:
    situation = session.situation(session.folder(call.cwd))
    if at_most and at_most < situation.mode:
        situation = structs.replace(situation, mode=at_most)
    proposal = propose(session, call.command, situation, call.grants)
    return proposals.with_contents(proposals.with_grants(proposal, session.options.environment))


def _validate(session: Session, call: ExecuteRequest) -> None:
    """What is wrong with the call itself is found before anybody is asked."""
    if len(call.stdin) > MAX_STDIN:
        raise InvalidError(f"stdin holds at most {MAX_STDIN >> 20} MiB; WriteJob takes more")
    if call.limits:
        session.limits(session.policy()).updated(call.limits)
    if call.terminal:
        jobs.dimensions(call.terminal)
    jobs.require_seconds(call.detach_after or 0, "detach_after")


async def _start(
    operation: Operation, call: ExecuteRequest, permit: Permit, merged: bool
) -> RecordedJob:
    session, proposal = operation.session, operation.proposal
    assert proposal.grants is not None
    limits = session.limits(proposal.policy)
    beside = None
    if session.jobs and session.is_contained:
        joining = running_in(session, proposal.situation.cwd).job_to_join
        beside = await here_or_in_thread(partial(joining, proposal.analysis, proposal.grants))
    held = HeldConnections(session, operation.id, proposal)
    command = Command(
        text=f"exec 2>&1; {call.command}" if merged else call.command,
        cwd=proposal.situation.cwd,
        grants=proposal.grants,
        limits=limits.updated(call.limits).capped(limits) if call.limits else limits,
        stdin=call.stdin,
        beside=beside,
        interactive=call.interactive,
        ask=held.refusal,
        masked=proposal.masked_values,
        terminal=jobs.dimensions(call.terminal) if call.terminal else None,
        recorder=operation.checkpoint.recorder,
        watched=tuple(each.path for each in proposal.situation.folders if each.writable),
        is_server=_is_server(call, proposal),
    )
    try:
        job = await session.sandbox(proposal.policy).start(command)
    except Exception as error:
        await operation.checkpoint.changes()
        operation.record_outcome(message=f"It did not start: {error}")
        raise
    session.spawn(held.withdraw_after(job))
    return RecordedJob(job, operation, call.keep_cwd)


def _is_server(call: ExecuteRequest, proposal: Proposal) -> bool:
    """Whether it may run on beside the person. Holding its reads would slow a build."""
    is_detached = call.detach_after is not None and call.detach_after <= _DETACHED_SECONDS
    is_published = proposal.grants is not None and bool(proposal.grants.published_ports)
    is_in_background = _IN_BACKGROUND.search(call.command) is not None
    return is_detached or is_published or is_in_background or may_run_on(proposal.analysis)


async def _stream(run: RecordedJob, seconds: float | None, emit: Emit) -> bool:
    """Emits the job's output. Tells whether that ended before the time was up."""
    if seconds is None:
        async for chunk in run.job.output():
            await emit(chunk)
        return True
    loop, output = asyncio.get_running_loop(), run.job.output()
    deadline = loop.time() + seconds
    while loop.time() < deadline:
        try:
            async with asyncio.timeout_at(deadline):  # not around `emit`, which would lose a chunk
                chunk = await anext(output)
        except StopAsyncIteration:
            return True
        except TimeoutError:
            break
        await emit(chunk)
    return False
