"""What a session's sandbox asks for around each command."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    nullcontext,
)

from msgspec import Struct, structs

from ecluse.api.jobs import Blocked
from ecluse.grants.model import Grants
from ecluse.grants.user import User
from ecluse.sandbox.model import AskAbout, SandboxError
from ecluse.sandbox.mounts.caches import doubt_layers
from ecluse.sandbox.mounts.linked_outputs import LinkedOutputs
from ecluse.sandbox.mounts.mount import Mount
from ecluse.sandbox.mounts.provisions import Base, Installed, Provisions, for_confined, for_wide
from ecluse.sandbox.mounts.staging import Stages
from ecluse.sandbox.network.callers import Caller
from ecluse.sandbox.network.gateway import Network
from ecluse.sandbox.network.installing import InstallWatch
from ecluse.sandbox.network.namespace import NetworkNamespace
from ecluse_classifiers.places import Places

# How long commands go without a new look at the user's toolchains and settings.
_FRESH_SECONDS = 10


class Lease(Struct, frozen=True):
    """What one command is given. `refusals` is complete when the lease has ended."""

    mounts: tuple[Mount, ...]
    environment: dict[str, str]
    refusals: list[Blocked]
    withheld: frozenset[str] = frozenset()  # the client's variables that a grant would pass on
    install: InstallWatch | None = None  # which must be told of each program that starts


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
        state_folders: Sequence[str] = (),
    ) -> None:
        self._workspace = workspace
        self._environment = dict(environment)
        self._places = places
        self._banned = banned_host
        self._network = Network(banned_host)
        self._base = Base(folder, layers, self._network.host_names, LinkedOutputs(state_folders))
        self._installed: Installed | None = None
        self._ordinary: dict[Grants, Provisions] = {}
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
        self._fresh_until = 0

    def publishing(self, port: int, host_port: int) -> AbstractAsyncContextManager[int]:
        return self._network.publishing(port, host_port)

    async def close(self) -> None:
        await self._network.close()

    async def following_links(self, grants: Grants) -> AbstractContextManager[None]:
        """Enter it before the command's lease, and leave it when its last process has gone."""
        links = self._base.linked_outputs
        if links.is_stale(self._workspace) and await asyncio.to_thread(links.look, self._user()):
            self._ordinary = {}
        return links.writing() if grants.write_workspace else nullcontext()

    @asynccontextmanager
    async def lease(
        self,
        grants: Grants,
        pids: Callable[[], Iterable[int]],
        host_network: bool = False,
        ask: AskAbout | None = None,
    ) -> AsyncIterator[Lease]:
        """Leave it only when the command has ended. `pids` gives its processes at any moment."""
        if host_network:
            yield Lease((), self._environment, [])
            return
        stages = Stages(self._base.folder)
        with ExitStack() as undo:
            given = await self._provide(grants, stages, undo)
            caller = Caller(grants, pids, given.proxies, given.broker, given.registries, ask)
            try:
                async with self._network.admitting(caller):
                    yield Lease(
                        given.mounts,
                        given.environment,
                        caller.refusals,
                        given.withheld,
                        caller.install,
                    )
            finally:
                if any(each.grant.startswith("registry:") for each in caller.refusals):
                    doubt_layers(given.mounts)
                if (grants.paths and not grants.lasting) or grants.registries or caller.refusals:
                    self._fresh_until = 0
                    caller.refusals += await asyncio.to_thread(stages.carry_over)
                if not _is_ordinary(grants):
                    await asyncio.to_thread(undo.close)  # it removes folders

    async def _provide(self, grants: Grants, stages: Stages, undo: ExitStack) -> Provisions:
        ordinary = _is_ordinary(grants)
        key = structs.replace(grants, shared_with=())
        if time.monotonic() > self._fresh_until:
            self._installed, self._ordinary = None, {}
            self._fresh_until = time.monotonic() + _FRESH_SECONDS
        if ordinary and key in self._ordinary and not self._ordinary[key].is_stale():
            return self._ordinary[key]
        user = self._user()
        try:
            if grants.wide:
                return await asyncio.to_thread(for_wide, user, grants, self._base)
            installed = self._installed or await asyncio.to_thread(Installed.find, user, self._base)
            self._installed = installed
            given = await asyncio.to_thread(
                for_confined, user, grants, self._base, installed, self._banned, stages, undo
            )
        except OSError as error:
            raise SandboxError(f"the command's grants cannot be set up: {error}") from None
        if ordinary:
            self._ordinary[key] = given
        return given

    def _user(self) -> User:
        return User(self._workspace, self._environment, self._places)


def _is_ordinary(grants: Grants) -> bool:
    """Whether what they come to can be kept for the next command, with nothing to clear up."""
    has_own_folders = grants.registries or grants.remotes
    return not (grants.ends_with_command or grants.spellings or has_own_folders)
