"""The hook socket. `agents/relay.py` is its client, and describes what passes between them."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

from msgspec import structs

from ecluse import locations
from ecluse.agents.hooks.conversations import Conversations
from ecluse.agents.hooks.deciding import decide
from ecluse.agents.hooks.headless import is_headless
from ecluse.agents.hooks.options import parse_options
from ecluse.agents.hooks.payloads import read_call
from ecluse.agents.relay import ANSWER, FAILURE, MAX_BYTES
from ecluse.api import sockets
from ecluse.api.errors import InvalidError
from ecluse.api.verdict import Decision
from ecluse.rpc.status import status_of
from ecluse.sessions.registry import Sessions
from ecluse.sessions.work import by_size
from ecluse.text.terminal import one_line

# Most agents let a call through when its hook times out. So at these shares of their timeout a
# request expires, the whole call is denied, and the hook gives up on a daemon that hangs.
_REQUEST, _CALL, _HOOK = 0.8, 0.85, 0.9
_MAX_REASON = 2000


@asynccontextmanager
async def serving_hooks(sessions: Sessions) -> AsyncIterator[None]:
    path, serve = locations.hook_socket(), partial(_serve, Conversations(sessions))
    with sockets.address(path) as address:
        server = await asyncio.start_unix_server(serve, address, backlog=1024)
    with closing(server):
        os.chmod(path, 0o600)
        yield


async def _serve(
    conversations: Conversations, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    # A hook whose connection just closes refuses, as it must when the daemon stops.
    with closing(writer), suppress(EOFError, ConnectionError, asyncio.CancelledError):
        try:
            reply = await _answer(conversations, reader, writer) + ANSWER
        except (EOFError, ConnectionError):
            raise
        except Exception as error:
            reply = b"\n" + one_line(status_of(error).details).encode() + FAILURE
        writer.write(reply)
        await writer.drain()


async def _answer(
    conversations: Conversations, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> bytes:
    sizes = (await reader.readuntil()).split()
    if len(sizes) != 3 or not all(size.isdigit() and int(size) <= MAX_BYTES for size in sizes):
        raise InvalidError("this socket serves only `ecluse-hook`")
    words, variables, payload = [await reader.readexactly(int(size)) for size in sizes]
    parent, here, *arguments = os.fsdecode(words).split("\0")
    environment = dict(each.partition("=")[::2] for each in os.fsdecode(variables).split("\0"))
    options = parse_options(*arguments)
    call = await by_size(
        len(payload), partial(read_call, options.agent, payload, environment, here)
    )
    if call.format.hangs_headless and is_headless(int(parent), call.format.hangs_headless):
        call = structs.replace(call, can_ask=False)
    timeout = options.timeout or call.format.timeout
    project = (named := options.project or call.project) and os.path.join(here, named)
    if policy := environment.get("ECLUSE_ORG_POLICY"):
        environment["ECLUSE_ORG_POLICY"] = os.path.join(here, policy)
    environment.pop("", None)
    session = conversations.session(
        call.conversation, project, call.origin, options, environment, timeout * _REQUEST
    )
    writer.write(b"%f\n" % (timeout * _HOOK))
    try:
        async with asyncio.timeout(timeout * _CALL), _until_gone(reader):
            decision, reason = await decide(session, call, options.sandbox)
    except TimeoutError:
        decision, reason = Decision.DENY, "No decision came in time."
    return call.format.encode(decision, one_line(f"Ecluse: {reason}", _MAX_REASON))


@asynccontextmanager
async def _until_gone(reader: asyncio.StreamReader) -> AsyncIterator[None]:
    """Cancels the block if the hook ends first, which withdraws its request."""

    async def watch(task: asyncio.Task[object] | None) -> None:
        with suppress(ConnectionError):
            await reader.read(1)
        if task:
            task.cancel()

    watching = asyncio.create_task(watch(asyncio.current_task()))
    try:
        yield
    finally:
        watching.cancel()
