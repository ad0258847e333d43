"""The ways out of, and into, a session's network. Each is open to one command at a time."""

import asyncio
import errno
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from http import HTTPStatus

from ecluse.api.jobs import Blocked, Obstacle
from ecluse.sandbox.credentials import relay
from ecluse.sandbox.model import SandboxError
from ecluse.sandbox.network import proxy
from ecluse.sandbox.network.callers import Caller, Callers
from ecluse.sandbox.network.direct import DirectConnections
from ecluse.sandbox.network.host_names import HostNames
from ecluse.sandbox.network.namespace import NetworkNamespace
from ecluse.sandbox.network.streams import (
    NewSocket,
    PortListener,
    Streams,
    connect_to_loopback,
    host_socket,
    splice,
)
from ecluse.sandbox.network.unix_sockets import OwnSockets
from ecluse_classifiers.addresses import Address

_HEAD_SECONDS = 60
_ENDED = "The command that started this process has ended, and its grants with it."


class Network:
    def __init__(self, banned: Callable[[str], str | None]) -> None:
        self.host_names = HostNames()
        self._banned = banned
        self._inside: NewSocket | None = None
        self._proxy = PortListener(self._serve_proxy)
        self._direct: DirectConnections | None = None
        self._callers = Callers()

    @property
    def proxy_port(self) -> int:
        return self._proxy.port

    async def open(self, namespace: NetworkNamespace | None, tmp: str) -> None:
        """Without a namespace the session shares the host's ports. `tmp` is its real /tmp."""
        await self.close()
        self._inside = namespace.new_socket if namespace else None
        if namespace:
            sockets = OwnSockets(namespace.processes, tmp)
            self._direct = DirectConnections(
                self._callers, self._admit, self.host_names, sockets, namespace.new_socket
            )
            namespace.on_connect = self._direct.answer
        await self._proxy.open(self._inside or host_socket)

    async def close(self) -> None:
        await self._proxy.close()
        if self._direct:
            await self._direct.close()

    @asynccontextmanager
    async def admitting(self, caller: Caller) -> AsyncIterator[None]:
        async with self._callers.including(caller), AsyncExitStack() as stack:
            for port in caller.grants.published_ports:
                await stack.enter_async_context(self.publishing(port, port))
            yield

    @asynccontextmanager
    async def publishing(self, port: int, host_port: int) -> AsyncIterator[int]:
        """Gives the host's port. For zero, that is the same number if it is free, or else any."""
        if self._inside is None:
            yield port
            return
        listener = PortListener(partial(_pass_to, self._inside, port))
        try:
            await listener.open(host_socket, host_port or port)
        except OSError as error:
            if host_port or error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise SandboxError(f"port {port} cannot be published: {error.strerror}") from None
            await listener.open(host_socket)
        try:
            yield listener.port
        finally:
            await listener.close()

    async def _serve_proxy(self, client: Streams) -> None:
        """Serves a connection for the command that made it, and no longer than that one runs."""
        ends = client[1].get_extra_info("peername"), client[1].get_extra_info("sockname")
        caller = await self._callers.of_connection(*ends) if all(ends) else None
        is_running = caller is not None and self._callers.adopt(caller)
        async with asyncio.timeout(_HEAD_SECONDS):
            request = await proxy.read_request(client)
        if request is None:
            return
        if caller is None or not is_running:
            await request.client.answer(HTTPStatus.FORBIDDEN, f"Ecluse: {_ENDED}")
        elif request.target != relay.BROKER:
            await self._proxy_for(caller, request)
        elif caller.broker:
            await caller.broker.serve(client)

    async def _admit(self, caller: Caller, address: Address) -> None:
        """Every way out comes here. Raises RefusedError unless the command may connect."""
        try:
            proxy.check(address, caller.grants, self._banned, caller.registries)
        except proxy.HostRefusedError as refusal:
            if caller.ask is None or refusal.blocked.obstacle is not Obstacle.NETWORK:
                raise
            if (said := await caller.ask(address)) == "":
                raise
            if said is not None:
                message = f"It tried to reach {address}. {said}"
                raise proxy.HostRefusedError(
                    Blocked(Obstacle.NETWORK, str(address), message)
                ) from None

    async def _proxy_for(self, caller: Caller, request: proxy.ProxyRequest) -> None:
        try:
            await self._admit(caller, request.address)
            await proxy.forward(request, caller.proxies)
        except proxy.HostRefusedError as refusal:
            caller.refuse(refusal.blocked)
            await request.client.answer(HTTPStatus.FORBIDDEN, f"Ecluse: {refusal}")
        except OSError as error:
            cause = f"Ecluse cannot reach {request.address}: {str(error) or 'it does not answer'}"
            await request.client.answer(HTTPStatus.BAD_GATEWAY, cause)


async def _pass_to(network: NewSocket, port: int, client: Streams) -> None:
    await splice(client, await connect_to_loopback(network, port))
