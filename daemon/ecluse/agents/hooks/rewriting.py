"""Answers that change a call: a command becomes a ticket, and /tmp the conversation's own."""

import os
import posixpath
from functools import partial

from msgspec import structs

from ecluse import files
from ecluse.agents.hooks.deciding import CallContext, command_from_within, refuse_command, ruling_of
from ecluse.agents.hooks.formats import Rewrite, filled, protocols, worded
from ecluse.agents.hooks.payloads import HookCall
from ecluse.agents.shell import wording
from ecluse.agents.shell.tickets import Ticket, TicketState
from ecluse.api.calls import ExecuteRequest
from ecluse.api.results import Step
from ecluse.api.verdict import Answer, Decision, Mode, Verdict
from ecluse.files.locating import shown
from ecluse.grants.extra import GrantError
from ecluse.grants.model import PathGrant, Reach
from ecluse.sessions.operations import commands, proposals
from ecluse.sessions.operations.gate import Operation
from ecluse.sessions.operations.proposals import Proposal
from ecluse_classifiers.analysis import Flag
from ecluse_classifiers.places import is_within

_MOST_FINDINGS = 5
_NOT_THE_CLIENT = (
    "Only the hook calls Ecluse's client, and a ticket is good once. Send the plain command."
)


def rewrite_for(context: CallContext) -> Rewrite | None:
    """Another agent may load this one's hooks, and is not known to honour a rewrite."""
    conversation, call = context.conversation, context.call
    is_on = conversation.options.shell and not conversation.drops_rewrites
    return call.format.rewrite if is_on and call.format_name == conversation.name[0] else None


def unwrapped(call: HookCall, client: str) -> HookCall:
    """A model that sees our calls in its history imitates them. It means the command in there."""
    rewrite, command = call.format.rewrite, call.actions[0]
    if client and rewrite and rewrite.echoes and isinstance(command, str):
        words = wording.words_of(client, command)
        if words[2:] and wording.call_of(client, words) == command.strip():
            arguments = call.arguments | {"command": words[2]}
            return structs.replace(call, arguments=arguments, actions=(words[2],))
    return call


def refuse_client(context: CallContext) -> bytes | None:
    """The answer to a command that names the client or a ticket. Such a ticket is void."""
    conversation, command = context.conversation, context.call.actions[0]
    client = conversation.options.shell
    if not client or not isinstance(command, str):
        return None
    named = [ticket for ticket in conversation.tickets if ticket.words[1] in command]
    for ticket in named:
        conversation.tickets.cancel(ticket, Answer.WITHDRAWN, "The model named its ticket.")
    if not named and not wording.calls(client, command):
        return None
    return context.call.format.encode(*refuse_command(context, command, _NOT_THE_CLIENT))


async def to_ticket(context: CallContext, rewrite: Rewrite, command: str) -> bytes:
    conversation, call = context.conversation, context.call
    in_full = wording.in_full(command)
    readable = in_full if rewrite.echoes else wording.unnested(in_full)
    mode = call.payload.get("permission_mode")
    may_ask = bool(rewrite.ask and in_full) and context.agent_may_ask
    may_ask &= not rewrite.asks_in or mode in rewrite.asks_in
    try:
        ticket = _accepted(context, command) or await _judged(context, rewrite, command, may_ask)
    except GrantError as error:
        return call.format.encode(*refuse_command(context, command, f"{error}."))
    decision, _ = ruling = ruling_of(ticket.permit)
    if decision is Decision.DENY:
        return call.format.encode(*ruling)
    if decision is Decision.ALLOW:
        outline = readable if in_full and not rewrite.brief else wording.in_brief(command)
        conversation.tickets.issue(ticket, wording.RUN, outline)
        template, reason = rewrite.run, ""
    else:
        ticket.state = TicketState.UNPROVEN if rewrite.announces else TicketState.ASKED
        template, reason = rewrite.ask, worded(*_explanation(ticket.operation.proposal, context))
        in_call = "" if rewrite.shows_reason else wording.unnested(reason.replace("\n", " "))
        conversation.tickets.issue(ticket, wording.ASK, readable, in_call)
    ticket.call_id = call.id
    replaced = wording.call_of(conversation.options.shell, ticket.words)
    arguments = call.arguments | {"command": replaced}
    return filled(template, input=arguments, reason=reason, shown=in_full)


