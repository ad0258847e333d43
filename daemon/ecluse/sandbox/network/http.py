"""HTTP/1 over a pair of streams, as a proxy speaks it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus

import h11

from ecluse.sandbox.network.streams import CHUNK, Streams

Headers = Sequence[tuple[bytes, bytes]]

_END_OF_HEAD = b"\r\n\r\n"
#: They are about one connection, so a proxy does not pass them on.
_HOP_HEADERS = b"connection host keep-alive proxy-authorization proxy-connection upgrade".split()
_CLOSE = (b"Connection", b"close")


class HttpConnection:
    """It carries one exchange, since a second request could be for another host."""

    def __init__(self, streams: Streams, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.streams = streams
        self._state = h11.Connection(role)

    async def read_head(self) -> object:
        """Reads no further, so that what follows a CONNECT stays in the stream."""
        head = await self.streams[0].readuntil(_END_OF_HEAD)
        if head.startswith(b"CONNECT "):
            # Many clients leave out the Host header that 1.1 demands, and a tunnel needs none.
            head = head.replace(b" HTTP/1.1\r\n", b" HTTP/1.0\r\n", 1)
        self._state.receive_data(head)
        return self._state.next_event()

    async def read(self) -> h11.Event:
        while not isinstance(event := self._state.next_event(), h11.Event):
            self._state.receive_data(await self.streams[0].read(CHUNK))
        return event

    async def send(self, event: h11.Event) -> None:
        self.streams[1].write(self._state.send(event) or b"")
        await self.streams[1].drain()

    async def answer(self, status: HTTPStatus, text: str) -> None:
        """Does nothing if a response has begun."""
        body = f"{text}\n".encode()
        kind = (b"Content-Type", b"text/plain; charset=utf-8")
        headers = [kind, (b"Content-Length", b"%d" % len(body)), _CLOSE]
        with suppress(h11.LocalProtocolError):
            await self.send(h11.Response(status_code=status, reason=status.phrase, headers=headers))
            await self.send(h11.Data(body))

    async def accept_tunnel(self) -> None:
        await self.send(h11.Response(status_code=200, reason="Connection established", headers=[]))


async def ask_for_tunnel(proxy: Streams, target: str, headers: Headers) -> None:
    connection = HttpConnection(proxy, h11.CLIENT)
    headers = [(b"Host", target.encode()), *headers]
    await connection.send(h11.Request(method="CONNECT", target=target, headers=list(headers)))
    response = await connection.read_head()
    if not isinstance(response, h11.Response) or response.status_code != HTTPStatus.OK:
        raise OSError(f"your proxy answered {getattr(response, 'status_code', 'nothing')}")


async def pass_on(
    client: HttpConnection, request: h11.Request, far: Streams, target: str, headers: Headers
) -> None:
    """Sends the request under a new target, with further headers, and brings its response back."""
    server = HttpConnection(far, h11.CLIENT)
    sent = [*headers, *_end_to_end(request), _CLOSE]
    await server.send(h11.Request(method=request.method, target=target, headers=sent))
    uploading = asyncio.create_task(_copy_body(client, server))  # a server may answer early
    try:
        while isinstance(response := await server.read(), h11.InformationalResponse):
            await client.send(response)
        if not isinstance(response, h11.Response):
            raise OSError("it closed the connection")
        kept = [*_end_to_end(response), _CLOSE]
        await client.send(
            h11.Response(status_code=response.status_code, reason=response.reason, headers=kept)
        )
        await _copy_body(server, client)
    finally:
        uploading.cancel()
        await asyncio.gather(uploading, return_exceptions=True)


async def _copy_body(source: HttpConnection, sink: HttpConnection) -> None:
    while isinstance(event := await source.read(), h11.Data):
        await sink.send(event)
    await sink.send(h11.EndOfMessage())


def _end_to_end(message: h11.Request | h11.Response) -> Headers:
    return [each for each in message.headers.raw_items() if each[0].lower() not in _HOP_HEADERS]
