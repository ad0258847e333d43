"""The folders beside a workspace that its session may use without asking."""

import os
from collections.abc import Sequence
from functools import cached_property

from ecluse.api.verdict import Folder
from ecluse.workspace.facts import Facts
from ecluse.workspace.model import Workspace, shared
from ecluse.workspace.root import objection_to
from ecluse.workspace.worktrees import other_worktrees
from ecluse_classifiers.evaluate.paths.overlay import resolve
from ecluse_classifiers.facts import FurtherFolder
from ecluse_classifiers.files import RealFileSystem
from ecluse_classifiers.places import is_within

_FILES = RealFileSystem()


class FactsWithFolders(Facts):
    """A further folder has secrets and protected paths of its own, as a workspace has."""

    def __init__(self, workspace: Workspace, folders: Sequence[Folder], state_folder: str) -> None:
        super().__init__(workspace)
        self._folders, self._state_folder = folders, state_folder
        self._facts: dict[str, Facts] = {}

    def further_folder(self, path: str) -> FurtherFolder | None:
        """The innermost, so that a read-only folder in a writable one stays read-only."""
        if is_within(path, self.root):
            return None
        if given := [each for each in self._folders if is_within(path, each.path)]:
            found = max(given, key=lambda each: (len(each.path), each.writable))
            return FurtherFolder(found.path, found.writable)
        if not path.startswith(self._beside):
            return None
        holding = (each for each in self._beside if is_within(path, each))
        return next(map(FurtherFolder, filter(self._is_readable, holding)), None)

    def is_secret(self, path: str) -> bool:
        other = None if path.startswith(self.root + "/") else self._facts_for(path)
        return other.is_secret(path) if other else super().is_secret(path)

    def protection(self, path: str) -> str:
        other = self._facts_for(path)
        return super().protection(path) or (other.protection(path) if other else "")

    def secrets_below(self, folder: str) -> list[str]:
        other = self._facts_for(folder)
        return other.secrets_below(folder) if other else super().secrets_below(folder)

    def protected_below(self, folder: str) -> list[str]:
        other = self._facts_for(folder)
        return other.protected_below(folder) if other else super().protected_below(folder)

    def _facts_for(self, path: str) -> Facts | None:
        if (folder := self.further_folder(path)) is None:
            return None
        if folder.path not in self._facts:
            model = shared(folder.path, self.places, self.git, self._state_folder)
            self._facts[folder.path] = Facts(model)
        return self._facts[folder.path]

    @cached_property
    def _beside(self) -> tuple[str, ...]:
        """The agents' skills and plugins, and the repository's other worktrees."""
        repository = self.repository(self.root)
        found = _real_paths(self.places.home, self.places.agents_folders)
        return (*found, *(other_worktrees(repository) if repository else ()))

    def _is_readable(self, folder: str) -> bool:
        return not objection_to(folder) and not self.places.is_secret(folder)


def _real_paths(home: str, paths: Sequence[str]) -> list[str]:
    """Of paths in the home folder. Most agents are not installed, which one look shows."""
    real, found = resolve(_FILES, "/", home).rstrip("/"), []
    for path in paths:
        below = path[len(home) + 1 :]
        top = f"{real}/{below.partition('/')[0]}"
        may_lead_elsewhere = os.access(top, os.F_OK, follow_symlinks=False)
        found.append(resolve(_FILES, real, below) if may_lead_elsewhere else f"{real}/{below}")
    return found
