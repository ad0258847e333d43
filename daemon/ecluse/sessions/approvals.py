"""The queue of requests, and the whole of a request's life.

A request waits until the first of these happens, and then leaves the queue for good:

    an approver accepts it                               ACCEPTED
    an approver rejects it                               REJECTED
    its time runs out                                    EXPIRED
    its caller or its session goes away                  WITHDRAWN
    no approver watches it, and it is not to wait        UNATTENDED

The reply goes only to the calls that wait. No token is handed out and nothing is stored, so an
acceptance cannot be replayed, passed to another agent, or outlive the daemon. An answer that is to
last becomes a rule instead: see `lasting`.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct, structs

from ecluse.api.errors import ExhaustedError, NotFoundError, Reason
from ecluse.api.results import Reply, Request
from ecluse.api.verdict import Answer, Mode
from ecluse.sessions.evidence import approver_program
from ecluse.sessions.operations.proposals import Proposal
from ecluse.sessions.scope import SessionScope

MAX_REQUESTS = 1000
MAX_REQUESTS_PER_AGENT = 50  # with its sub-agents

_ALL = SessionScope()
_WORDS = {
    Answer.EXPIRED: "Nobody answered in time.",
    Answer.WITHDRAWN: "The request was withdrawn.",
    Answer.UNATTENDED: "It needs an answer, and no approver is attached. Run `ecluse approve`.",
}


class Asker(Struct, frozen=True):
    lineage: tuple[str, ...]  # session ids, from the top agent's down to the one that asks
    workspace: str
    timeout: float
    only_if_attended: bool


class Pending(Struct, frozen=True):
    request: Request
    asker: Asker
    #: Await it through `asyncio.shield`: a caller that leaves must not cancel it for the watchers.
    reply: asyncio.Future[Reply]
    proposal: Proposal | None = None  # a plan or a question has none

    def is_same_as(self, other: "Pending") -> bool:
        """Whether both show the same, and an acceptance of either would be good for the same."""
        mine, theirs = self.proposal, other.proposal
        if mine is None or theirs is None or self.request.mode <= Mode.MANUAL:
            return False
        apart = {"id": "", "session_id": "", "chain": (), "expires_at": 0}
        shown = [structs.replace(each.request, **apart) for each in (self, other)]
        return (shown[0], mine.command, mine.binding) == (shown[1], theirs.command, theirs.binding)


class Approvals:
    def __init__(self) -> None:
        self._pending: dict[str, Pending] = {}
        self._watchers: dict[asyncio.Event, SessionScope] = {}
        self._taking_over: set[asyncio.Event] = set()

    @property
    def approvers(self) -> int:
        return len(self._watchers)

    def is_attended(self, asker: Asker) -> bool:
        return any(each.covers(asker.lineage, asker.workspace) for each in self._watchers.values())

    def is_taken_over(self, asker: Asker) -> bool:
        scopes = (
            scope for changed, scope in self._watchers.items() if changed in self._taking_over
        )
        return any(scope.covers(asker.lineage, asker.workspace) for scope in scopes)

    def waiting(self, scope: SessionScope = _ALL) -> dict[str, Pending]:
        """Oldest first."""
        return {
            key: pending
            for key, pending in self._pending.items()
            if scope.covers(pending.asker.lineage, pending.asker.workspace)
        }

    def find(self, request_id: str) -> Pending:
        if request_id not in self._pending:
            message = "no such request waits: it was answered, withdrawn or expired"
            raise NotFoundError(message, Reason.REQUEST_NOT_FOUND)
        return self._pending[request_id]

    @contextmanager
    def asking(
        self, request: Request, asker: Asker, proposal: Proposal | None = None
    ) -> Iterator[Pending]:
        """Keeps the request in the queue for at most as long as the block lasts."""
        if len(self._pending) >= MAX_REQUESTS:
            raise ExhaustedError(f"{MAX_REQUESTS} requests already wait for an answer")
        if len(self.waiting(SessionScope(asker.lineage[0]))) >= MAX_REQUESTS_PER_AGENT:
            raise ExhaustedError(f"{MAX_REQUESTS_PER_AGENT} of this agent's requests already wait")
        loop, key = asyncio.get_running_loop(), secrets.token_hex(8)
        request = structs.replace(request, id=key, expires_at=time.time() + asker.timeout)
        pending = self._pending[key] = Pending(request, asker, loop.create_future(), proposal)
        expiry = loop.call_later(asker.timeout, self._settle, key, Answer.EXPIRED)
        self._wake_watchers()
        self._settle_if_unattended(pending)
        try:
            yield pending
        finally:
            expiry.cancel()
            self._settle(key, Answer.WITHDRAWN)

    def answer(
        self, request_id: str, accept: bool, message: str, *, across_sessions: bool = False
    ) -> None:
        """Also settles the identical requests of the same agent and its sub-agents."""
        answered = self.find(request_id)
        scope = _ALL if across_sessions else SessionScope(answered.asker.lineage[0])
        for key, pending in self.waiting(scope).items():
            if pending is answered or answered.is_same_as(pending):
                self._settle(key, Answer.ACCEPTED if accept else Answer.REJECTED, message)

    def withdraw(self, session_id: str) -> None:
        """The session has ended, and with it its requests and the watches that name it."""
        for key in self.waiting(SessionScope(session_id)):
            self._settle(key, Answer.WITHDRAWN)
        for changed, scope in list(self._watchers.items()):
            if scope.session_id == session_id:
                del self._watchers[changed]
                changed.set()

    async def watch(
        self,
        scope: SessionScope,
        emit: Callable[[Request | Reply], Awaitable[None]],
        take_over: bool = False,
    ) -> None:
        """Emits each request as it comes and its reply as it goes, until the scope's session ends.

        A slow watcher is told how the queue differs from what it knows, so nothing piles up.
        """
        changed, known = asyncio.Event(), dict[str, Pending]()
        self._watchers[changed] = scope
        if take_over:
            self._taking_over.add(changed)
        try:
            while True:
                changed.clear()
                now, is_last = self.waiting(scope), changed not in self._watchers
                for key in known.keys() - now.keys():
                    await emit(known[key].reply.result())
                for key, pending in now.items():
                    if key not in known:
                        await emit(pending.request)
                if is_last:
                    return
                known = now
                await changed.wait()
        finally:
            self._watchers.pop(changed, None)
            self._taking_over.discard(changed)
            for pending in self.waiting().values():
                self._settle_if_unattended(pending)

    def _settle(self, key: str, answer: Answer, message: str = "") -> None:
        if pending := self._pending.pop(key, None):
            program = "" if answer in _WORDS else approver_program.get()
            pending.reply.set_result(Reply(key, answer, _WORDS.get(answer, message), program))
            self._wake_watchers()

    def _settle_if_unattended(self, pending: Pending) -> None:
        if pending.asker.only_if_attended and not self.is_attended(pending.asker):
            self._settle(pending.request.id, Answer.UNATTENDED)

    def _wake_watchers(self) -> None:
        for changed in self._watchers:
            changed.set()
