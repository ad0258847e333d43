"""Keeps slow work off the event loop, and safe from being cancelled halfway."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# Below this many characters, handing the work over costs about as much as doing it.
_SMALL = 2000
# One thread: more would only take the interpreter lock from the event loop more often.
_LARGE_TEXTS = ThreadPoolExecutor(1, "large-texts")


async def by_size(characters: int, work: Callable[[], T]) -> T:
    """Does work whose cost grows with a text."""
    if characters < _SMALL:
        return work()
    return await asyncio.get_running_loop().run_in_executor(_LARGE_TEXTS, work)


async def uninterrupted(work: Awaitable[T]) -> T:
    """If the caller is cancelled, it learns of that only once the work has ended."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.shield(asyncio.gather(task, return_exceptions=True))
        raise
