"""Hides from a running job what becomes secret, or is banned, after it has begun."""

import asyncio
import os
import time
from collections.abc import Callable, Set
from contextlib import suppress

from ecluse.sandbox.inside.enter import FREEZE, PIN
from ecluse.sandbox.model import SandboxError
from ecluse.sandbox.mounts.masks import Mask
from ecluse.sandbox.process.children import readable
from ecluse.sandbox.process.container import Container
from ecluse.sandbox.process.job import Job
from ecluse.threads import here_or_in_thread
from ecluse.workspace.model import Workspace

_LOOK_SECONDS = 0.2
#: After so many looks in a row, a flood of events gets a rest.
_BURST, _REST_SECONDS = 10, 0.02


async def keep_masked(
    container: Container, job: Job, model: Workspace | None, masks: Callable[[], Set[Mask]]
) -> None:
    """A mask takes a while to make, so the job is paused as soon as a secret's name appears."""
    known: Set[str] | None = None
    is_paused = False

    def look() -> list[Mask]:
        nonlocal known, is_paused
        names = model.secret_names() if model else frozenset[str]()
        own = job.writes.making() if job.writes else ()
        if known is not None and not (names - known).issubset(own) and not is_paused:
            container.pause()
            is_paused = True
        known = names
        # Writes are refused by name. A mount would also hold what the job itself is building.
        return [mask for mask in masks() if mask.how not in (FREEZE, PIN)]

    try:
        looks = 0
        while job.alive:
            await asyncio.shield(container.mask(await here_or_in_thread(look)))
            if is_paused:
                is_paused = False
                await container.resume()
            looks = looks + 1 if await _has_news(job, model) else 0
            if looks > _BURST:
                await asyncio.sleep(_REST_SECONDS)
    except (SandboxError, OSError) as error:
        container.end(f"its workspace could not be watched: {error}")
    finally:
        if is_paused:  # the container may have other jobs
            await container.resume()


async def _has_news(job: Job, model: Workspace | None) -> bool:
    """Waits for a change in the workspace. A job's own flood of writes is not followed closely."""
    is_writing = job.writes is not None and time.monotonic() - job.writes.last_write < _LOOK_SECONDS
    if is_writing or model is None or (events := model.events()) is None:
        await job.gone_within(_LOOK_SECONDS)
        return False
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_SECONDS):
                await readable(events)
                return True
    finally:
        os.close(events)
    return False
