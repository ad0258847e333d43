"""A deep preview without a daemon, for `ecluse check --deep`."""

import asyncio
import os

from ecluse import locations
from ecluse.api.changes import Preview
from ecluse.api.verdict import Situation
from ecluse.checkpoints.model import CheckpointError, new_id
from ecluse.checkpoints.preview import preview
from ecluse.checkpoints.store import Store
from ecluse.limits import Limits
from ecluse.policy.model import Policy
from ecluse.sandbox.machine import Machine
from ecluse.sandbox.mounts.scratch import remove_tree
from ecluse.sandbox.session import Sandbox
from ecluse.sessions.bans import LiveBans


def preview_alone(text: str, situation: Situation, policy: Policy) -> Preview:
    """Runs the command, so never pass one that is refused."""
    try:
        folder = Store(locations.state_folder()).scratch_folder(new_id())
    except CheckpointError as error:
        return Preview(unavailable=f"There is no preview: {error}")
    try:
        return asyncio.run(_preview(text, situation, policy, folder))
    finally:
        remove_tree(folder)


async def _preview(text: str, situation: Situation, policy: Policy, folder: str) -> Preview:
    machine = await Machine.detect()
    bans, limits = LiveBans(lambda: (situation, policy), {}, None), policy.cap(Limits())
    sandbox = Sandbox(machine, situation.workspace, folder, os.environ, policy.places, bans, limits)
    try:
        return await preview(sandbox, text, situation.cwd)
    finally:
        await sandbox.close()
        await machine.close()
