"""Connections as pairs of asyncio streams."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
#: Makes a stream socket of an address family in some network namespace.
NewSocket = Callable[[socket.AddressFamily], Awaitable[socket.socket]]

CHUNK = 1 << 16
_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_MOST_CONNECTIONS = 256


async def host_socket(family: socket.AddressFamily) -> socket.socket:
    return socket.socket(family)


async def connect_to_loopback(new_socket: NewSocket, port: int) -> Streams:
    """A server that was told `localhost` may listen on either family."""
    for family, address in _LOOPBACKS:
        with suppress(OSError):
            connection = await new_socket(family)
            try:
                connection.setblocking(False)
                await asyncio.get_running_loop().sock_connect(connection, (address, port))
            except BaseException:
                connection.close()
                raise
            return await asyncio.open_connection(sock=connection)
    raise ConnectionRefusedError(f"nothing listens on port {port}")


async def splice(near: Streams, far: Streams) -> None:
    """Passes data both ways until both ends have finished, then closes the far one."""
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(pour(near[0], far[1]))
            group.create_task(pour(far[0], near[1]))
    except* OSError:
        pass
    finally:
        far[1].close()


async def pour(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(CHUNK):
        writer.write(data)
        await writer.drain()
    writer.write_eof()


class PortListener:
    """A port on a loopback network, whose connections end with it."""

    def __init__(self, serve: Callable[[Streams], Awaitable[None]]) -> None:
        self.port = 0
        self._serve = serve
        self._server: asyncio.Server | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self, new_socket: NewSocket, port: int = 0) -> None:
        listener = await new_socket(socket.AF_INET)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(("127.0.0.1", port))
            self._server = await asyncio.start_server(self._accept, sock=listener)
        except BaseException:
            listener.close()
            raise
        self.port = listener.getsockname()[1]

    async def close(self) -> None:
        if self._server:
            self._server.close()
        await cancel(self._tasks)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._tasks) >= _MOST_CONNECTIONS:
            writer.close()
            return
        task = asyncio.create_task(self._served((reader, writer)))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _served(self, streams: Streams) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError):
            await self._serve(streams)


async def cancel(tasks: set[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
