"""The hook socket. Its clients, `relay.py` and `shell/client.py`, describe what passes over it."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress

from ecluse import locations
from ecluse.agents.hooks.answering import answer
from ecluse.agents.hooks.conversations import Conversations
from ecluse.agents.hooks.redeeming import redeem
from ecluse.agents.relay import ANSWER, FAILURE
from ecluse.agents.shell import client
from ecluse.agents.shell.attachment import Attachment
from ecluse.agents.shell.request import ClientRequest, read_request
from ecluse.agents.shell.running import serve_run
from ecluse.api import sockets
from ecluse.rpc.status import status_of
from ecluse.sessions.registry import Sessions
from ecluse.text.terminal import one_line

_READ_AHEAD = 1 << 20


@asynccontextmanager
async def serving_hooks(sessions: Sessions) -> AsyncIterator[Callable[[], bool]]:
    """Gives a test of whether an agent still holds a ticket, which no other daemon would know."""
    path, service = locations.hook_socket(), _SocketService(sessions)
    with sockets.address(path) as address:
        server = await asyncio.start_unix_server(
            service.serve, address, backlog=1024, limit=_READ_AHEAD
        )
    with closing(server):
        os.chmod(path, 0o600)
        yield service.conversations.has_tickets


class _SocketService:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self.conversations = Conversations(sessions)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A client whose connection just closes refuses, as it must when the daemon stops.
        with closing(writer), suppress(EOFError, ConnectionError, asyncio.CancelledError):
            try:
                request = await read_request(reader)
                if request.arguments[:1] in ([client.TICKET], [client.RUN]):
                    await self._run(request, Attachment(reader, writer, request.payload))
                else:
                    writer.write(await answer(self.conversations, request, reader, writer) + ANSWER)
            except (EOFError, ConnectionError):
                raise
            except Exception as error:
                writer.write(b"\n" + one_line(status_of(error).details).encode() + FAILURE)
            await writer.drain()

    async def _run(self, request: ClientRequest, attachment: Attachment) -> None:
        try:
            async with attachment.listening():
                if request.arguments[0] == client.RUN:
                    await serve_run(self._sessions, request, attachment)
                else:
                    await redeem(
                        self.conversations, request.arguments[1:], request.here, attachment
                    )
        except ConnectionError:
            raise
        except Exception as error:
            attachment.end(client.FAILED, status_of(error).details)
