"""A session's warm sandboxes: which one a job gets, and when an idle one is let go."""

import asyncio
import time

from msgspec import structs

from ecluse.sandbox.model import SandboxError
from ecluse.sandbox.mounts.masks import Mask
from ecluse.sandbox.mounts.scratch import Scratch
from ecluse.sandbox.mounts.view import View
from ecluse.sandbox.network.namespace import NetworkNamespace
from ecluse.sandbox.process.container import Container, StaleError

IDLE_SECONDS = 60.0
_MOST_IDLE = 4


class Pool:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        #: How many jobs have claimed each container.
        self._claims: dict[Container, int] = {}
        self._reserved: set[Container] = set()
        self._opening: dict[Container, asyncio.Task[None]] = {}
        self._leaving: set[asyncio.Task[str]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False

    async def claim(
        self, view: View, masks: frozenset[Mask], network: NetworkNamespace | None, alone: bool
    ) -> Container:
        """Jobs share a container where they can, so that one can see and signal another's server.

        A job that must be alone gets an empty container, and keeps others out until `share`.
        """
        if self._closed:
            raise SandboxError("the session is closed")
        beside_server = structs.replace(view, holds_reads=True)
        fitting = [
            container
            for container, claims in self._claims.items()
            if (container.view == view or (claims and container.view == beside_server))
            and container.masks <= masks
            and not (container.retired or container in self._reserved or (alone and claims))
        ]
        container = max(fitting, key=self._claims.__getitem__, default=None) or self._add(
            view, network
        )
        self._claims[container] += 1
        if alone:
            self._reserved.add(container)
        try:
            await asyncio.shield(self._opening[container])
            await container.mask(masks)
        except BaseException as error:
            container.retired = True
            self.release(container)
            if isinstance(error, TimeoutError):
                raise StaleError("the sandbox does not answer") from error
            raise
        return container

    def join(self, tag: int) -> Container | None:
        """Claims the container of a running job, even one that takes no other."""
        for container in self._claims:
            if tag in container.jobs:
                self._claims[container] += 1
                return container
        return None

    def share(self, container: Container) -> None:
        self._reserved.discard(container)

    def release(self, container: Container) -> None:
        self._claims[container] -= 1
        if not self._claims[container]:
            self.share(container)
        if container.retired or self._timer is None or len(self._claims) > _MOST_IDLE:
            self._tidy()

    def retire_idle(self) -> None:
        for container, claims in self._claims.items():
            container.retired |= not claims
        self._tidy()

    def retire_all(self) -> None:
        for container in self._claims:
            container.retired = True
        self._tidy()

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*self._opening.values(), return_exceptions=True)
        for container in self._claims:
            container.end("its session was closed")
        await asyncio.gather(*(container.close() for container in self._claims), *self._leaving)
        if self._timer is not None:
            self._timer.cancel()

    def _add(self, view: View, network: NetworkNamespace | None) -> Container:
        container = Container(view, self._scratch)
        self._claims[container] = 0
        self._opening[container] = asyncio.create_task(container.open(network))
        return container

    def _tidy(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._closed:
            return
        idle = sorted((c for c, claims in self._claims.items() if not claims), key=_last_used)
        oldest = time.monotonic() - IDLE_SECONDS
        kept = [
            container
            for container in idle
            if not container.retired and container.last_used > oldest
        ][-_MOST_IDLE:]
        for container in idle:
            if container not in kept:
                del self._claims[container]
                leaving = asyncio.create_task(_close(container, self._opening.pop(container)))
                self._leaving.add(leaving)
                leaving.add_done_callback(self._leaving.discard)
        if kept:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(kept[0].last_used - oldest, self._tidy)


def _last_used(container: Container) -> float:
    return container.last_used


async def _close(container: Container, opening: asyncio.Task[None]) -> str:
    await asyncio.gather(opening, return_exceptions=True)
    return await container.close()
