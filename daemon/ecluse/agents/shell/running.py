"""The daemon's side of `ecluse run`: one command, for the person who typed it."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from ecluse.agents.shell import client
from ecluse.agents.shell.attachment import Attachment, exit_status
from ecluse.agents.shell.messages import Asking, Message, Previewed, QuestionClosed, Refused
from ecluse.agents.shell.request import ClientRequest
from ecluse.agents.shell.wording import WAITING
from ecluse.api.calls import AnswerRequestRequest, ExecuteRequest, OpenSessionRequest
from ecluse.api.changes import Action
from ecluse.api.errors import InvalidError, NotPermittedError, SessionError
from ecluse.api.jobs import Obstacle
from ecluse.api.results import Changes, Decided, ExecuteEvent, Finished, Permit, Waiting
from ecluse.api.skip import SkipAnswers
from ecluse.api.verdict import Answer, Decision, Folder, Mode
from ecluse.sessions import evidence
from ecluse.sessions.operations import commands
from ecluse.sessions.registry import Sessions, describe
from ecluse.sessions.service import ApproverService
from ecluse.sessions.session import Session
from ecluse.text.masking import mask
from ecluse.workspace.root import resolve_workspace

_NAME = "ecluse run"
_MAX_NAMED = 5
_IN_GIT_FOLDER = re.compile(r"((?:.*/)?\.git)/")
#: Left out, so that the next run finds a spare sandbox with its environment.
_CHANGING_VARIABLES = ("_", "OLDPWD")


class RunSettings(Struct, frozen=True):
    """The client sends each as NAME=VALUE, and a list as several."""

    word: list[str]  # one is shell text, and several are a program's arguments
    attended: bool = False  # a person is at the client's terminal
    workspace: str = ""
    cwd: str = ""
    mode: Mode | None = None
    skip_answers: str = ""  # JSON
    profile: str = ""
    limits: str = "{}"  # JSON
    grant: list[str] = []
    add_dir: list[str] = []
    read_dir: list[str] = []
    deep: bool = False


async def serve_run(sessions: Sessions, request: ClientRequest, attachment: Attachment) -> None:
    settings = _settings(request.arguments[1:])
    text = settings.word[0] if len(settings.word) == 1 else shlex.join(settings.word)
    if text.encode(errors="replace").decode() != text:
        raise InvalidError("the command is not UTF-8")
    root, cwd = (
        (settings.workspace, settings.cwd) if settings.cwd else resolve_workspace(cwd=request.here)
    )
    try:
        # Whoever types this command is the person, so it may choose the mode and give the answer.
        session = sessions.open(_opening(settings, root, request.environment), approver=True)
    except NotPermittedError as error:
        return attachment.end(client.REFUSED, str(error))
    call = ExecuteRequest(session.id, text, cwd, grants=(*settings.grant,), deep=settings.deep)
    try:
        for notice in describe(session, approver=True).notices:
            attachment.say(notice)
        follower = _RunFollower(sessions, session, settings, text, attachment)
        await follower.follow(attachment.with_streams(call))
        status, notes = client.REFUSED, []
        if finished := attachment.finished:
            status, notes = exit_status(finished), [*_notes(finished, session, text)]
    finally:
        await sessions.close(session, "Its client closed it.")
    return attachment.end(status, *notes)


class _RunFollower:
    """Shows a command's steps, and puts its questions to the person at the terminal."""

    def __init__(
        self,
        sessions: Sessions,
        session: Session,
        settings: RunSettings,
        text: str,
        attachment: Attachment,
    ) -> None:
        self._approver = ApproverService(sessions)
        self._session, self._text, self._attachment = session, text, attachment
        self._is_attended = settings.attended

    async def follow(self, call: ExecuteRequest) -> None:
        attachment = self._attachment
        attachment.on_reply = self._answer
        await commands.execute(self._session, call, self._emit, merged=attachment.is_merged)

    async def _emit(self, event: ExecuteEvent) -> None:
        say = self._attachment.say
        match event:
            case Decided(preview=preview, verdict=verdict) if preview:
                if verdict.decision is Decision.ALLOW or not self._is_attended:
                    self._send(Previewed(preview))
            case Waiting(request_id):
                self._ask(request_id)
            case Permit(granted=False):
                if event.answer in (None, Answer.UNATTENDED):
                    self._send(Refused(mask(self._text), event.verdict))
                if event.answer:
                    say(f"Not run. {event.message}")
        await self._attachment.show(self._session, event)

    def _ask(self, request_id: str) -> None:
        if not self._is_attended:
            return self._attachment.say(WAITING)
        with suppress(SessionError):  # it has just been answered
            pending = self._session.shared.approvals.find(request_id)
            self._send(Asking(pending.request))
            pending.reply.add_done_callback(lambda _: self._send(QuestionClosed()))
        return None

    async def _answer(self, data: bytes) -> None:
        evidence.approver_program.set(_NAME)
        try:
            await self._approver.answer_request(
                msgspec.json.decode(data, type=AnswerRequestRequest)
            )
        except SessionError as error:
            self._attachment.say(str(error))

    def _send(self, message: Message) -> None:
        self._attachment.send(client.EVENT, msgspec.json.encode(message))


