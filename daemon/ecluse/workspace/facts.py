"""What a path is, for one decision. The classifier's `Context` carries this."""

import os
from collections.abc import Collection
from functools import cached_property

from ecluse.workspace.classes import Classes
from ecluse.workspace.contents import without_git_logins
from ecluse.workspace.git_settings import ListedSettings, settings_in
from ecluse.workspace.model import Workspace
from ecluse.workspace.survey import Survey
from ecluse_classifiers.facts import PROTECTED, FurtherFolder
from ecluse_classifiers.places import is_within


class Facts(Classes):
    """Adds to the rules for one path what only a look at the whole workspace can tell."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace.root, workspace.places, workspace.git)
        self.workspace = workspace

    def is_secret(self, path: str) -> bool:
        if self.looks_secret(path):
            if not os.path.islink(path) or not is_within(real := os.path.realpath(path), self.root):
                return path not in self.fixtures([path])
            path = real  # a link is as secret as what it leads to
        elif not (targets := self._secret_link_targets) or not any(
            is_within(path, each) for each in targets
        ):
            return False
        return path not in self.fixtures([path])

    def protection(self, path: str) -> str:
        if self.is_protected(path):
            return PROTECTED
        for named, reason in self._survey.reasons.items():
            if is_within(path, named):
                return reason
        return ""

    def secrets_below(self, folder: str) -> list[str]:
        return _below(self.workspace.survey_below(folder).secrets, folder)

    def protected_below(self, folder: str) -> list[str]:
        survey = self.workspace.survey_below(folder)
        return _below([*survey.named, *filter(os.path.lexists, survey.reasons)], folder)

    def further_folder(self, path: str) -> FurtherFolder | None:
        return None

    def git_settings(self, folder: str) -> ListedSettings:
        repository = self.repository(folder)
        is_usable = repository is not None and repository.exists
        return repository.settings() if repository and is_usable else settings_in("/", (), self.git)

    def git_login_files(self, folder: str) -> list[str]:
        files = self.git_settings(folder).files
        return [path for path in files if without_git_logins(path) is not None]

    def tracked_secrets(self) -> Collection[str]:
        return self._survey.unreadable

    @cached_property
    def _survey(self) -> Survey:
        return self.workspace.survey(at_once=False)

    @cached_property
    def _secret_link_targets(self) -> Collection[str]:
        return self.workspace.secret_link_targets()


def _below(paths: Collection[str], folder: str) -> list[str]:
    return [path for path in dict.fromkeys(paths) if path != folder and is_within(path, folder)]
