"""Asks a person about a host or a port while the command that reached for it waits."""

import asyncio
from contextlib import suppress
from functools import partial

from ecluse.api.errors import SessionError
from ecluse.api.results import Request, Topic, Waiting
from ecluse.api.verdict import Answer, Decision
from ecluse.grants.extra import GrantError
from ecluse.policy.standing import is_grant
from ecluse.sandbox.process.job import Job
from ecluse.sessions.lasting import offers
from ecluse.sessions.operations import proposals
from ecluse.sessions.operations.presenting import headline
from ecluse.sessions.operations.proposals import Proposal
from ecluse.sessions.session import Session
from ecluse_classifiers.addresses import Address, is_off_limits

_MOST_QUESTIONS = 20  # for one command
_UNANSWERED = ""


class HeldConnections:
    """One command's questions. An acceptance lasts for the command, a rejection for the session."""

    def __init__(self, session: Session, operation_id: str, proposal: Proposal) -> None:
        self._session, self._operation_id, self._proposal = session, operation_id, proposal
        self._answers: dict[str, asyncio.Task[str | None]] = {}
        self._has_ended = False

    async def refusal(self, address: Address) -> str | None:
        """None if it may connect. Otherwise what a person has said, if anything."""
        grant = f"port:{address.port}" if address.is_loopback else f"host:{Address(address.host)}"
        with suppress(ValueError):  # clouds' libraries probe for these, and no grant opens them
            if not address.is_loopback and is_off_limits(address.host):
                return _UNANSWERED
        if grant not in self._answers:
            if self._has_ended or len(self._answers) >= _MOST_QUESTIONS:
                return _UNANSWERED
            self._answers[grant] = self._session.spawn(self._settle(grant, address))
        answer = self._answers[grant]
        await asyncio.wait([answer])  # one connection may give up while others still wait
        refusal = _UNANSWERED if answer.cancelled() else answer.result()
        if refusal == _UNANSWERED and not self._session.is_attended():
            self._answers.pop(grant, None)  # an approver may yet come
        return refusal

    async def withdraw_after(self, job: Job) -> None:
        await job.gone.wait()
        self._has_ended = True
        for answer in self._answers.values():
            answer.cancel()

    async def _settle(self, grant: str, address: Address) -> str | None:
        session = self._session
        try:
            asked = await session.work.in_thread(partial(self._judge, grant))
            if asked.verdict.decision is Decision.DENY:
                return asked.verdict.reason
            if asked.verdict.decision is Decision.ALLOW and is_grant(asked.verdict.rule):
                return None  # it has become a standing grant since the command started
            if grant in session.rejected or not session.is_attended():
                return session.rejected.get(grant, _UNANSWERED)
            request = await session.work.in_thread(partial(self._request, grant, address, asked))
            reply = await session.ask(
                request,
                _ignore,
                tool=Topic.CONNECTION,
                command=request.summary,
                detail={"for_operation": self._operation_id},
            )
        except (SessionError, GrantError):
            return _UNANSWERED
        if reply.answer is Answer.REJECTED:
            session.rejected[grant] = f"A person rejected it. {reply.message}".strip()
        return None if reply.answer is Answer.ACCEPTED else session.rejected.get(grant, _UNANSWERED)

    def _judge(self, grant: str) -> Proposal:
        situation = self._session.situation(self._proposal.situation.cwd)
        return proposals.of_command("", situation, self._session.policy(), [grant])

    def _request(self, grant: str, address: Address, asked: Proposal) -> Request:
        running, mask = self._proposal, self._proposal.masker.mask
        where = f"this machine's port {address.port}" if address.is_loopback else address.host
        has = running.grants.sentences() if running.grants else []
        return Request(
            topic=Topic.CONNECTION,
            summary=mask(f"Connect to {where}, for {headline(running.text)}"),
            cwd=running.situation.cwd,
            command=running.text,
            grants=tuple(map(mask, [f"It may reach {where}, until this command ends.", *has])),
            offers=offers.for_grants([grant], asked.situation, asked.policy),
        )


async def _ignore(_step: Waiting) -> None:
    """The agent's call is streaming output by now."""
