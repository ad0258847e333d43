"""A ticket stands for one judged command, from the hook's answer until the client presents it.

    ALLOWED    by the verdict, or by an answer in `ecluse approve`
    ASKED      the agent was told to ask, and starts the client only if the person accepts
    UNPROVEN   the same, in an agent that may not ask: it becomes ASKED when the agent says it does
    ACCEPTED   the person accepted, but the agent's sandbox kept the client from the daemon;
               the same command gets a new ticket

Whatever its state, a ticket is good once, in this daemon, and for an hour.
"""

import asyncio
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto

from msgspec import Struct

from ecluse.api.calls import ExecuteRequest
from ecluse.api.results import Permit
from ecluse.api.verdict import Answer
from ecluse.audit.records import AuditError
from ecluse.sessions.operations.commands import Emit
from ecluse.sessions.operations.gate import Operation

LIFETIME = 3600  # seconds
MAX_TICKETS = 200  # in one conversation


class TicketState(Enum):
    ALLOWED = auto()
    ASKED = auto()
    UNPROVEN = auto()
    ACCEPTED = auto()


class Ticket(Struct):
    operation: Operation
    permit: Permit
    call: ExecuteRequest
    sent: str  # the command as the model sent it
    origin: str  # the agent's own folder at the time
    moves_folder: bool  # whether a `cd` in it lasts
    state: TicketState = TicketState.ALLOWED
    call_id: str = ""  # the agent's own name for the call, if it has one
    words: tuple[str, ...] = ()  # the client's arguments
    emit: Emit | None = None  # where the operation's steps go, once a client has come

    def is_for(self, real_folder: str) -> bool:
        return os.path.realpath(self.origin) == real_folder

    @property
    def is_unanswered(self) -> bool:
        return self.state in (TicketState.ASKED, TicketState.UNPROVEN)


class Tickets:
    """Those of one conversation."""

    def __init__(self) -> None:
        self._by_id: dict[str, tuple[Ticket, asyncio.TimerHandle]] = {}

    def __iter__(self) -> Iterator[Ticket]:
        return iter([ticket for ticket, _ in self._by_id.values()])

    def issue(self, ticket: Ticket, verb: str, *shown: str) -> None:
        if len(self._by_id) >= MAX_TICKETS:
            self.cancel(next(iter(self)), Answer.EXPIRED, "Newer commands took its place.")
        ticket.words = (verb, secrets.token_hex(8), *filter(None, shown))
        expiry = asyncio.get_running_loop().call_later(
            LIFETIME, self.cancel, ticket, Answer.EXPIRED, "The agent did not run it in time."
        )
        self._by_id[ticket.words[1]] = ticket, expiry

    def find(self, words: list[str]) -> Ticket | None:
        """The ticket for which the client was to be called with exactly these arguments."""
        found = self._by_id.get(words[1]) if words[1:] else None
        return found[0] if found and found[0].words == tuple(words) else None

    def take(self, ticket: Ticket) -> None:
        self._by_id.pop(ticket.words[1])[1].cancel()

    def cancel(self, ticket: Ticket, answer: Answer, why: str) -> None:
        """`answer` is recorded if the ticket was waiting for one."""
        self.take(ticket)
        if ticket.is_unanswered:
            with suppress(AuditError):  # nothing is about to happen
                ticket.operation.record_answer(answer, why)
        else:
            ticket.operation.record_outcome(message=f"It did not start. {why}")
