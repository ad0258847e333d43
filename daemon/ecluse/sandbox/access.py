"""What a session's sandbox asks for around each command."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager

from msgspec import Struct, structs

from ecluse.api.jobs import Blocked
from ecluse.grants.model import Grants
from ecluse.grants.user import User
from ecluse.sandbox.model import SandboxError
from ecluse.sandbox.mounts.mount import Mount
from ecluse.sandbox.mounts.provisions import Base, Provisions, for_confined, for_wide
from ecluse.sandbox.mounts.staging import Stages
from ecluse.sandbox.network.callers import Caller
from ecluse.sandbox.network.gateway import Network
from ecluse.sandbox.network.namespace import NetworkNamespace
from ecluse_classifiers.places import Places

# How long ordinary commands go without a new look at the user's toolchains and settings.
_FRESH_SECONDS = 10


class Lease(Struct, frozen=True):
    """What one command is given. `refusals` is complete when the lease has ended."""

    mounts: tuple[Mount, ...]
    environment: dict[str, str]
    refusals: list[Blocked]
    withheld: frozenset[str] = frozenset()  # the client's variables that a grant would pass on


class SessionAccess:
    """`folder` is private to the session, and `layers` lasts for its workspace."""

    def __init__(
        self,
        workspace: str,
        environment: Mapping[str, str],
        places: Places,
        folder: str,
        layers: str,
        banned_host: Callable[[str], str | None] = lambda host: None,
    ) -> None:
        self._workspace = workspace
        self._environment = dict(environment)
        self._places = places
        self._banned = banned_host
        self._network = Network(banned_host)
        self._base = Base(folder, layers, self._network.host_names)
        self._ordinary: Provisions | None = None
        self._standing = Grants()  # what `_ordinary` was made for
        self._fresh_until = 0.0

    @property
    def proxy_port(self) -> int:
        return self._network.proxy_port

    async def open(self, namespace: NetworkNamespace | None, tmp: str = "") -> None:
        """The session's own network and its real /tmp, if it has those."""
        await self._network.open(namespace, tmp)
        self._base = structs.replace(
            self._base, proxy_port=self.proxy_port, mounts_work=bool(namespace)
        )
        self._ordinary = None

    def publishing(self, port: int, host_port: int) -> AbstractAsyncContextManager[int]:
        return self._network.publishing(port, host_port)

    async def close(self) -> None:
        await self._network.close()

    @asynccontextmanager
    async def lease(
        self, grants: Grants, pids: Callable[[], Iterable[int]], host_network: bool = False
    ) -> AsyncIterator[Lease]:
        """Leave it only when the command has ended. `pids` gives its processes at any moment."""
        if host_network:
            yield Lease((), self._environment, [])
            return
        stages = Stages(self._base.folder)
        with ExitStack() as undo:
            given = await self._provide(grants, stages, undo)
            caller = Caller(grants, pids, given.proxies, given.broker, given.registries)
            try:
                async with self._network.admitting(caller):
                    yield Lease(given.mounts, given.environment, caller.refusals, given.withheld)
            finally:
                if grants.paths or grants.registries:
                    self._ordinary = None
                    caller.refusals += await asyncio.to_thread(stages.carry_over)

    async def _provide(self, grants: Grants, stages: Stages, undo: ExitStack) -> Provisions:
        has_own_folders = grants.paths or grants.registries or grants.remotes
        ordinary = not (grants.ends_with_command or grants.spellings or has_own_folders)
        standing = structs.replace(grants, write_workspace=False, shared_with=())
        is_fresh = standing == self._standing and time.monotonic() < self._fresh_until
        if ordinary and self._ordinary and is_fresh:
            return self._ordinary
        user = User(self._workspace, self._environment, self._places)
        try:
            if grants.wide:
                return await asyncio.to_thread(for_wide, user, grants, self._base)
            given = await asyncio.to_thread(
                for_confined, user, grants, self._base, self._banned, stages, undo
            )
        except OSError as error:
            raise SandboxError(f"the command's grants cannot be set up: {error}") from None
        if ordinary:
            self._standing = standing
            self._ordinary, self._fresh_until = given, time.monotonic() + _FRESH_SECONDS
        return given
