"""Deep preview: runs a command on a throwaway overlay, with no network and no grants.

It does run the command, so callers decide first and never pass one that is refused.
"""

import asyncio
import os
import shlex
import stat
from collections.abc import Callable, Collection

from msgspec.structs import replace

from ecluse.api.changes import Preview
from ecluse.api.jobs import Outcome
from ecluse.checkpoints.database import make_private_folder
from ecluse.checkpoints.entry import PathState, Step, is_file, lineage
from ecluse.checkpoints.model import new_id
from ecluse.checkpoints.review import Review
from ecluse.checkpoints.tree import Tree
from ecluse.grants.model import Grants
from ecluse.sandbox.model import Activity, Command, Intent, SandboxError
from ecluse.sandbox.mounts.scratch import remove_tree
from ecluse.sandbox.session import Sandbox
from ecluse.text.diffs import MAX_COMPARED_BYTES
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
        overlay = _Overlay(sandbox.workspace, folder)
        outcome = await _run(sandbox, text, cwd, overlay)
        return outcome, await asyncio.to_thread(_changes, sandbox, overlay)
    finally:
        await asyncio.to_thread(remove_tree, folder)


async def _run(sandbox: Sandbox, text: str, cwd: str, overlay: "_Overlay") -> Outcome:
    limits = replace(sandbox.limits, wall_time=min(sandbox.limits.wall_time, MAX_SECONDS))
    grants = Grants(write_workspace=True)
    job = await sandbox.start(
        Command(text, cwd, grants, limits, preview=overlay.folder, recorder=overlay)
    )
    job.detach()
    try:
        return await job.wait()
    finally:
        await job.kill()


def _changes(sandbox: Sandbox, overlay: "_Overlay") -> Preview:
    classes, (hidden, _) = sandbox.model.classes(), sandbox.bans.paths()

    def is_withheld(path: str) -> bool:
        return classes.looks_secret(path) or any(is_within(path, each) for each in hidden)

    review, steps = Review(classes, overlay.read), overlay.steps()
    report = review.report(steps)
    diff = "".join(each.text for each in review.diffs(steps, is_withheld))
    return Preview(report.changes[:MAX_LISTED], report.secrets[:MAX_LISTED], diff)


class _Overlay:
    """Notes the paths that the command writes. The workspace itself keeps their old bytes."""

    unsettled: Collection[str] = ()

    def __init__(self, root: str, folder: str) -> None:
        self.folder = folder
        self.activity: Callable[[], Activity | None] = lambda: None
        self._root, self._upper = root, f"{folder}/upper"
        self._lower_tree, self._upper_tree = Tree(), Tree(f"{folder}/loans")
        self._written: set[str] = set()
        self._removed: set[str] = set()
        self._places: dict[PathState, tuple[Tree, str]] = {}

    def before(self, path: str, status: os.stat_result | None, intent: Intent) -> None:
        if is_within(path, self._root):
            self._written.add(path)
            if intent in (Intent.REMOVE, Intent.MOVE):
                self._removed.add(path)

    def expect(self, intent: Intent, path: str, source: str = "") -> None:
        pass

    def settle(self, is_urgent: Callable[[], bool] = bool) -> None:
        """Nobody else writes to the overlay, so its end is soon enough."""

    def steps(self) -> list[Step]:
        steps = []
        for path in sorted(self._written):
            before = self._look(self._lower_tree, path)
            after = self._look(self._upper_tree, self._upper + path[len(self._root) :])
            if after is None and self._is_shown_through(path):
                continue
            is_whiteout = after is not None and after.kind == stat.S_IFCHR
            steps.append(Step(path, before, None if is_whiteout else after))
        return [step for step in steps if step.changes]

    def read(self, _: str, state: PathState | None) -> bytes | None:
        if state is None or not is_file(state) or state.content is None:
            return None
        tree, path = self._places[state]
        with tree.open(path) as file:
            return file.read(MAX_COMPARED_BYTES)

    def _is_shown_through(self, path: str) -> bool:
        """Whether the workspace's entry is still seen, where the upper folder has none."""
        for folder in self._removed.intersection(lineage(os.path.dirname(path), self._root)):
            upper = self._upper + folder[len(self._root) :]
            if (status := self._upper_tree.status(upper)) is None:
                continue
            if not stat.S_ISDIR(status.st_mode) or "user.overlay.opaque" in os.listxattr(upper):
                return False
        return True

    def _look(self, tree: Tree, path: str) -> PathState | None:
        if state := tree.look(path, MAX_COMPARED_BYTES):
            self._places[state] = tree, path
        return state
