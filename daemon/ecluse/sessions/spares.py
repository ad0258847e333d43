"""Sandboxes that a session has left as they were, kept for the next session of the same kind."""

import asyncio
import os
from collections.abc import Hashable

from ecluse.sandbox.process.pool import IDLE_SECONDS
from ecluse.sandbox.session import Sandbox
from ecluse.sessions.bans import LiveBans

_MOST = 4

Spare = tuple[Sandbox, LiveBans]


class Spares:
    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Spare, asyncio.TimerHandle]] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def keep(self, kind: Hashable, spare: Spare) -> None:
        if kind in self._kept or len(self._kept) >= _MOST:
            self._drop(kind if kind in self._kept else next(iter(self._kept)))
        timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop, kind)
        self._kept[kind] = spare, timer

    def take(self, kind: Hashable) -> Spare | None:
        if kind not in self._kept:
            return None
        (sandbox, _), _ = self._kept[kind]
        if not sandbox.is_as_new():  # as when its folder has been pruned
            self._drop(kind)
            return None
        return self._remove(kind)

    def scratch_names(self) -> list[str]:
        return [os.path.basename(sandbox.folder) for (sandbox, _), _ in list(self._kept.values())]

    async def close(self) -> None:
        for kind in list(self._kept):
            self._drop(kind)
        await asyncio.gather(*self._closing)

    def _remove(self, kind: Hashable) -> Spare:
        spare, timer = self._kept.pop(kind)
        timer.cancel()
        return spare

    def _drop(self, kind: Hashable) -> None:
        closing = asyncio.create_task(self._remove(kind)[0].close())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)
