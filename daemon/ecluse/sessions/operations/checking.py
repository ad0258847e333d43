"""Judging what Ecluse does not carry out: checks, and what an agent will do by itself."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from msgspec import structs

from ecluse.api.calls import AuthorizeRequest, CheckRequest
from ecluse.api.errors import InvalidError
from ecluse.api.results import Checked, Permit, Step
from ecluse.api.verdict import Decision, Situation
from ecluse.files import FileError
from ecluse.sessions.operations import commands, delegation, proposals
from ecluse.sessions.operations.gate import Operation, ignore, record_decision
from ecluse.sessions.operations.proposals import Proposal
from ecluse.sessions.session import Session


async def check(session: Session, call: CheckRequest) -> Checked:
    if call.command is None and (call.deep or call.grants):
        raise InvalidError("only a command takes extra grants or a deep preview")
    situation = session.situation(session.folder(call.cwd))
    proposal = await session.work.judge(_size(call), partial(_propose, session, call, situation))
    if call.command is None or not call.deep or proposal.verdict.decision is Decision.DENY:
        await record_decision(session, proposal, check=True)
        return Checked(proposal.verdict)
    await record_decision(session, proposal, session.new_operation(), check=True, deep=True)
    return Checked(proposal.verdict, await commands.preview_of(session, call.command, proposal))


async def authorize(session: Session, call: AuthorizeRequest) -> Permit:
    operation, permit = await clear_for_client(session, call)
    await delegation.delegate([(operation, permit)], call.will_report)
    return permit


async def clear_for_client(
    session: Session,
    call: AuthorizeRequest,
    adjust: Callable[[Proposal], Proposal] | None = None,
    emit: Callable[[Step], Awaitable[None]] = ignore,
) -> tuple[Operation, Permit]:
    """`adjust` applies the client's own rules to the verdict."""

    def propose() -> Proposal:
        situation = session.situation(session.folder(call.cwd))
        mode = min(situation.mode, call.at_most or situation.mode)
        proposal = _propose(session, call, structs.replace(situation, mode=mode, sandboxed=False))
        proposal = adjust(proposal) if adjust else proposal
        if proposal.verdict.decision is Decision.ASK and not call.client_asks:
            with suppress(FileError):  # the agent's own tool will say what is wrong with its edit
                return proposals.with_contents(proposal)
        return proposal

    # With no sandbox to hide secrets, even `grep -r` has its tree searched for them.
    judge = partial(session.work.judge, _size(call), propose, may_block=True)
    operation = Operation(session, judge, emit)
    return operation, await operation.clear(protected=False, asks=not call.client_asks)


def _size(call: CheckRequest | AuthorizeRequest) -> int:
    if [call.command, call.file, call.tool].count(None) != 2:
        raise InvalidError("give exactly one of a command, a file request and a tool call")
    return len(call.tool.arguments if call.tool else call.command or "")


def _propose(
    session: Session, call: CheckRequest | AuthorizeRequest, situation: Situation
) -> Proposal:
    if call.file is not None:
        return proposals.of_file(call.file, situation, session.policy())
    if call.tool is not None:
        return proposals.of_tool(call.tool, situation, session.policy())
    if isinstance(call, CheckRequest):
        return commands.propose(session, call.command or "", situation, call.grants)
    return proposals.of_command(call.command or "", situation, session.policy())