async def to_scratch(context: CallContext, rewrite: Rewrite) -> bytes | None:
    """The agent's file tools must find the /tmp that its commands have. None for other paths."""
    session, call, request = context.session, context.call, context.call.actions[0]
    fields = [name for name in protocols().fields["path"] if name in call.arguments]
    if not (call.tool in rewrite.file_tools and len(call.actions) == len(fields) == 1):
        return None
    if not isinstance(request, files.Read | files.Write | files.Patch):
        return None
    policy, situation = session.policy(), session.situation(session.workspace)
    path = posixpath.normpath(request.path)
    if session.scratch and is_within(path, session.scratch):  # as the model was told to name it
        path = "/tmp" + path.removeprefix(session.scratch)
    if session.mode is Mode.SKIP or not policy.context(situation).is_scratch(path):
        return None  # in `skip`, commands see the host's /tmp
    situation = structs.replace(situation, mode=min(session.mode, context.at_most or session.mode))
    scratch = session.sandbox(policy).scratch

    def propose() -> Proposal:
        moved = proposals.of_file(structs.replace(request, path=path), situation, policy, scratch)
        assert moved.file
        if not is_within(os.path.realpath(moved.file.path), scratch):
            reason = f"{path} is a link that leads out of this conversation's /tmp."
            verdict = structs.replace(moved.verdict, decision=Decision.DENY, reason=reason)
            return structs.replace(moved, verdict=verdict)
        return context.rules.adjust(moved)

    judge = partial(session.work.judge, 0, propose, may_block=True)
    operation = Operation(session, judge, context.emit)
    permit = await operation.clear(protected=False)
    if not permit.granted or not operation.proposal.file:
        return call.format.encode(*ruling_of(permit))
    context.conversation.moved_path = real = operation.proposal.file.path
    note = f"{path} is really {real}. To edit it, name that path."
    return filled(rewrite.moved or rewrite.run, input=call.arguments | {fields[0]: real}, note=note)


def _accepted(context: CallContext, command: str) -> Ticket | None:
    """The ticket of this very command, if the person has accepted it and it has not run yet."""
    tickets = context.conversation.tickets
    for ticket in tickets:
        is_same = (ticket.sent, ticket.origin) == (command, context.call.cwd)
        if is_same and ticket.state is TicketState.ACCEPTED and not context.call.is_planning:
            tickets.take(ticket)
            ticket.state = TicketState.ALLOWED
            return ticket
    return None


async def _judged(context: CallContext, rewrite: Rewrite, command: str, may_ask: bool) -> Ticket:
    conversation, session, call = context.conversation, context.session, context.call
    # As in the agent's own shell, neither a sub-agent nor a background job moves its folder.
    is_main = rewrite.keeps_folder and not call.payload.get("agent_id")
    moves = (
        is_main and call.tool == rewrite.tools[0] and not call.arguments.get("run_in_background")
    )
    cwd = conversation.folder_for(call.cwd) if is_main else call.cwd
    text, cwd = command_from_within(session.workspace, command, cwd)
    request = ExecuteRequest(session.id, text, cwd, grants=wording.grants_in(command))
    doubt = conversation.must_ask.pop(command, "")

    def propose() -> Proposal:
        proposal = context.rules.adjust(commands.proposal_for(session, request, context.at_most))
        is_allowed = proposal.verdict.decision is Decision.ALLOW
        return proposals.as_question(proposal, doubt) if doubt and is_allowed else proposal

    async def emit(step: Step) -> None:
        if not issued:
            await context.emit(step)
        elif issued[0].emit:
            await issued[0].emit(step)

    issued: list[Ticket] = []
    operation = Operation(session, partial(session.work.judge, len(text), propose), emit)
    permit = await operation.clear(protected=False, asks=not may_ask)
    issued.append(Ticket(operation, permit, request, command, call.cwd, moves))
    return issued[0]


def _further(verdict: Verdict) -> list[str]:
    """The reason names one finding, but accepting covers all. The grants tell of the network."""
    told = (Flag.RUNS_CODE, Flag.NETWORK)
    messages = (each.message for each in verdict.findings if each.flag not in told)
    others = [text for text in dict.fromkeys(messages) if text.rstrip(".") not in verdict.reason]
    left_out = len(others) - _MOST_FINDINGS
    return others[:_MOST_FINDINGS] + [f"And {left_out} more findings."] * (left_out > 0)


def _explanation(proposal: Proposal, context: CallContext) -> list[str]:
    situation, grants = proposal.situation, proposal.grants
    assert grants
    lines = [proposal.verdict.reason, *map(proposal.masker.mask, _further(proposal.verdict))]
    if situation.cwd != situation.workspace:
        lines.append(f"It runs in {shown(situation.cwd, situation.workspace)}.")
    usual = {PathGrant(each.path, Reach.READ) for each in situation.folders}  # such as skills
    grants = structs.replace(grants, paths=tuple(p for p in grants.paths if p not in usual))
    lines += map(proposal.masker.mask, grants.sentences())
    is_ruled = proposal.verdict.rule or context.rules.restricting(proposal)
    if proposal.policy.allow_command and proposal.verdict.findings and not is_ruled:
        lines.append("To stop being asked, run `ecluse allow` in another terminal.")
    return lines
