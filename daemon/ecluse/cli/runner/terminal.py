"""This process's terminal and input: asking the person, and passing input on."""

import asyncio
import fcntl
import os
import select
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import TextIO

from msgspec import structs

from ecluse.api.results import Request, Topic
from ecluse.api.verdict import Remember

_STDIN, _STDERR = 0, 2
_BLOCK = 1 << 20


def terminal_name() -> str | None:
    """The terminal that a person is at, also when the input comes from a pipe."""
    for descriptor in (_STDIN, _STDERR):
        with suppress(OSError):
            return os.ttyname(descriptor)
    return None


def fill_closed_streams() -> None:
    """A closed standard stream would lend its number to the next socket that is opened."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STDERR:
        pass
    os.close(descriptor)


def has_input() -> bool:
    if os.path.samestat(os.fstat(_STDIN), os.stat(os.devnull)):
        return False
    with suppress(OSError):  # reading its terminal would stop a background job
        return os.tcgetpgrp(_STDIN) in (0, os.getpgrp())
    return True


async def ask(terminal: str, request: Request) -> tuple[bool, str, Remember | None]:
    """Whether the person accepts, and for how long. Other words reject, and are the reason."""
    from rich.console import Console

    from ecluse.cli.approver.rendering import lasting_keys, render

    # This session ends with its one command.
    kept = tuple(offer for offer in request.offers if offer.remember is Remember.PROJECT)
    request = structs.replace(request, offers=kept)
    lasting, verb = (
        lasting_keys(request),
        "Connect" if request.topic is Topic.CONNECTION else "Run it",
    )
    prompt = f"{verb}? [y/N, {'a to add the rule, ' if lasting else ''}or d for detail] "
    with _open(terminal) as file:
        console, line = Console(file=file), ""
        while True:
            console.print(render(request, unfolded=line.lower() == "d"))
            print(prompt, end="", file=file, flush=True)
            line = await _read_line(file.fileno())
            if line.lower() in lasting:
                return True, "", lasting[line.lower()]
            if line.lower() != "d":
                words = "" if line.lower() in ("y", "yes", "n", "no") else line
                return line.lower() in ("y", "yes"), words, None


def pass_input(send: Callable[[bytes], Coroutine[None, None, bool]]) -> None:
    """Sends standard input on, then b"", for as long as `send` says that it is wanted."""
    loop = asyncio.get_running_loop()

    def pump() -> None:
        with suppress(OSError):  # a larger pipe fills up during one call, and so saves others
            fcntl.fcntl(_STDIN, fcntl.F_SETPIPE_SZ, _BLOCK)
        with suppress(RuntimeError, CancelledError):  # the command has ended, and the loop with it
            while True:
                data = _read_input()
                if not asyncio.run_coroutine_threadsafe(send(data), loop).result() or not data:
                    return

    # A thread, since the event loop cannot wait on a regular file.
    threading.Thread(target=pump, daemon=True).start()


def _read_input() -> bytes:
    try:
        select.select([_STDIN], [], [])  # it may have been left non-blocking
        return os.read(_STDIN, _BLOCK)
    except OSError:
        return b""


def _open(terminal: str) -> TextIO:
    try:
        descriptor = os.open(terminal, os.O_RDWR | os.O_NOCTTY)
    except PermissionError:  # after `su`, it is another user's, but we have it open
        descriptor = os.dup(_STDIN if os.isatty(_STDIN) else _STDERR)
    return open(descriptor, "w", errors="replace")


async def _read_line(descriptor: int) -> str:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
        return os.read(descriptor, 4096).decode(errors="replace").strip()
    except OSError:  # it hung up
        return ""
    finally:
        loop.remove_reader(descriptor)
