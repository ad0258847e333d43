"""Keeps slow work off the event loop."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from ecluse_classifiers.blocking import WouldBlock, without_blocking

T = TypeVar("T")


async def here_or_in_thread(work: Callable[[], T]) -> T:
    """For work that is usually quicker than a change of thread, and is safe to do again."""
    try:
        return without_blocking(work)
    except WouldBlock:
        pass
    return await asyncio.to_thread(work)
