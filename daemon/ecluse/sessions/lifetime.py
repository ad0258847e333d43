"""Setting up what sessions share, keeping it tidy, and ending it."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager

from ecluse import locations, settings
from ecluse.audit.trail import AuditTrail
from ecluse.checkpoints.model import CheckpointError
from ecluse.checkpoints.store import Store
from ecluse.sandbox.machine import Machine
from ecluse.sessions import evidence
from ecluse.sessions.approvals import Approvals
from ecluse.sessions.registry import Sessions
from ecluse.sessions.session import Shared
from ecluse.workspace.model import forget_unused

_TIDY_SECONDS = 600
_THREADS = 64  # many only wait, as for a workspace's first checkpoint

log = logging.getLogger(__name__)


@asynccontextmanager
async def hosting() -> AsyncIterator[Sessions]:
    """Raises SettingsError or AuditError if no session could work."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    chosen = settings.load()
    async with AsyncExitStack() as stack:
        trail = AuditTrail()
        stack.callback(trail.close)
        checkpoints = Store(locations.state_folder(), chosen.checkpoints)
        stack.callback(checkpoints.close)
        machine = await Machine.detect()
        stack.push_async_callback(machine.close)
        sessions = Sessions(Shared(machine, trail, checkpoints, Approvals()))
        stack.enter_context(evidence.following_policy(sessions.policies, trail))
        stack.push_async_callback(sessions.shared.spares.close)
        stack.push_async_callback(sessions.close_all)
        tidying = asyncio.create_task(_keep_tidy(sessions, chosen.checkpoints.age_seconds))
        stack.callback(tidying.cancel)
        reload(sessions)
        gc.freeze()  # what is loaded by now stays, so no collection need look through it
        yield sessions


def reload(sessions: Sessions) -> None:
    """Logs what is wrong with the policy, which is read anew whenever it changes anyway."""
    for problem in sessions.problems():
        log.warning("%s", problem)
    evidence.apply_retention(sessions.policies.policy(), sessions.shared.trail)


class _InUse:
    """A live view, so that a session that opens meanwhile keeps its scratch folder."""

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    def __contains__(self, name: object) -> bool:
        spares, open_now = self._sessions.shared.spares, self._sessions.by_id
        return name in spares.scratch_names() or any(
            each.scratch_name == name for each in list(open_now.values())
        )


async def _keep_tidy(sessions: Sessions, age_seconds: float) -> None:
    await asyncio.sleep(1)  # the first request goes first
    while True:
        sessions.close_idle()
        forget_unused(_TIDY_SECONDS)
        in_use = [session.workspace for session in sessions.by_id.values()]
        await sessions.shared.machine.prune_layers(in_use, age_seconds)
        try:
            await asyncio.to_thread(sessions.shared.checkpoints.prune, _InUse(sessions))
        except CheckpointError as error:
            log.error("%s", error)
        await asyncio.sleep(_TIDY_SECONDS)
