"""Keeps slow work off the event loop, and safe from being cancelled halfway."""

import asyncio
import gc
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from ecluse_classifiers.blocking import WouldBlock, without_blocking

T = TypeVar("T")

# Below this many characters, handing the work over costs about as much as doing it.
_SMALL = 2000
# Above this many, texts share one thread: more would only take the interpreter lock from the event
# loop more often, and multiply the memory.
_LARGE = 100_000
_LARGE_TEXTS = ThreadPoolExecutor(1, "large-texts")

_ANSWER_SECONDS = 1  # by when a large text's answer has been sent, and its analysis freed
_CALLS_IN_A_ROW = 64
_LULL_SECONDS = 0.0001  # for each call that waits, lest a pause in a flood be taken for its end
_THREADS = 8


class WorkQueue:
    """One session's work, arranged so that it waits for itself and nobody else waits for it."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._threads = asyncio.Semaphore(_THREADS)
        self._arrivals = self._served = 0

    async def judge(self, characters: int, work: Callable[[], T], *, may_block: bool = False) -> T:
        """Does work whose cost grows with a text, one at a time and in order."""
        self._arrivals += 1
        number = self._arrivals
        async with self._turn:
            self._served = number
            if number % _CALLS_IN_A_ROW == 0:
                await self._await_lull()
            if characters < _SMALL and not may_block:
                with suppress(WouldBlock):
                    return without_blocking(work)
            return await uninterrupted(_aside(characters, work))

    async def in_thread(self, work: Callable[[], T]) -> T:
        """Does work that blocks, without taking all of the daemon's threads."""
        async with self._threads:
            return await asyncio.to_thread(work)

    async def _await_lull(self) -> None:
        """gRPC has one queue for all clients. Meanwhile, a flood moves from there to this queue."""
        seen = None
        while seen != self._arrivals:
            seen = self._arrivals
            await asyncio.sleep((seen - self._served + 1) * _LULL_SECONDS)


async def by_size(characters: int, work: Callable[[], T]) -> T:
    """Does work whose cost grows with a text."""
    return work() if characters < _SMALL else await _aside(characters, work)


def _aside(characters: int, work: Callable[[], T]) -> Awaitable[T]:
    loop = asyncio.get_running_loop()
    if characters <= _LARGE:
        return loop.run_in_executor(None, work)
    _full_collections.pause()
    done = loop.run_in_executor(_LARGE_TEXTS, work)
    done.add_done_callback(lambda _: loop.call_later(_ANSWER_SECONDS, _full_collections.resume))
    return done


class _FullCollections:
    """One stops every thread for as long as it takes to visit a large command's analysis."""

    def __init__(self) -> None:
        self._usual, self._pauses = gc.get_threshold(), 0

    def pause(self) -> None:
        self._pauses += 1
        gc.set_threshold(*self._usual[:2], 1 << 30)

    def resume(self) -> None:
        self._pauses -= 1
        if not self._pauses:
            gc.set_threshold(*self._usual)


_full_collections = _FullCollections()


async def uninterrupted(work: Awaitable[T]) -> T:
    """If the caller is cancelled, it learns of that only once the work has ended."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.shield(asyncio.gather(task, return_exceptions=True))
        raise
