"""What happens when a person chooses a lasting answer, in an approver or with `ecluse allow`."""

import asyncio
from functools import partial

from msgspec import structs

from ecluse.api.calls import AllowRequest, AnswerRequestRequest, OpenSessionRequest
from ecluse.api.errors import InvalidError, NotFoundError, NotPermittedError, StateError
from ecluse.api.results import Offer
from ecluse.api.verdict import Allowed, Decision, Mode, Remember
from ecluse.audit.records import Event
from ecluse.policy.loading.adding import add_to_user_policy
from ecluse.policy.loading.documents import DocumentError
from ecluse.sessions.evidence import approver_program
from ecluse.sessions.lasting import offers
from ecluse.sessions.operations import commands
from ecluse.sessions.operations.presenting import headline
from ecluse.sessions.operations.proposals import Proposal
from ecluse.sessions.registry import Sessions
from ecluse.sessions.session import Session
from ecluse.sessions.work import uninterrupted


async def answer(sessions: Sessions, call: AnswerRequestRequest) -> None:
    """The rules come first, so that the request still waits if they cannot be added."""
    approvals = sessions.shared.approvals
    request = approvals.find(call.request_id).request
    offer = next((each for each in request.offers if each.remember is call.remember), None)
    if offer is None or not call.accept:
        raise InvalidError("only an acceptance can last, and only as the request offers")
    session = sessions.get(request.session_id)
    _require(session, "lasting_answers", "answers that last")
    await uninterrupted(_add(session, offer))
    everywhere = offer.remember is Remember.PROJECT
    approvals.answer(call.request_id, True, call.message, across_sessions=everywhere)


async def allow(sessions: Sessions, call: AllowRequest) -> Allowed:
    here = sessions.unopened(OpenSessionRequest(call.workspace, environment=call.environment))
    is_of_last = not call.command and not call.grants
    last = sessions.shared.last_asked.get(here.root) if is_of_last else None
    if is_of_last and last is None:
        raise NotFoundError(f"nothing has been asked about in {here.root} since the daemon started")
    others = [each for each in sessions.by_id.values() if each.workspace == here.root]
    latest = max(others, key=lambda each: (not each.parent, each.last_used), default=None)
    session = (sessions.by_id.get(last.session_id) if last else latest) or here
    for each in (here, session):
        _require(each, "allow_command", "`ecluse allow`")
        _require(each, "lasting_answers", "answers that last")
    if call.remember is Remember.SESSION and session is here:
        raise NotFoundError(f"no session is open in {here.root} that this could last for")
    if last:
        work = partial(_offered, last.proposal, dict(last.environment))
    else:
        work = partial(_offered_for_given, session, call)
    subject, found = await asyncio.to_thread(work)
    offer = next((each for each in found if each.remember is call.remember), None)
    if offer is None:
        raise StateError(f"no narrow rule would let this through: {subject}")
    if call.rules and call.rules != offer.rules:
        raise StateError("another request has come meanwhile; nothing was added")
    if call.rules:
        await uninterrupted(_add(session, offer))
    file = session.policy().machine.user_policy if call.remember is Remember.PROJECT else ""
    return Allowed(subject, offer.rules, file, session.mode)


def _offered(proposal: Proposal, environment: dict[str, str]) -> tuple[str, tuple[Offer, ...]]:
    """A rule can be written in any mode, though it waits for `allowlist` or a higher one."""
    mode = max(proposal.situation.mode, Mode.ALLOWLIST)
    raised = structs.replace(proposal, situation=structs.replace(proposal.situation, mode=mode))
    return headline(proposal.text), offers.for_request(raised, environment)


def _offered_for_given(session: Session, call: AllowRequest) -> tuple[str, tuple[Offer, ...]]:
    policy, situation = session.policy(), session.situation(session.folder(call.cwd))
    situation = structs.replace(situation, mode=Mode.ALLOWLIST)
    names = [offers.spelt_for_project(name, situation, policy) for name in call.grants]
    if cause := offers.objection(names, situation, policy):
        raise InvalidError(cause)
    if not call.command:
        return ", ".join(names), offers.for_grants(names, situation, policy)
    proposal = commands.propose(session, call.command, situation, call.grants)
    if proposal.verdict.decision is not Decision.ASK:
        raise StateError(f"it would not be asked about. {proposal.verdict.reason}")
    if proposal.verdict.rule:
        raise StateError(f"no allow rule lifts an ask rule. {proposal.verdict.reason}")
    return _offered(proposal, session.options.environment)


def _require(session: Session, setting: str, what: str) -> None:
    if file := session.policy().file_refusing(setting):
        raise NotPermittedError(f"{file.path} forbids {what}")


async def _add(session: Session, offer: Offer) -> None:
    session.record(
        Event.POLICY,
        approver=approver_program.get(),
        message=f"A person chose to add this for the {offer.remember}:\n{offer.rules}",
    )
    if offer.remember is Remember.SESSION:
        session.rules.add(offer.rules)
        return
    try:
        await asyncio.to_thread(add_to_user_policy, offer.rules, session.policy())
    except (DocumentError, OSError) as error:
        raise StateError(f"the rule cannot be added to your policy: {error}") from None
