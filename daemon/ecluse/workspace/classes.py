"""The rules that say whether one path is secret, protected or rebuildable."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

from ecluse.disk.paths import between
from ecluse.workspace.contents import holds_login, is_fixture, without_git_logins
from ecluse.workspace.git import GitEnvironment, GitError
from ecluse.workspace.repository import Repository
from ecluse_classifiers.places import Places, is_within

# A plain word such as `target` can name anything. One of these shows that a tool made the folder.
_SIGNS = ("CACHEDIR.TAG", "pyvenv.cfg", "../Cargo.toml", "../pom.xml", "../build.sbt")
_GIT_SETTINGS = ("/config", "/config.worktree")


class Classes:
    """It remembers what it has found out, so use one for a single decision or survey.

    Where git gives no answer, a path is untracked, not ignored and not rebuildable.
    """

    def __init__(self, root: str, places: Places, git: GitEnvironment) -> None:
        self.root, self.places, self.git = root, places, git
        self._repositories: dict[str, Repository | None] = {}
        self._rebuildable: dict[str, bool] = {}

    def repository(self, folder: str) -> Repository | None:
        if folder not in self._repositories:
            self._repositories[folder] = Repository.around(folder, self.git)
        return self._repositories[folder]

    def tracked(self, paths: Collection[str]) -> dict[str, str]:
        """The files that git tracks at or below these paths, with their object ids."""
        found: dict[str, str] = {}
        for repository, group in self._by_repository(paths).items():
            with suppress(GitError):
                found |= repository.tracked(group)
        return found

    def ignored(self, paths: Collection[str]) -> set[str]:
        found: set[str] = set()
        for repository, group in self._by_repository(paths).items():
            with suppress(GitError):
                found |= repository.ignored(group)
        return found

    def is_rebuildable(self, folder: str) -> bool:
        if folder.rpartition("/")[2] not in self.places.rebuildable:
            return False
        if folder not in self._rebuildable:
            self._rebuildable[folder] = self._is_output(folder)
        return self._rebuildable[folder]

    def is_in_rebuildable(self, path: str) -> bool:
        return any(map(self.is_rebuildable, self._folders_above(path)))

    def tracks_packages(self, paths: Iterable[str]) -> bool:
        """Whether one of them is named like a folder of installed packages, and holds source."""
        named = [path for path in paths if path.rpartition("/")[2] in self.places.packages]
        return bool(self.tracked(named))

    def is_protected(self, path: str) -> bool:
        """By its name. Packages and build output carry such names, and nothing there obeys them."""
        start = len(self.root) if is_within(path, self.root) else 0
        named = self.places.protected.match(path, start)
        return named is not None and not self.is_in_rebuildable(named)

    def is_secret(self, path: str) -> bool:
        return self.looks_secret(path) and not self.fixtures([path])

    def looks_secret(self, path: str) -> bool:
        """By its name or its contents, before it is known whether git tracks it."""
        places = self.places
        if places.is_secret(path, self.root):
            return self.is_policys_secret(path) or not (
                self._is_venv(path) or self._is_packaged(path)
            )
        if path.endswith(_GIT_SETTINGS) and "/.git/" in path:
            return without_git_logins(path) is not None
        return places.may_hold_login(path) and not self._is_packaged(path) and holds_login(path)

    def is_policys_secret(self, path: str) -> bool:
        start = len(self.root) if is_within(path, self.root) else 0
        return self.places.added_secret.match(path, start) is not None

    def fixtures(self, paths: Collection[str]) -> set[str]:
        """The tracked files at or below these paths that hold no credential which git lacks."""
        found = set()
        inside = [path for path in paths if is_within(path, self.root)]
        for repository, group in self._by_repository(inside).items():
            with suppress(GitError):
                for file, object_id in repository.tracked(group).items():
                    if not self.is_policys_secret(file) and is_fixture(repository, file, object_id):
                        found.add(file)
        return found

    def _is_output(self, folder: str) -> bool:
        repository = self.repository(folder.rpartition("/")[0] or "/")
        try:
            if os.path.lexists(f"{folder}/.git") or (repository and repository.tracked([folder])):
                return False
            if not folder.rpartition("/")[2].isalpha():
                return True
            if any(os.access(f"{folder}/{sign}", os.F_OK) for sign in _SIGNS):
                return True
            return repository is not None and bool(repository.ignored([f"{folder}/"]))
        except GitError:
            return False

    def _is_packaged(self, path: str) -> bool:
        """Installed packages hold certificates and test keys, and none of the user's."""
        above = self._folders_above(path)[:-1]
        named = (each for each in above if each.rpartition("/")[2] in self.places.packages)
        return any(map(self.is_rebuildable, named))

    def _is_venv(self, path: str) -> bool:
        """A virtual environment is often called `.env`."""
        named = self.places.secret.match(path, len(self.root) if is_within(path, self.root) else 0)
        if not named or not named.endswith("env") or not os.path.isfile(f"{named}/pyvenv.cfg"):
            return False
        return not self.places.is_secret(path, named) or self._is_packaged(path)

    def _folders_above(self, path: str) -> list[str]:
        """In the workspace, from the top down: the outermost one often settles a question."""
        return list(between(self.root, path))[::-1] if is_within(path, self.root) else []

    def _by_repository(self, paths: Iterable[str]) -> dict[Repository, list[str]]:
        groups = defaultdict(list)
        for path in paths:
            if repository := self.repository(path.rstrip("/").rpartition("/")[0] or "/"):
                groups[repository].append(path)
        return groups
