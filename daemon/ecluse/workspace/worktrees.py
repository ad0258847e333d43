"""The worktrees that a repository has registered."""

import os
from collections.abc import Iterable

from msgspec import Struct

from ecluse.disk.paths import entries
from ecluse.workspace.git_settings import text_of
from ecluse.workspace.repository import Repository, followed


class Worktree(Struct, frozen=True):
    """What git's records say of a linked worktree. A command that may change git can forge them."""

    git_folder: str  # its records: `worktrees/NAME` in the repository's git folder
    dot_git: str  # as they spell it. Git takes the worktree for gone if nothing is there

    @property
    def path(self) -> str:
        return os.path.realpath(os.path.dirname(self.dot_git))

    @property
    def is_gone(self) -> bool:
        return not os.path.lexists(self.dot_git)

    @property
    def is_genuine(self) -> bool:
        """Whether the folder names those records in turn."""
        return followed(f"{self.path}/.git", "gitdir: ") == self.git_folder


def linked_worktrees(git_folders: Iterable[str]) -> list[Worktree]:
    found = []
    for records in (path for each in git_folders for path in entries(f"{each}/worktrees")):
        named = os.fsdecode(text_of(f"{records}/gitdir")).rstrip("\r\n").replace("\0", "")
        if not os.path.islink(records):
            found.append(Worktree(records, os.path.normpath(os.path.join(records, named or "-"))))
    return found


def other_worktrees(repository: Repository) -> list[str]:
    """The real folders of its main and linked worktrees, but for its own."""
    common = repository.common_folder
    if repository.git_folder != common and not repository.is_linked:
        return []  # a forged `.git` file could lead to any repository
    found = [each.path for each in linked_worktrees([common]) if each.is_genuine]
    if repository.is_linked and common.endswith("/.git"):
        found.append(os.path.dirname(common))
    return [path for path in found if path != repository.worktree]


def counterparts(folder: str) -> list[str]:
    """The same folder in each of its repository's other worktrees."""
    repository = Repository.around(folder)
    if repository is None or not os.path.isdir(f"{repository.common_folder}/worktrees"):
        return []
    return [top + folder.removeprefix(repository.worktree) for top in other_worktrees(repository)]
