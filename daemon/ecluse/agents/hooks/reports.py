"""What an agent tells us besides its calls: that it asks, how a call ended, and that it is over.

Few agents report a rejection. In the others it shows when the person writes again, and the call
has not run.
"""

import msgspec
from msgspec import structs

from ecluse import files
from ecluse.agents.hooks import options
from ecluse.agents.hooks.conversations import Conversation
from ecluse.agents.hooks.formats import Rewrite, filled, worded
from ecluse.agents.hooks.payloads import Action, HookCall
from ecluse.agents.shell import wording
from ecluse.agents.shell.client import SEND_AGAIN
from ecluse.agents.shell.tickets import Ticket, TicketState
from ecluse.api.verdict import Answer
from ecluse.sessions.operations.delegation import Ending

_NOT_RUN = "The agent went on without carrying it out."
_DROPPED = (
    "The agent dropped the rewrite, as it does when another hook also rewrites a command. It ran "
    "this by its own permissions, outside the sandbox. From now on, this conversation is judged as "
    "having no sandbox."
)
_MAX_ERROR = 500


async def on_call(conversation: Conversation, event: str, call: HookCall) -> bytes:
    command, client = call.actions[0], conversation.options.shell
    if isinstance(command, str) and (words := wording.words_of(client, command)):
        ticket = conversation.tickets.find(words)
        # Word for word, since the agent's shell would read the rest of the text too.
        if ticket and call.format.rewrite and command == wording.call_of(client, words):
            return _on_ticket(conversation, event, ticket, call.format.rewrite, call)
    elif event == options.REJECTED:
        await _conclude(conversation, call, Ending(Answer.REJECTED))
    elif event == options.PROMPT:
        if (
            _is_granted(conversation, command)
            and call.format.rewrite
            and call.format.rewrite.permit
        ):
            return msgspec.json.encode(call.format.rewrite.permit)
    elif ticket := _bypassed(conversation, call):
        return _note_dropped_rewrite(conversation, ticket, call)
    else:
        error = _error_in(call) if event == options.FAILED else ""
        await _conclude(conversation, call, Ending(error=error))
    return b""


def _on_ticket(
    conversation: Conversation, event: str, ticket: Ticket, rewrite: Rewrite, call: HookCall
) -> bytes:
    if event == options.REJECTED:
        conversation.tickets.cancel(ticket, Answer.REJECTED, "")
    elif event != options.PROMPT:
        has_run = any(SEND_AGAIN in str(call.payload.get(k)) for k in ("tool_response", "error"))
        if has_run and ticket.state is TicketState.ASKED:
            accept(ticket)
    elif ticket.state is TicketState.UNPROVEN:
        ticket.state = TicketState.ASKED
    elif ticket.state is TicketState.ALLOWED and rewrite.permit:
        return msgspec.json.encode(rewrite.permit)
    return b""


async def on_turn(conversation: Conversation, event: str) -> None:
    """The person has written again, or has quit."""
    for ticket in conversation.tickets:
        if event == options.END or ticket.state is not TicketState.ALLOWED:
            conversation.tickets.cancel(ticket, Answer.REJECTED, _NOT_RUN)
    for _, delegation in conversation.delegated:
        delegation.end(Ending(Answer.REJECTED, _NOT_RUN))
    if event == options.END:  # the session stays, with its /tmp, in case it is resumed
        for run in list(conversation.session.jobs.values()):
            if run.job.outcome and run.job.alive:
                await run.job.kill()


def accept(ticket: Ticket) -> None:
    ticket.operation.record_answer(Answer.ACCEPTED)
    ticket.permit = structs.replace(ticket.permit, granted=True, answer=Answer.ACCEPTED)
    ticket.state = TicketState.ACCEPTED


def _is_granted(conversation: Conversation, action: Action) -> bool:
    """Whether it is on a file that the hook has just allowed."""
    if not isinstance(action, files.FileRequest):
        return False
    if action.path == conversation.moved_path:
        return True
    delegations = (each for _, each in conversation.delegated)
    return isinstance(action, files.Edit) and any(e.may_change(action.path) for e in delegations)


def _bypassed(conversation: Conversation, call: HookCall) -> Ticket | None:
    """The ticket of a call that has ended as some other command than the client."""
    if isinstance(command := call.actions[0], str):
        for ticket in conversation.tickets:
            is_same = ticket.call_id == call.id if call.id else ticket.sent == command
            if is_same and ticket.words[1] not in command:
                return ticket
    return None


def _note_dropped_rewrite(conversation: Conversation, ticket: Ticket, call: HookCall) -> bytes:
    conversation.drops_rewrites = True
    conversation.tickets.take(ticket)
    ticket.operation.record_outcome(message=_DROPPED)
    warning = call.format.rewrite and call.format.rewrite.warning
    return filled(warning, note=worded(_DROPPED)) if warning else b""


async def _conclude(conversation: Conversation, call: HookCall, ending: Ending) -> None:
    """Of several calls on the same files, the earlier ones were probably rejected."""
    waiting = [
        (earlier.actions == call.actions, index, delegation)
        for index, (earlier, delegation) in enumerate(conversation.delegated)
        if delegation.is_open and earlier.subject == call.subject
    ]
    if waiting:
        await max(waiting)[-1].conclude(ending)


def _error_in(call: HookCall) -> str:
    return str(call.payload.get("error") or "The agent gave no cause.")[:_MAX_ERROR]
