"""What git needs to remove, move and prune worktrees, beyond the paths that a command names."""

import os
from collections.abc import Iterator

from ecluse.grants.model import PathGrant, Reach
from ecluse.workspace.worktrees import Worktree, linked_worktrees
from ecluse_classifiers.analysis import Access, Analysis
from ecluse_classifiers.context import Context
from ecluse_classifiers.places import is_within

_PRUNING = {("worktree", "prune"), ("gc",), ("maintenance", "run")}
_REMOVING, _MOVING, _REPAIRING = (("worktree", name) for name in ("remove", "move", "repair"))


class WorktreeChanges:
    def __init__(self, analysis: Analysis, context: Context) -> None:
        self._analysis, self._workspace = analysis, context.workspace
        self._calls = {
            index: call.words[: call.subcommands]
            for index, call in enumerate(analysis.invocations)
            if call.program == "git"
        }
        is_concerned = not {*_PRUNING, _REMOVING, _MOVING, _REPAIRING}.isdisjoint(
            self._calls.values()
        )
        repository = context.facts.repository(context.cwd) if is_concerned else None
        self._worktrees = linked_worktrees([repository.common_folder] if repository else [])

    def protected(self) -> Iterator[str]:
        """Git's records of the worktrees that go, and those worktrees' own files."""
        if not _PRUNING.isdisjoint(self._calls.values()):
            yield from (each.git_folder for each in self._worktrees if each.is_gone)
        for worktree in self._named(_REMOVING):
            yield from (worktree.git_folder, worktree.path)
        for worktree in self._named(_MOVING):
            yield worktree.path

    def paths(self, asked: bool) -> Iterator[PathGrant]:
        """Git also takes the end of a worktree's path for its name, which no analysis can know."""
        paths = {worktree.path for worktree in [*self._named(_REMOVING), *self._named(_MOVING)]}
        genuine = [each.path for each in self._worktrees if each.is_genuine]
        for path in (path for path in genuine if not is_within(path, self._workspace)):
            if asked and path in paths:
                yield PathGrant(path, Reach.ENTRY)
            elif _REPAIRING in self._calls.values():
                yield PathGrant(path, Reach.READ)

    def _named(self, subcommand: tuple[str, str]) -> Iterator[Worktree]:
        for index in (index for index, words in self._calls.items() if words == subcommand):
            effects = [effect for effect in self._analysis.paths if effect.invocation == index]
            deleted = {effect.path for effect in effects if effect.access is Access.DELETE}
            name = next(iter(self._analysis.invocations[index].words[2:]), None)
            by_name = [each for each in self._worktrees if each.path.endswith(f"/{name}")]
            by_path = [each for each in self._worktrees if each.path in deleted]
            for worktree in by_name if len(by_name) == 1 else by_path:
                if worktree.is_genuine or not os.path.lexists(worktree.path):
                    yield worktree
