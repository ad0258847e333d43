"""Follows one command's events: shows them, answers for the person, and finds the exit status."""

import asyncio
import os
import re
import select
import shlex
import signal
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing, suppress
from typing import Any

import click

from ecluse.api.changes import Action, Preview, Progress
from ecluse.api.jobs import Chunk, Obstacle, Stream
from ecluse.api.results import (
    Changes,
    Decided,
    ExecuteEvent,
    Finished,
    Permit,
    SessionInfo,
    Started,
    Waiting,
)
from ecluse.cli.explain import explain
from ecluse.cli.runner import terminal
from ecluse.client import Answer, AsyncClient, ClientError, Decision
from ecluse.text.masking import mask
from ecluse.text.terminal import one_line

TIMED_OUT, FAILED, REFUSED = 124, 125, 126

_DESCRIPTORS = {Stream.STDOUT: 1, Stream.STDERR: 2}
_MAX_NAMED = 5
_IN_GIT_FOLDER = re.compile(r"((?:.*/)?\.git)/")


def say(message: str) -> None:
    click.echo(f"ecluse: {one_line(message)}", err=True)


class Follower:
    def __init__(
        self, client: AsyncClient, session: SessionInfo, command: str, terminal: str | None
    ) -> None:
        self._client = client
        self._session = session
        self._command = command
        self._terminal = terminal
        self._tasks: list[asyncio.Task[None]] = []
        self._has_told_progress = False
        self._interrupt = signal.SIGINT

    async def follow(self, events: AsyncGenerator[ExecuteEvent, None]) -> int:
        status = FAILED
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Chunk):
                    _write(event)
                elif isinstance(event, Finished):
                    status = await self._report(event)
                else:
                    self._cancel_tasks()  # a question that another approver has answered
                    self._step(event)
                    status = REFUSED if isinstance(event, Permit) and not event.granted else status
        return status

    async def close(self) -> None:
        self._cancel_tasks()
        with suppress(ClientError):
            await self._client.close_session(self._session.id)

    def _step(self, event: ExecuteEvent) -> None:
        match event:
            case Progress(ready=False) if not self._has_told_progress:
                self._has_told_progress = True
                say("Taking this workspace's first checkpoint. Later ones are quick.")
            case Decided(preview=preview, verdict=verdict) if preview:
                if verdict.decision is Decision.ALLOW or not self._terminal:
                    _show(preview)
            case Waiting() if self._terminal:
                self._spawn(self._ask(self._terminal, event.request_id))
            case Waiting():
                say("Waiting for an answer in `ecluse approve`.")
            case Permit(granted=False):
                if event.answer in (None, Answer.UNATTENDED):
                    click.echo(explain(mask(self._command), event.verdict), err=True)
                if event.answer:
                    say(f"Not run. {event.message}")
            case Started(job_id):
                asyncio.get_running_loop().add_signal_handler(
                    signal.SIGINT, self._on_ctrl_c, job_id
                )
                if terminal.has_input():
                    terminal.pass_input(lambda data: self._send(job_id, data))

    async def _ask(self, name: str, request_id: str) -> None:
        with suppress(ClientError):  # the request has gone, and the events will say why
            for request in await self._client.list_requests(self._session.id):
                if request.id == request_id:
                    await self._client.answer_request(
                        request_id, *await terminal.ask(name, request)
                    )

    async def _send(self, job_id: str, data: bytes) -> bool:
        try:
            await self._client.write_job(self._session.id, job_id, data, close=not data)
        except ClientError:  # it has ended, or closed its input
            return False
        return True

    def _on_ctrl_c(self, job_id: str) -> None:
        """The first one goes to the command. A second one kills it."""

        async def send(number: int) -> None:
            with suppress(ClientError):
                await self._client.signal_job(self._session.id, job_id, number)

        self._spawn(send(self._interrupt))
        self._interrupt = signal.SIGKILL

    async def _report(self, finished: Finished) -> int:
        outcome = finished.outcome
        for blocked in outcome.blocked:
            if blocked.obstacle is not Obstacle.BAN:  # which is in the command's own stderr
                say(blocked.message)
        lacking = (each.grant for each in outcome.blocked if ":" in each.grant)
        if outcome.status and (grant := next(lacking, "")):
            say(f"To give that to this project for good: ecluse allow --grant {shlex.quote(grant)}")
        if outcome.left_running:
            say("What the command left running ends now, with its session.")
        _report_changes(finished.changes)
        with suppress(ClientError, OSError):
            session = await self._client.get_session(self._session.id)
            _report_scratch(session.scratch, self._command)
        return TIMED_OUT if outcome.limit == "wall_time" else outcome.status

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(asyncio.create_task(work))

    def _cancel_tasks(self) -> None:
        while self._tasks:
            self._tasks.pop().cancel()


def _write(chunk: Chunk) -> None:
    if chunk.skipped:
        say(f"{chunk.skipped} bytes of output are left out here.")
    descriptor, rest = _DESCRIPTORS[chunk.stream], memoryview(chunk.data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def _show(preview: Preview) -> None:
    from rich.console import Console

    from ecluse.cli.approver.rendering import render_preview

    Console(stderr=True).print(render_preview(preview))


def _report_scratch(scratch: str, command: str) -> None:
    for name in os.listdir(scratch):
        # Not the mount points of the host's own folders, nor what tools leave behind.
        if f"/tmp/{name}" in command and not os.path.lexists(f"/tmp/{name}"):
            say(f"Its /tmp/{name} is really {scratch}/{name}")


def _report_changes(changes: Changes) -> None:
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
        say(f"It {'; '.join(parts)}. `ecluse undo` takes that back.")
    if lost := [change.path for change in changes.paths if not change.undoable]:
        say(f"No copy was kept of {', '.join(lost[:_MAX_NAMED])}.")
    for secret in changes.secrets[:_MAX_NAMED]:
        say(f"It seems to have written a secret ({secret.kind}): {secret.path}, line {secret.line}")
    if changes.unavailable:
        say(f"Its changes cannot be listed or undone: {changes.unavailable}")
