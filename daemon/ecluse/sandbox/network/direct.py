"""Connections that use no proxy: to a Unix socket, to a port of this machine, or to a host."""

import asyncio
import errno
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import TypeVar

from ecluse.sandbox.network import proxy
from ecluse.sandbox.network.callers import Caller, Callers
from ecluse.sandbox.network.connections import Attempt
from ecluse.sandbox.network.host_names import HostNames
from ecluse.sandbox.network.peers import listening_ports
from ecluse.sandbox.network.streams import NewSocket, PortListener, Streams, splice
from ecluse.sandbox.network.unix_sockets import OwnSockets, foreign_socket
from ecluse_classifiers.addresses import Address

T = TypeVar("T")
_THREADS = 32  # the session's own, since its servers can keep a `connect` waiting
_ARRIVAL_SECONDS = 5


class DirectConnections:
    """A call is first tried within the sandbox, so the session's own servers come first."""

    def __init__(
        self,
        callers: Callers,
        admit: Callable[[Caller, Address], Awaitable[None]],
        names: HostNames,
        sockets: OwnSockets,
        inside: NewSocket,
    ) -> None:
        self._callers, self._admit, self._names = callers, admit, names
        self._sockets, self._inside = sockets, inside
        self._threads = ThreadPoolExecutor(_THREADS, "connect")
        self._listener = PortListener(self._serve)
        self._opening = asyncio.Lock()
        self._is_closed = False
        #: Sockets on their way to the listener, each with its command and its far end.
        self._expected: dict[Attempt, tuple[Caller, Streams, asyncio.Event]] = {}

    async def answer(self, attempt: Attempt) -> int:
        """The error number, or zero, of a call that has begun."""
        try:
            await self._finish(attempt)
            if not attempt.is_settled:
                await self._lead_out(attempt)
        except OSError as error:
            return error.errno or errno.ECONNREFUSED
        return attempt.error

    async def close(self) -> None:
        self._is_closed = True
        async with self._opening:
            await self._listener.close()
        self._threads.shutdown(wait=False)
        self._sockets.close()

    async def _finish(self, attempt: Attempt) -> None:
        if attempt.is_pending:
            await self._run(partial(attempt.finish, self._sockets.holds))

    async def _lead_out(self, attempt: Attempt) -> None:
        if (caller := await self._callers.of_process(attempt.pid)) is None:
            return
        if attempt.endpoint:
            number, port = attempt.endpoint
            await self._to_address(attempt, caller, Address(self._names.name_of(number), port))
        elif caller.grants.wide or await self._run(
            lambda: any(map(attempt.is_for, caller.grants.sockets))
        ):
            await self._run(attempt.connect_to_file)
        else:
            caller.refuse(foreign_socket(attempt.foreign_socket))

    async def _to_address(self, attempt: Attempt, caller: Caller, address: Address) -> None:
        if address.is_loopback:
            is_granted = address.port in caller.grants.host_ports
            if not is_granted and address.port not in await self._run(listening_ports):
                return  # it would be refused without the sandbox too
            address = Address("localhost", address.port)
        elif caller.grants.wide:
            return  # by number it could reach a host that is banned by name
        try:
            await self._admit(caller, address)
            server = await proxy.reach(address)
        except proxy.HostRefusedError as refusal:
            caller.refuse(refusal.blocked)
            return
        try:
            await self._join(attempt, caller, server)
        finally:
            if self._expected.pop(attempt, None):
                server[1].close()

    async def _join(self, attempt: Attempt, caller: Caller, server: Streams) -> None:
        arrived = asyncio.Event()
        self._expected[attempt] = caller, server, arrived
        async with self._opening:
            if not (self._listener.port or self._is_closed):
                await self._listener.open(self._inside)
        await self._run(partial(attempt.redirect, self._listener.port))
        await self._finish(attempt)
        if attempt.error in (0, errno.EINPROGRESS):
            await asyncio.wait_for(arrived.wait(), _ARRIVAL_SECONDS)

    async def _serve(self, client: Streams) -> None:
        source = client[1].get_extra_info("peername")
        if attempt := next((each for each in self._expected if each.comes_from(source)), None):
            caller, server, arrived = self._expected.pop(attempt)
            arrived.set()
            with closing(server[1]):
                if self._callers.adopt(caller):
                    await splice(client, server)

    async def _run(self, work: Callable[[], T]) -> T:
        if self._is_closed:
            raise ConnectionAbortedError
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)
