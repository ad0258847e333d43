"""Plans and questions: what an agent puts to a person in words."""

import msgspec
from msgspec import structs

from ecluse.api.calls import Plan, Question
from ecluse.api.changes import WrittenSecret
from ecluse.api.errors import InvalidError, StateError
from ecluse.api.results import Reply, Request, Topic
from ecluse.api.values import map_text
from ecluse.api.verdict import Mode, Verdict
from ecluse.audit.records import Event
from ecluse.sessions import modes
from ecluse.sessions.operations import commands
from ecluse.sessions.operations.gate import ignore
from ecluse.sessions.operations.presenting import headline
from ecluse.sessions.session import Session
from ecluse.text.masking import Masker

MAX_WORDS = 100_000  # characters
MAX_COMMANDS = 200


def mode_after_plan(session: Session) -> Mode:
    """The default mode, or `manual` if that is `plan` itself; never above the parent's."""
    mode = modes.default_mode(session.policy(), at_least=Mode.MANUAL)
    return min(mode, session.parent.mode) if session.parent else mode


async def submit(session: Session, plan: Plan, mode: Mode) -> Reply:
    """`mode` is the one that approval leads to."""
    if session.mode is not Mode.PLAN:
        raise StateError(f"a plan is submitted in the plan mode, and this is {session.mode}")
    if mode is Mode.PLAN:
        raise StateError("the parent session or the policy keeps this session in the plan mode")
    if len(plan.commands) > MAX_COMMANDS:
        raise InvalidError(f"a plan has at most {MAX_COMMANDS} commands")
    masker = _masker(plan)
    situation = structs.replace(session.situation(session.folder("")), mode=mode)

    def judge() -> tuple[Verdict, ...]:
        return tuple(commands.propose(session, c, situation, ()).verdict for c in plan.commands)

    request = Request(
        Topic.PLAN,
        plan.summary,
        targets=plan.files,
        grants=(f"The session moves to the {mode} mode, which then decides each step.",),
        plan=plan,
        next_mode=mode,
        plan_verdicts=await session.work.in_thread(judge),
    )
    return await _put(session, Event.PLAN, request, masker)


async def ask(session: Session, question: Question) -> Reply:
    request = Request(Topic.QUESTION, question.text, question=question)
    return await _put(session, Event.QUESTION, request, _masker(question))


def _masker(words: Plan | Question) -> Masker:
    fields = structs.astuple(words)
    parts = [part for each in fields for part in ([each] if isinstance(each, str) else each)]
    if not parts[0].strip():
        raise InvalidError("a plan needs a summary, and a question needs its text")
    if sum(map(len, parts)) + len(parts) > MAX_WORDS:
        raise InvalidError(f"a plan or a question has at most {MAX_WORDS} characters")
    return Masker("\n".join(parts))


async def _put(session: Session, event: Event, request: Request, masker: Masker) -> Reply:
    request = map_text(request, masker.mask)
    secrets = tuple(WrittenSecret("", secret.line, secret.kind) for secret in masker.secrets)
    request = structs.replace(
        request, summary=headline(request.summary), cwd=session.cwd, secrets=secrets
    )
    naming = {"operation": session.new_operation(), "tool": event, "command": request.summary}
    words = msgspec.json.encode(request.plan or request.question).decode()
    session.record(event, targets=request.targets, detail={event.value: words}, **naming)
    return await session.ask(request, ignore, None, **naming)
