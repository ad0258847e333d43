"""Letting programs on this machine reach a server that is already running in a session."""

import asyncio
from functools import partial

from ecluse.api.calls import PublishPortRequest
from ecluse.api.errors import InvalidError, NotFoundError, Reason
from ecluse.api.results import Published
from ecluse.api.verdict import Answer
from ecluse.audit.records import Event
from ecluse.sandbox.mounts.planner import uses_host_network
from ecluse.sessions.operations import commands, jobs
from ecluse.sessions.operations.gate import Operation
from ecluse.sessions.operations.jobs import RecordedJob
from ecluse.sessions.operations.proposals import Proposal
from ecluse.sessions.session import Session


async def publish(session: Session, call: PublishPortRequest, by_person: bool) -> Published:
    if max(call.port, call.host_port) >= 1 << 16:
        raise InvalidError("a port is a number from 1 to 65535")
    runs = [jobs.find(session, call.job_id)] if call.job_id else list(session.jobs.values())
    if call.withdraw:
        for run in runs:
            await run.withdraw(call.port)
        return Published(call.port)
    run, port = await asyncio.to_thread(_listening, session, runs, call.port)
    sandbox = session.sandbox(session.policy())
    if uses_host_network(run.job.command.grants, session.shared.machine.level, sandbox.bans):
        return Published(port, port)
    if (known := run.host_port(port)) and call.host_port in (0, known):
        return Published(port, known)
    permit = None
    if by_person:
        text = _worded(run, port, call.host_port)
        session.record(Event.ANSWER, answer=Answer.ACCEPTED, tool="publish", command=text)
    else:
        judge = partial(
            session.work.judge, 0, partial(_propose, session, run, port, call.host_port)
        )
        permit = await Operation(session, judge).clear(protected=False)
        if not permit.granted:
            return Published(port, 0, permit)
    return Published(
        port, await run.publish(port, sandbox.publishing(port, call.host_port)), permit
    )


def _listening(session: Session, runs: list[RecordedJob], wanted: int) -> tuple[RecordedJob, int]:
    running = commands.running_in(session, session.cwd)
    for run in reversed(runs):
        for port in sorted(running.ports_of(run.job)):
            if wanted in (0, port):
                return run, port
    where = f"port {wanted}" if wanted else "any port"
    raise NotFoundError(f"no such job of the session listens on {where}", Reason.JOB_NOT_FOUND)


def _worded(run: RecordedJob, port: int, host_port: int) -> str:
    return f"# Publish port {port} as {host_port or port}, for: {run.info().summary}"


def _propose(session: Session, run: RecordedJob, port: int, host_port: int) -> Proposal:
    """It is judged as the grants that the job could have asked for, on both ports."""
    grants = [f"publish:{each}" for each in dict.fromkeys([port, host_port or port])]
    situation = session.situation(session.workspace)
    return commands.propose(session, _worded(run, port, host_port), situation, grants)