def _settings(arguments: list[str]) -> RunSettings:
    given: dict[str, list[str]] = {}
    for name, _, value in (each.partition("=") for each in arguments):
        given.setdefault(name, []).append(value)
    lists = {name: given.pop(name, []) for name in ("word", "grant", "add_dir", "read_dir")}
    single = {name: values[-1] for name, values in given.items()}
    return msgspec.convert(lists | single, RunSettings, strict=False)


def _opening(settings: RunSettings, root: str, environment: dict[str, str]) -> OpenSessionRequest:
    added = [Folder(path, writable=True) for path in settings.add_dir]
    return OpenSessionRequest(
        root,
        settings.mode,
        msgspec.json.decode(settings.skip_answers or "null", type=SkipAnswers | None),
        settings.profile,
        client=_NAME,
        environment={k: v for k, v in environment.items() if k not in _CHANGING_VARIABLES},
        limits=msgspec.json.decode(settings.limits),
        only_if_attended=not settings.attended,
        folders=(*added, *map(Folder, settings.read_dir)),
    )


def _left_in_tmp(session: Session) -> list[str]:
    """Not the mount points of the host's own folders."""
    with suppress(OSError):
        return [name for name in os.listdir(session.scratch) if not os.path.lexists(f"/tmp/{name}")]
    return []


def _notes(finished: Finished, session: Session, text: str) -> Iterator[str]:
    for blocked in finished.outcome.blocked:
        if blocked.obstacle is not Obstacle.BAN:  # which is in the command's own stderr
            yield blocked.message
    lacking = (each.grant for each in finished.outcome.blocked if ":" in each.grant)
    # A standing grant to write would open a hook, say, to all of the project's code.
    lacking = (grant for grant in lacking if not grant.startswith("write:"))
    if finished.outcome.status and (grant := next(lacking, "")):
        yield f"To give that to this project for good: ecluse allow --grant {shlex.quote(grant)}"
    if finished.outcome.left_running:
        yield "What the command left running ends now, with its session."
    yield from _changes(finished.changes)
    for name in _left_in_tmp(session) if "/tmp/" in text else ():
        if f"/tmp/{name}" in text:  # not what tools leave behind
            yield f"Its /tmp/{name} is really {session.scratch}/{name}"


def _changes(changes: Changes) -> Iterator[str]:
    parts, listed = [], dict[str, Action]()
    for change in changes.paths:
        if inner := _IN_GIT_FOLDER.match(change.path):  # its files mean nothing to a person
            listed.setdefault(inner[1], Action.CHANGED)
        else:
            listed[change.path] = change.action
    for action in Action:
        if paths := [path for path, done in listed.items() if done is action]:
            more = f" and {len(paths) - _MAX_NAMED} more" if paths[_MAX_NAMED:] else ""
            parts.append(f"{action} {', '.join(paths[:_MAX_NAMED])}{more}")
    if changes.total > len(changes.paths):
        parts.append(f"{changes.total} paths in all")
    if parts:
        yield f"It {'; '.join(parts)}. `ecluse undo` takes that back."
    if lost := [change.path for change in changes.paths if not change.undoable]:
        yield f"No copy was kept of {', '.join(lost[:_MAX_NAMED])}."
    for secret in changes.secrets[:_MAX_NAMED]:
        place = f"{secret.path}, line {secret.line}"
        yield f"It seems to have written a secret ({secret.kind}): {place}"
    if changes.unavailable:
        yield f"Its changes cannot be listed or undone: {changes.unavailable}"
