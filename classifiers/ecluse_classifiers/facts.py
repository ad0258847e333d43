"""What the classifier is told of a workspace. `ecluse.workspace` has the answers that ask git."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

from ecluse_classifiers.files import FileSystem, walk
from ecluse_classifiers.places import Places

PROTECTED = "decides what later runs outside the sandbox"


class GitSettings:
    """Git's settings in the order in which it reads them. Keys are spelled as git lists them."""

    def __init__(self, entries: Sequence[tuple[str, str]] = ()) -> None:
        self.entries = entries

    @cached_property
    def last(self) -> dict[str, str]:
        return dict(self.entries)

    def get(self, key: str, default: str = "") -> str:
        return self.last.get(key, default)

    def all(self, key: str) -> list[str]:
        return [value for name, value in self.entries if name == key]


class FurtherFolder(NamedTuple):
    """A folder beside the workspace that may be used without asking."""

    path: str
    writable: bool = False


class RepositoryFacts(Protocol):
    @property
    def worktree(self) -> str: ...

    @property
    def common_folder(self) -> str:
        """The git folder that all of its worktrees share."""

    @property
    def folders(self) -> Sequence[str]:
        """That one, and its own if it is a linked worktree."""

    def branch(self) -> str:
        """Empty when HEAD is detached."""

    def references(self, name: str) -> dict[str, str]:
        """The full names that a short one may mean, each with the one that it stands for."""


class WorkspaceFacts(Protocol):
    """Paths are absolute and normalised. They need not exist, or lie in the workspace."""

    def is_secret(self, path: str) -> bool: ...

    def protection(self, path: str) -> str:
        """Why changing the path needs a person, to follow "which". Empty if it does not."""

    def is_rebuildable(self, folder: str) -> bool:
        """Whether a build or an install makes the folder again."""

    def secrets_below(self, folder: str) -> Collection[str]: ...

    def protected_below(self, folder: str) -> Collection[str]: ...

    def tracked(self, paths: Collection[str]) -> Collection[str]:
        """The files that git tracks at or below these paths."""

    def ignored(self, paths: Collection[str]) -> Collection[str]: ...

    def repository(self, folder: str) -> RepositoryFacts | None:
        """The one that git finds from this folder."""

    def git_settings(self, folder: str) -> GitSettings: ...

    def git_login_files(self, folder: str) -> Collection[str]:
        """The files among those settings that hold a login."""

    def tracked_secrets(self) -> Collection[str]:
        """The secret files that git tracks."""

    def further_folder(self, path: str) -> FurtherFolder | None:
        """The one that holds a real path outside the workspace."""


class NameFacts:
    """What names alone tell. It knows of no repository."""

    def __init__(self, workspace: str, places: Places, files: FileSystem) -> None:
        self._workspace, self._places, self._files = workspace, places, files

    def is_secret(self, path: str) -> bool:
        return self._places.is_secret(path, self._workspace) or self._places.may_hold_login(path)

    def protection(self, path: str) -> str:
        return PROTECTED if self._places.is_protected(path, self._workspace) else ""

    def is_rebuildable(self, folder: str) -> bool:
        return folder.rpartition("/")[2] in self._places.rebuildable

    def secrets_below(self, folder: str) -> list[str]:
        return list(filter(self.is_secret, self._below(folder)))

    def protected_below(self, folder: str) -> list[str]:
        return list(filter(self.protection, self._below(folder)))

    def tracked(self, paths: Collection[str]) -> Collection[str]:
        return ()

    def ignored(self, paths: Collection[str]) -> Collection[str]:
        return ()

    def repository(self, folder: str) -> RepositoryFacts | None:
        return None

    def git_settings(self, folder: str) -> GitSettings:
        return GitSettings()

    def git_login_files(self, folder: str) -> Collection[str]:
        return ()

    def tracked_secrets(self) -> Collection[str]:
        return ()

    def further_folder(self, path: str) -> None:
        return None

    def _below(self, top: str) -> list[str]:
        def enters(folder: str) -> bool:
            return folder.rpartition("/")[2] not in (".git", *self._places.packages)

        found = walk(top, self._files.entries, enters)
        return [f"{folder}/{name}" for folder, entries in found for name in entries]
