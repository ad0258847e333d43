"""Keeps slow work off the event loop."""

import asyncio
import sys
from collections.abc import Callable
from typing import TypeVar

from ecluse_classifiers.blocking import WouldBlock, about_to_block, without_blocking

T = TypeVar("T")


class _BeforeImports:
    """Finds no module. It is asked first about each that is not loaded yet."""

    def find_spec(self, *_arguments: object, **_options: object) -> None:
        about_to_block()


def count_imports_as_slow() -> None:
    """From now on, work that imports a module moves to a thread like any other that blocks."""
    sys.meta_path.insert(0, _BeforeImports())


async def here_or_in_thread(work: Callable[[], T]) -> T:
    """For work that is usually quicker than a change of thread, and is safe to do again."""
    try:
        return without_blocking(work)
    except WouldBlock:
        pass
    return await asyncio.to_thread(work)
