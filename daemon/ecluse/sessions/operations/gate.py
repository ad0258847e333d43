"""The way that every operation goes: decide, record, ask, take a checkpoint, and look again."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from msgspec import structs

from ecluse.api.changes import Preview
from ecluse.api.errors import StateError
from ecluse.api.results import Changes, Decided, Permit, Reply, Step
from ecluse.api.verdict import Answer, Decision, Mode
from ecluse.audit.records import AuditError, Event
from ecluse.sessions.bans import trial_fields
from ecluse.sessions.lasting import offers
from ecluse.sessions.lasting.memory import Asked
from ecluse.sessions.operations import progressive
from ecluse.sessions.operations.checkpointing import OperationCheckpoint
from ecluse.sessions.operations.presenting import GivenInput, headline, present, targets
from ecluse.sessions.operations.proposals import Proposal, as_question
from ecluse.sessions.session import Session
from ecluse.sessions.work import by_size

_MAX_ROUNDS = 10
_NO_INPUT = GivenInput()

log = logging.getLogger(__name__)


async def ignore(_step: Step) -> None:
    """The `emit` of a call that has nobody to tell of its steps."""


class Operation:
    """One command, file request or tool call. `proposal` is what was last decided on."""

    proposal: Proposal

    def __init__(
        self,
        session: Session,
        propose: Callable[[], Awaitable[Proposal]],
        emit: Callable[[Step], Awaitable[None]] = ignore,
        given: GivenInput = _NO_INPUT,
        preview: Callable[[Proposal], Awaitable[Preview]] | None = None,
    ) -> None:
        self.id = session.new_operation()
        self.session = session
        self.checkpoint = OperationCheckpoint(session, self.id)
        self._propose = propose
        self._emit = emit
        self._given = given
        self._preview = preview

    async def clear(
        self, *, protected: bool = True, asks: bool = True, earlier: Permit | None = None
    ) -> Permit:
        """Whether it may go ahead. If so and `protected`, the caller must end `checkpoint`.

        An `earlier` permit for `proposal` stands if nothing has changed since it was given.
        """
        self.proposal, irreversible = self.proposal if earlier else await self._propose(), ""
        for _ in range(_MAX_ROUNDS):
            proposal = as_question(self.proposal, irreversible) if irreversible else self.proposal
            permit = earlier or await self._settle(proposal, asks, may_cover=not irreversible)
            is_earlier, earlier = earlier is not None, None
            if not permit.granted:
                return permit
            stands = False
            try:
                is_vouched = is_vouched_for(permit, proposal)
                slow = protected and await self.checkpoint.take(proposal, is_vouched)
                irreversible = "" if is_vouched else self.checkpoint.why_irreversible()
                waited = slow or permit.answer is Answer.ACCEPTED or self._preview is not None
                if await self._has_changed(waited or is_earlier):
                    irreversible = ""
                elif not irreversible:
                    stands = True
                    if proposal.grants and (proposal.trials or proposal.doubts_ban):
                        self.session.running[self.id] = proposal
                    return permit
            finally:
                if not stands:
                    await self.checkpoint.changes()
        raise StateError("what the request touches keeps changing; nothing was done")

    def record_answer(self, answer: Answer, message: str = "") -> None:
        """The answer to a question that the client put to its user itself."""
        approver = self.session.options.client
        self.session.record(
            Event.ANSWER, answer=answer, message=message, approver=approver, **self._naming()
        )

    def record_outcome(self, changes: Changes | None = None, **fields: Any) -> None:
        """It has happened, so a trail that fails now must not cost the caller its result."""
        self.session.running.pop(self.id, None)
        if changes:
            fields["targets"] = tuple(change.path for change in changes.paths[:200])
            fields["detail"] = fields.get("detail", {}) | {"changes": changes.total}
        try:
            self.session.record(Event.OUTCOME, **self._naming(), **fields)
        except AuditError as error:
            log.error("%s", error)

    async def _settle(self, proposal: Proposal, asks: bool, may_cover: bool) -> Permit:
        verdict = proposal.verdict
        await record_decision(self.session, proposal, self.id)
        is_denied = verdict.decision is Decision.DENY
        preview = await self._preview(proposal) if self._preview and not is_denied else None
        await self._emit(Decided(self.id, verdict, preview))
        if verdict.decision is Decision.ALLOW:
            return Permit(self.id, True, verdict)
        if not is_denied:
            asked = Asked(self.session.id, proposal, self.session.options.environment)
            self.session.shared.last_asked.note(self.session.root, asked)
        if is_denied or not asks:
            return Permit(self.id, False, verdict, message=verdict.reason)
        reply = await self._ask(proposal, preview, may_cover)
        granted = reply.answer in (Answer.ACCEPTED, Answer.COVERED)
        message = reply.message or ("" if granted else "The request was rejected.")
        return Permit(self.id, granted, verdict, reply.answer, message)

    async def _ask(self, proposal: Proposal, preview: Preview | None, may_cover: bool) -> Reply:
        session = self.session
        request = await session.work.in_thread(partial(present, proposal, self._given))
        if may_cover and progressive.covers(session, proposal, request):
            session.record(Event.ANSWER, answer=Answer.COVERED, **self._naming())
            return Reply("", Answer.COVERED)
        offer = progressive.offer(session, proposal)
        offered = partial(offers.for_request, proposal, session.options.environment)
        request = structs.replace(
            request,
            grants=request.grants + offer,
            preview=preview,
            offers=await session.work.in_thread(offered) if may_cover else (),
        )
        reply = await session.ask(request, self._emit, proposal, **self._naming())
        if offer and reply.answer is Answer.ACCEPTED:
            session.accepted.add(proposal.topic)
        return reply

    async def _has_changed(self, waited: bool) -> bool:
        """Judges anew if time has passed, or if the mode or the policy is another by now."""
        session, before = self.session, self.proposal
        if waited or session.mode < before.situation.mode or session.policy() is not before.policy:
            self.proposal = await self._propose()
        session.require_open()
        return self.proposal is not before and self.proposal.binding != before.binding

    def _naming(self) -> dict[str, str]:
        proposal = self.proposal
        return {"operation": self.id, "tool": proposal.tool, "command": headline(proposal.text)}


def is_vouched_for(permit: Permit, proposal: Proposal) -> bool:
    """Whether a person has taken on what cannot be undone, for this request or for them all."""
    return permit.answer is Answer.ACCEPTED or proposal.situation.mode is Mode.SKIP


async def record_decision(
    session: Session, proposal: Proposal, operation_id: str = "", **detail: bool
) -> None:
    verdict = proposal.verdict
    record = partial(
        session.record,
        Event.DECISION,
        proposal.policy,
        operation=operation_id,
        cwd=proposal.situation.cwd,
        mode=proposal.situation.mode,
        tool=proposal.tool,
        command=proposal.text,
        verdict=verdict.decision,
        tier=verdict.tier or "",
        rule=verdict.rule,
        flags=tuple(verdict.flags),
        targets=tuple(map(proposal.masker.mask, targets(proposal)))
        if proposal.masker.secrets
        else targets(proposal),
        message=verdict.reason,
        detail=detail,
    )
    await by_size(len(proposal.text), record)
    for trial in proposal.trials:
        fields = record.keywords | trial_fields(trial)
        fields["detail"] = detail | {"actual": verdict.decision}
        noted = partial(session.record, Event.TRIAL, proposal.policy, **fields)
        await by_size(len(proposal.text), noted)
