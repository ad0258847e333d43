"""The ways out of, and into, a session's network. Each is open to one command at a time."""

import asyncio
import errno
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from http import HTTPStatus

from ecluse.api.jobs import Blocked
from ecluse.grants.model import Grants
from ecluse.sandbox.credentials import relay
from ecluse.sandbox.credentials.broker import Broker
from ecluse.sandbox.model import SandboxError
from ecluse.sandbox.network import proxy
from ecluse.sandbox.network.peers import holds_connection, listening_ports
from ecluse.sandbox.network.streams import (
    Listener,
    NewSocket,
    Streams,
    cancel,
    connect_to_loopback,
    host_socket,
    splice,
)
from ecluse_classifiers.addresses import Address

_MOST_REFUSALS = 20
_HEAD_SECONDS = 60
_ENDED = "The command that started this process has ended, and its grants with it."


class Caller:
    """A command that may connect, and what became of its connections."""

    def __init__(
        self,
        grants: Grants,
        pids: Callable[[], Iterable[int]],
        proxies: Mapping[str, str],
        broker: Broker | None,
        registries: Mapping[Address, str],
    ) -> None:
        self.grants = grants
        self.pids = pids
        self.proxies = proxies  # the user's own, by scheme
        self.broker = broker
        self.registries = registries  # so that a refusal names the grant that fits
        self.refusals: list[Blocked] = []
        self.connections: set[asyncio.Task[None]] = set()

    def refuse(self, blocked: Blocked) -> None:
        if blocked not in self.refusals and len(self.refusals) < _MOST_REFUSALS:
            self.refusals.append(blocked)


class Network:
    def __init__(self, banned: Callable[[str], str | None]) -> None:
        self._banned = banned
        self._inside: NewSocket | None = None
        self._proxy = Listener(partial(self._for_caller, self._serve_proxy))
        self._callers: list[Caller] = []
        self._forwards: dict[int, Listener] = {}
        self._forward_users: Counter[int] = Counter()

    @property
    def proxy_port(self) -> int:
        return self._proxy.port

    async def open(self, inside: NewSocket | None) -> None:
        """None if the session has no network namespace, and so shares the host's ports."""
        self._inside = inside
        await self._proxy.close()
        await self._proxy.open(inside or host_socket)

    async def close(self) -> None:
        await self._proxy.close()

    @asynccontextmanager
    async def admitting(self, caller: Caller) -> AsyncIterator[None]:
        self._callers.append(caller)
        try:
            async with AsyncExitStack() as stack:
                if self._inside and caller.grants.beyond_workspace:
                    await self._open_ports(self._inside, caller.grants, stack)
                yield
        finally:
            self._callers.remove(caller)
            if caller.connections:
                await cancel(caller.connections)

    async def _open_ports(self, inside: NewSocket, grants: Grants, stack: AsyncExitStack) -> None:
        # A port that nothing on the host listens on is left free for the command's own server.
        ports = listening_ports() if grants.wide or grants.host_ports else set()
        for port in ports if grants.wide else ports.intersection(grants.host_ports):
            await stack.enter_async_context(self._forwarding(inside, port))
        for port in grants.published_ports:
            listener = Listener(partial(_pass_to, inside, port))
            try:
                await listener.open(host_socket, port)
            except OSError as error:
                raise SandboxError(f"port {port} cannot be published: {error.strerror}") from None
            stack.push_async_callback(listener.close)

    @asynccontextmanager
    async def _forwarding(self, inside: NewSocket, port: int) -> AsyncIterator[None]:
        self._forward_users[port] += 1
        try:
            if port not in self._forwards:
                serve = partial(self._for_caller, partial(self._serve_host_port, port))
                self._forwards[port] = Listener(serve)
                await _open_unless_taken(self._forwards[port], inside, port)
            yield
        finally:
            self._forward_users[port] -= 1
            if not self._forward_users[port]:
                await self._forwards.pop(port).close()

    async def _for_caller(
        self, serve: Callable[[Caller | None, Streams], Awaitable[None]], client: Streams
    ) -> None:
        """Serves a connection for the command that made it, and no longer than that one runs."""
        ends = client[1].get_extra_info("peername"), client[1].get_extra_info("sockname")
        owner = None
        for caller in list(self._callers) if all(ends) else []:
            if await asyncio.to_thread(holds_connection, list(caller.pids()), *ends):
                owner = caller if caller in self._callers else None
                break
        task = asyncio.current_task()
        if owner and task:
            owner.connections.add(task)
            task.add_done_callback(owner.connections.discard)
        await serve(owner, client)

    async def _serve_host_port(self, port: int, caller: Caller | None, client: Streams) -> None:
        if caller:
            try:
                await self._admit(caller, Address("localhost", port))
            except proxy.RefusedError as refusal:
                caller.refuse(refusal.blocked)
            else:
                await _pass_to(host_socket, port, client)

    async def _serve_proxy(self, caller: Caller | None, client: Streams) -> None:
        async with asyncio.timeout(_HEAD_SECONDS):
            request = await proxy.read_request(client)
        if request is None:
            return
        if caller is None:
            await request.client.answer(HTTPStatus.FORBIDDEN, f"Ecluse: {_ENDED}")
        elif request.target != relay.BROKER:
            await self._proxy_for(caller, request)
        elif caller.broker:
            await caller.broker.serve(client)

    async def _admit(self, caller: Caller, address: Address) -> None:
        """Every way out comes here. Raises RefusedError unless the command may connect."""
        proxy.check(address, caller.grants, self._banned, caller.registries)

    async def _proxy_for(self, caller: Caller, request: proxy.ProxyRequest) -> None:
        try:
            await self._admit(caller, request.address)
            await proxy.forward(request, caller.proxies)
        except proxy.RefusedError as refusal:
            caller.refuse(refusal.blocked)
            await request.client.answer(HTTPStatus.FORBIDDEN, f"Ecluse: {refusal}")
        except OSError as error:
            cause = f"Ecluse cannot reach {request.address}: {str(error) or 'it does not answer'}"
            await request.client.answer(HTTPStatus.BAD_GATEWAY, cause)


async def _open_unless_taken(listener: Listener, inside: NewSocket, port: int) -> None:
    """A server of the session's own comes before the host's on the same port."""
    try:
        await listener.open(inside, port)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise SandboxError(f"port {port} cannot be reached: {error.strerror}") from None


async def _pass_to(network: NewSocket, port: int, client: Streams) -> None:
    await splice(client, await connect_to_loopback(network, port))
