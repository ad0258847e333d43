"""The commands that may connect, and which of them has made a connection."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress

from msgspec import structs

from ecluse.api.jobs import Blocked
from ecluse.grants.model import Grants
from ecluse.sandbox.credentials.broker import Broker
from ecluse.sandbox.model import AskAbout
from ecluse.sandbox.network.installing import InstallWatch
from ecluse.sandbox.network.peers import Endpoint, holds_connection, process_of
from ecluse.sandbox.network.streams import cancel
from ecluse.sandbox.process.tree import tag_of
from ecluse_classifiers.addresses import Address

_MOST_REFUSALS = 20


class Caller:
    """A command that may connect, and what became of its connections."""

    def __init__(
        self,
        grants: Grants,
        pids: Callable[[], Iterable[int]],
        proxies: Mapping[str, str],
        broker: Broker | None,
        registries: Mapping[Address, str],
        ask: AskAbout | None = None,
    ) -> None:
        self.ask = ask
        self._grants = grants
        self.install = InstallWatch(grants.installing) if grants.installing else None
        self.pids = pids
        self.proxies = proxies  # the user's own, by scheme
        self.broker = broker
        self.registries = registries  # so that a refusal names the grant that fits
        self.tag: int | None = None  # of its processes, once one has been seen
        self.refusals: list[Blocked] = []
        self.connections: set[asyncio.Task[None]] = set()

    @property
    def grants(self) -> Grants:
        """As they are at this moment."""
        own, more = self._grants, self._grants.installing
        if not (more and self.install and self.install.is_open):
            return own
        ports = own.host_ports + more.host_ports
        return structs.replace(own, hosts=own.hosts + more.hosts, host_ports=ports)

    def refuse(self, blocked: Blocked) -> None:
        if blocked not in self.refusals and len(self.refusals) < _MOST_REFUSALS:
            self.refusals.append(blocked)


class Callers:
    def __init__(self) -> None:
        self._running: list[Caller] = []

    @asynccontextmanager
    async def including(self, caller: Caller) -> AsyncIterator[None]:
        self._running.append(caller)
        try:
            yield
        finally:
            self._running.remove(caller)
            if caller.connections:
                await cancel(caller.connections)

    async def of_connection(self, source: Endpoint, destination: Endpoint) -> Caller | None:
        return await self._find(lambda each: holds_connection(each.pids(), source, destination))

    async def of_process(self, thread: int) -> Caller | None:
        with suppress(OSError):
            tag = tag_of(thread)
            if known := next((each for each in self._running if each.tag == tag), None):
                return known
            pid = process_of(thread)
            if found := await self._find(lambda each: pid in each.pids()):
                found.tag = tag
            return found
        return None

    def adopt(self, caller: Caller) -> bool:
        """Makes the current task end with the command. False if that has ended already."""
        if caller not in self._running or (task := asyncio.current_task()) is None:
            return False
        caller.connections.add(task)
        task.add_done_callback(caller.connections.discard)
        return True

    async def _find(self, fits: Callable[[Caller], bool]) -> Caller | None:
        newest_first = self._running[::-1]
        return await asyncio.to_thread(lambda: next(filter(fits, newest_first), None))
