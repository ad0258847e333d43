"""Deep preview: runs a command on a throwaway overlay, with no network and no grants.

It does run the command, so callers decide first and never pass one that is refused.
"""

import asyncio
import os
import shlex

from msgspec.structs import replace

from ecluse.api.changes import Preview
from ecluse.api.jobs import Outcome
from ecluse.checkpoints.database import make_private_folder
from ecluse.checkpoints.journal import new_id
from ecluse.checkpoints.model import Caps
from ecluse.checkpoints.overlay import UpperLayer
from ecluse.checkpoints.rebuildable import Rebuildable
from ecluse.checkpoints.review import Review
from ecluse.checkpoints.tree import Tree
from ecluse.grants.model import Grants
from ecluse.sandbox.model import Command, SandboxError
from ecluse.sandbox.mounts.scratch import remove_tree
from ecluse.sandbox.session import Sandbox
from ecluse.text.masking import Masker
from ecluse.text.terminal import one_line
from ecluse_classifiers.places import is_within

MAX_SECONDS = 60
MAX_LISTED = 1000
_MAX_LINE = 300


async def preview(sandbox: Sandbox, text: str, cwd: str) -> Preview:
    """Where there can be none, `unavailable` says why."""
    try:
        outcome, found = await _try(sandbox, text, cwd)
    except (SandboxError, OSError) as error:
        return Preview(unavailable=f"There is no preview: {error}")
    masker = Masker(text)
    programs = dict.fromkeys(shlex.join(each.argv) for each in outcome.execs)
    return replace(
        found,
        programs=tuple(one_line(masker.mask(line), _MAX_LINE) for line in programs)[:MAX_LISTED],
        refused=tuple(masker.mask(each.message) for each in outcome.blocked),
        exit_status=outcome.status,
    )


async def _try(sandbox: Sandbox, text: str, cwd: str) -> tuple[Outcome, Preview]:
    folder = os.path.join(os.path.dirname(sandbox.scratch), f"preview-{new_id()}")
    make_private_folder(folder)
    try:
        outcome = await _run(sandbox, text, cwd, folder)
        return outcome, await asyncio.to_thread(_changes, sandbox, folder)
    finally:
        await asyncio.to_thread(remove_tree, folder)


async def _run(sandbox: Sandbox, text: str, cwd: str, folder: str) -> Outcome:
    limits = replace(sandbox.limits, wall_time=min(sandbox.limits.wall_time, MAX_SECONDS))
    job = await sandbox.start(
        Command(text, cwd, Grants(write_workspace=True), limits, preview=folder)
    )
    job.detach()
    try:
        return await job.wait()
    finally:
        await job.kill()


def _changes(sandbox: Sandbox, folder: str) -> Preview:
    workspace, places = sandbox.workspace, sandbox.places
    hidden, _ = sandbox.bans.paths()

    def is_withheld(path: str) -> bool:
        return places.is_secret(path, workspace) or any(is_within(path, each) for each in hidden)

    upper = Tree(f"{folder}/upper", ledger=f"{folder}/loans")
    rebuildable = Rebuildable(places, state_folder="")
    overlay = UpperLayer(Tree(workspace), upper, rebuildable, Caps().file_bytes)
    review = Review(workspace, places, overlay.read)
    steps = overlay.steps()
    report = review.report(steps)
    diff = "".join(each.text for each in review.diffs(steps, is_withheld))
    return Preview(report.changes[:MAX_LISTED], report.secrets[:MAX_LISTED], diff)
