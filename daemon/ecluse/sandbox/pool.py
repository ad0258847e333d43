"""A session's warm sandboxes: which one a job gets, and when an idle one is let go."""

import asyncio
import time

from ecluse.sandbox.cell import Cell, StaleError
from ecluse.sandbox.covers import Cover
from ecluse.sandbox.model import SandboxError
from ecluse.sandbox.network import NetworkNamespace
from ecluse.sandbox.scratch import Scratch
from ecluse.sandbox.view import View

IDLE_SECONDS = 60.0
_MOST_IDLE = 4


class Pool:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        #: How many jobs have claimed each cell.
        self._claims: dict[Cell, int] = {}
        self._reserved: set[Cell] = set()
        self._opening: dict[Cell, asyncio.Task[None]] = {}
        self._leaving: set[asyncio.Task[str]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False

    async def claim(
        self, view: View, covers: frozenset[Cover], network: NetworkNamespace | None, alone: bool
    ) -> Cell:
        """Jobs share a cell where they can, so that one can see and signal another's server.

        A job that must be alone gets an empty cell, and keeps others out until `share`.
        """
        if self._closed:
            raise SandboxError("the session is closed")
        fitting = [
            cell
            for cell, claims in self._claims.items()
            if cell.view == view
            and cell.covers <= covers
            and not (cell.retired or cell in self._reserved or (alone and claims))
        ]
        cell = max(fitting, key=self._claims.__getitem__, default=None) or self._add(view, network)
        self._claims[cell] += 1
        if alone:
            self._reserved.add(cell)
        try:
            await asyncio.shield(self._opening[cell])
            await cell.cover(covers)
        except BaseException as error:
            cell.retired = True
            self.release(cell)
            if isinstance(error, TimeoutError):
                raise StaleError("the sandbox does not answer") from error
            raise
        return cell

    def share(self, cell: Cell) -> None:
        self._reserved.discard(cell)

    def release(self, cell: Cell) -> None:
        self._claims[cell] -= 1
        if not self._claims[cell]:
            self.share(cell)
        if cell.retired or self._timer is None or len(self._claims) > _MOST_IDLE:
            self._tidy()

    def retire_all(self) -> None:
        for cell in self._claims:
            cell.retired = True
        self._tidy()

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*self._opening.values(), return_exceptions=True)
        for cell in self._claims:
            cell.end("its session was closed")
        await asyncio.gather(*(cell.close() for cell in self._claims), *self._leaving)
        if self._timer is not None:
            self._timer.cancel()

    def _add(self, view: View, network: NetworkNamespace | None) -> Cell:
        cell = Cell(view, self._scratch)
        self._claims[cell] = 0
        self._opening[cell] = asyncio.create_task(cell.open(network))
        return cell

    def _tidy(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._closed:
            return
        idle = sorted((c for c, claims in self._claims.items() if not claims), key=_last_used)
        oldest = time.monotonic() - IDLE_SECONDS
        kept = [cell for cell in idle if not cell.retired and cell.last_used > oldest][-_MOST_IDLE:]
        for cell in idle:
            if cell not in kept:
                del self._claims[cell]
                leaving = asyncio.create_task(_close(cell, self._opening.pop(cell)))
                self._leaving.add(leaving)
                leaving.add_done_callback(self._leaving.discard)
        if kept:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(kept[0].last_used - oldest, self._tidy)


def _last_used(cell: Cell) -> float:
    return cell.last_used


async def _close(cell: Cell, opening: asyncio.Task[None]) -> str:
    await asyncio.gather(opening, return_exceptions=True)
    return await cell.close()
