"""Runs the command of a ticket that a client presents."""

from ecluse.agents.hooks import reports
from ecluse.agents.hooks.conversations import Conversation, Conversations
from ecluse.agents.shell import client, wording
from ecluse.agents.shell.attachment import Attachment, exit_status
from ecluse.agents.shell.tickets import Ticket, TicketState
from ecluse.api.results import ExecuteEvent, Permit, Waiting
from ecluse.api.verdict import Answer
from ecluse.sessions.operations import commands
from ecluse_classifiers.places import is_within

_NO_TICKET = (
    "Not run: this call has no valid ticket. A ticket is good once, and only the hook gives one. "
    "Send the plain command again."
)
_MOST_DOUBTS = 20


async def redeem(
    conversations: Conversations, words: list[str], here: str, attachment: Attachment
) -> None:
    found = conversations.holding(words)
    if not found or found[1].state is TicketState.ACCEPTED:
        return attachment.end(client.REFUSED, _NO_TICKET)
    conversation, ticket = found
    if not ticket.is_for(here):
        why = f"It was judged for the folder {ticket.origin}, but the agent's shell is in {here}."
        conversation.tickets.cancel(ticket, Answer.WITHDRAWN, why)
        return attachment.end(client.REFUSED, f"Not run. {why}")
    conversation.tickets.take(ticket)
    if ticket.state is TicketState.ASKED:
        reports.accept(ticket)

    async def emit(event: ExecuteEvent) -> None:
        if isinstance(event, Waiting):
            attachment.say(wording.WAITING)
        await attachment.show(conversation.session, event)

    ticket.emit, operation = emit, ticket.operation
    # If the agent was to ask and did not, the question goes to the approver after all.
    permit = await operation.clear(earlier=ticket.permit if ticket.permit.granted else None)
    call = attachment.with_streams(ticket.call)
    await commands.carry_out(operation, call, permit, emit, merged=attachment.is_merged)
    if not (finished := attachment.finished):
        return attachment.end(client.REFUSED, _refusal(conversation, ticket, permit))
    notes, folder = list(wording.notes_on(finished)), finished.outcome.cwd
    if ticket.moves_folder and folder != operation.proposal.situation.cwd:
        session = conversation.session
        roots = [session.workspace, *(each.path for each in session.options.folders)]
        if not any(is_within(folder, root) for root in roots):
            folder = ticket.origin
            notes.append(f"A `cd` out of the workspace does not last: you are in {folder}.")
        conversation.folder = ticket.origin, folder
    return attachment.end(exit_status(finished), *notes)


def _refusal(conversation: Conversation, ticket: Ticket, permit: Permit) -> str:
    reason = permit.verdict.reason
    if permit.answer is Answer.UNATTENDED and ticket.state is not TicketState.UNPROVEN:
        if len(conversation.must_ask) >= _MOST_DOUBTS:
            conversation.must_ask.clear()
        conversation.must_ask[ticket.sent] = reason
        return f"Not run. {reason} Send the same command again, and the person will be asked."
    return f"Not run. {reason} {permit.message if permit.answer else ''}".strip()
