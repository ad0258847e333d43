"""Tells a folder that a build makes again from somebody's work with the same name."""

import os

from ecluse.checkpoints.entry import stamp
from ecluse.workspace.repository import Repository
from ecluse_classifiers.places import Names

# A plain word such as `target` can name anything. One of these shows that a tool made the folder.
_SIGNS = ("CACHEDIR.TAG", "pyvenv.cfg", "../Cargo.toml", "../pom.xml", "../build.sbt")


class Rebuildable:
    """In doubt a folder is not rebuildable, and so gets a copy."""

    def __init__(self, names: Names, state_folder: str) -> None:
        self._names = names
        self._state_folder = state_folder
        #: By repository: its index's stamp, and the folders that hold tracked files.
        self._tracked: dict[str, tuple[int, set[str] | None]] = {}

    def might_be(self, folder: str) -> bool:
        """By its name alone."""
        return folder.rpartition("/")[2] in self._names or folder == self._state_folder

    def among(self, folders: set[str]) -> set[str]:
        """Those of the folders that are rebuildable."""
        repositories: dict[str, str] = {"": ""}
        tracked: dict[str, set[str] | None] = {"": set()}
        found = folders & {self._state_folder}
        for folder in filter(self.might_be, folders - found):
            repository = _repository(folder.rpartition("/")[0], repositories)
            if repository not in tracked:
                tracked[repository] = self._tracked_folders(repository)
            sources = tracked[repository]
            if sources is not None and folder not in sources and _is_output(folder, repository):
                found.add(folder)
        return found

    def _tracked_folders(self, repository: str) -> set[str] | None:
        try:
            current = stamp(os.stat(f"{Repository.at(repository).git_folder}/index"))
        except (FileNotFoundError, NotADirectoryError):
            return set()
        except OSError:
            return None
        if repository not in self._tracked or self._tracked[repository][0] != current:
            files = Repository.at(repository).ask("ls-files", "-z")
            self._tracked[repository] = current, None if files is None else self._folders(files)
        folders = self._tracked[repository][1]
        return None if folders is None else {f"{repository}/{folder}" for folder in folders}

    def _folders(self, files: list[str]) -> set[str]:
        """The paths with a rebuildable name. A submodule is listed as a file, so files count."""
        paths: set[str] = set()
        for path in files:
            while path and path not in paths:
                paths.add(path)
                path = path.rpartition("/")[0]
        return set(filter(self.might_be, paths))


def _repository(folder: str, known: dict[str, str]) -> str:
    """The nearest repository at or above the folder, or ""."""
    passed = []
    while folder not in known:
        passed.append(folder)
        if os.access(f"{folder}/.git", os.F_OK):
            known[folder] = folder
        else:
            folder = folder.rpartition("/")[0]
    known.update(dict.fromkeys(passed, known[folder]))
    return known[folder]


def _is_output(folder: str, repository: str) -> bool:
    if not folder.rpartition("/")[2].isalpha():
        return True
    if any(os.access(f"{folder}/{sign}", os.F_OK) for sign in _SIGNS):
        return True
    if not repository:
        return False
    return Repository.at(repository).ask("check-ignore", "--quiet", "--", folder) is not None
