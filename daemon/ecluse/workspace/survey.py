"""What must be hidden and protected in one folder, at one moment."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from msgspec import Struct

from ecluse.disk.paths import stamp
from ecluse.workspace.index import Index
from ecluse.workspace.paths import Identity, around, identity
from ecluse.workspace.repository import Repository, holds
from ecluse_classifiers.places import is_within


class Survey(Struct, frozen=True, eq=False):
    root: str
    hidden: Sequence[str] = ()  # secrets that git does not track
    named: dict[str, Identity] = {}  # protected for their names
    controls: dict[str, Identity] = {}  # hooks and settings within git folders
    referenced: dict[str, Identity | None] = {}  # what those and symlinks lead to; None: absent
    repositories: Sequence[Repository] = ()
    stamps: Sequence[tuple[str, object]] = ()

    def is_stale(self) -> bool:
        """Whether something has changed that the index does not watch."""
        return any(stamp(path) != before for path, before in self.stamps)

    def repository_of(self, path: str) -> Repository | None:
        return innermost(self.repositories, path)

    def committed(self, paths: Iterable[str]) -> list[str]:
        groups = _by_repository(paths, self.repositories).items()
        return [file for each, group in groups if each for file in each.committed(group)]

    def committed_protected(self) -> list[str]:
        paths = [*self.named, *filter(self.referenced.get, self.referenced)]
        return self.committed(path for path in paths if os.path.basename(path) != ".git")


def take_survey(root: str, index: Index, once_hidden: Collection[str]) -> Survey:
    secrets, named = index.update()
    found = [Repository.at(os.path.dirname(p)) for p in named if os.path.basename(p) == ".git"]
    enclosing = [] if f"{root}/.git" in named else list(filter(None, [Repository.around(root)]))
    watched = [folder for repository in found + enclosing for folder in repository.folders]
    stamps = [(path, stamp(path)) for path in watched]
    repositories = _trusted(found, root)
    links = [os.path.realpath(path) for path, (_, _, link) in named.items() if link]
    led_to = links + [path for repository in repositories for path in repository.referenced()]
    referenced = {
        path: _identity(path) for path in led_to if is_within(path, root) and path != root
    }
    stamps += [(path, None) for path in referenced if referenced[path] is None]
    controls = {path: _identity(path) for each in repositories for path in each.controls()}
    return Survey(
        root,
        _untracked(_through_links(secrets, root), repositories + enclosing, once_hidden),
        named,
        {path: key for path, key in controls.items() if key is not None},
        referenced,
        repositories,
        stamps,
    )


def _trusted(found: list[Repository], root: str) -> list[Repository]:
    """Git folders get mounted, so a nested `.git` file may not lead just anywhere."""
    top = [each for each in found if each.worktree == root and each.exists]
    areas = [root, *(folder for repository in top for folder in repository.folders)]
    return [
        each
        for each in found
        if all(any(is_within(folder, area) for area in areas) for folder in each.folders)
        or (each.is_linked and each.exists and not is_within(each.git_folder, root))
    ]


def _through_links(secrets: list[str], root: str) -> list[str]:
    """Nothing can be mounted over a symlink, so the file that it leads to is hidden."""
    targets = [os.path.realpath(path) for path in secrets if os.path.islink(path)]
    files = [t for t in targets if is_within(t, root) and os.path.isfile(t) and "/.git/" not in t]
    return [path for path in secrets if not os.path.islink(path)] + files


def _untracked(
    secrets: list[str], repositories: list[Repository], once_hidden: Collection[str]
) -> list[str]:
    """Hiding a tracked file would let `git add -A` record it as emptied."""
    hidden = []
    for repository, paths in _by_repository(secrets, repositories).items():
        tracked = repository.tracked(paths) if repository else {}
        for path in paths:
            files = [path] if path in tracked else [f for f in tracked if is_within(f, path)]
            # A command can put any name in the index, but not contents that it never saw.
            shown = [
                file
                for file in files
                if (path not in once_hidden and file not in once_hidden)
                or holds(file, tracked[file])
            ]
            hidden += around(path, shown)
    return sorted(set(hidden))


def _by_repository(
    paths: Iterable[str], repositories: Sequence[Repository]
) -> dict[Repository | None, list[str]]:
    groups = defaultdict(list)
    for path in paths:
        groups[innermost(repositories, path)].append(path)
    return groups


def innermost(repositories: Sequence[Repository], path: str) -> Repository | None:
    holding = [each for each in repositories if is_within(path, each.worktree)]
    return max(holding, key=lambda each: len(each.worktree), default=None)


def _identity(path: str) -> Identity | None:
    with suppress(OSError):
        os.lstat(path)
        return identity(path)
    return None
