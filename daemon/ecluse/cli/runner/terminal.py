"""What `ecluse run` shows the person, and asks them on their terminal."""

import os
from contextlib import suppress
from typing import TextIO

import click
import msgspec
from msgspec import structs
from rich.console import Console

from ecluse.agents.shell.client import REPLY, ClientLink
from ecluse.agents.shell.messages import Asking, Message, Previewed, QuestionClosed, Refused
from ecluse.api.calls import AnswerRequestRequest
from ecluse.api.results import Request, Topic
from ecluse.api.verdict import Remember
from ecluse.cli.approver.rendering import lasting_keys, render, render_preview
from ecluse.cli.explain import explain

_STDIN, _STDERR = 0, 2


def show(link: ClientLink, data: bytes) -> None:
    match msgspec.json.decode(data, type=Message):
        case Asking(request):
            TerminalQuestion(link, request).put()
        case QuestionClosed():
            link.stop_asking()
        case Previewed(preview):
            Console(stderr=True).print(render_preview(preview))
        case Refused(command, verdict):
            click.echo(explain(command, verdict), err=True)


class TerminalQuestion:
    """Words other than the keys that it offers reject, and are the reason."""

    def __init__(self, link: ClientLink, request: Request) -> None:
        # This session ends with its one command.
        kept = tuple(offer for offer in request.offers if offer.remember is Remember.PROJECT)
        self._request = structs.replace(request, offers=kept)
        self._lasting = lasting_keys(self._request)
        self._link = link
        self._terminal = _open_terminal()

    def put(self, unfolded: bool = False) -> None:
        verb = "Connect" if self._request.topic is Topic.CONNECTION else "Run it"
        keys = f"y/N, {'a to add the rule, ' if self._lasting else ''}or d for detail"
        Console(file=self._terminal).print(render(self._request, unfolded=unfolded))
        print(f"{verb}? [{keys}] ", end="", file=self._terminal, flush=True)
        self._link.ask(self._terminal.fileno(), self._read)

    def _read(self) -> None:
        line = ""
        with suppress(OSError):  # it hung up
            line = os.read(self._terminal.fileno(), 4096).decode(errors="replace").strip()
        key = line.lower()
        if key == "d":
            return self.put(unfolded=True)
        accepts = key in ("y", "yes") or key in self._lasting
        words = "" if accepts or key in ("n", "no") else line
        answer = AnswerRequestRequest(
            self._request.id, accepts, words, remember=self._lasting.get(key)
        )
        self._link.stop_asking()
        return self._link.send(REPLY, msgspec.json.encode(answer))


def _open_terminal() -> TextIO:
    """The one that a person is at, also when the input comes from a pipe."""
    stream = _STDIN if os.isatty(_STDIN) else _STDERR
    try:
        descriptor = os.open(os.ttyname(stream), os.O_RDWR | os.O_NOCTTY)
    except OSError:  # after `su`, it is another user's, but we have it open
        descriptor = os.dup(stream)
    return open(descriptor, "w", errors="replace")
