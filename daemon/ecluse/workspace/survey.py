"""All that is secret or protected in one folder, at one moment."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from ecluse.disk.paths import links_along, outermost, stamp
from ecluse.workspace import hooks
from ecluse.workspace.classes import Classes
from ecluse.workspace.contents import holds, without_git_logins
from ecluse.workspace.git import GitError
from ecluse.workspace.git_settings import settings_files
from ecluse.workspace.paths import Identity, around, identity
from ecluse.workspace.repository import Repository, innermost
from ecluse_classifiers.facts import PROTECTED
from ecluse_classifiers.files import Kind
from ecluse_classifiers.places import is_within


class Survey(Struct, frozen=True, eq=False):
    root: str
    hidden: Sequence[str] = ()  # secrets that git does not track
    unreadable: Sequence[str] = ()  # those that it does, so that it must not take them for changed
    redacted: dict[
        str, bytes
    ] = {}  # git's settings files that hold a login, with their text less it
    named: dict[str, Identity] = {}  # protected for their names
    controls: dict[str, Identity] = {}  # hooks and settings within git folders
    referenced: dict[str, Identity | None] = {}  # what those and symlinks lead to; None: absent
    reasons: dict[str, str] = {}  # why each of those is protected, and the like outside the root
    repositories: Sequence[Repository] = ()
    stamps: Sequence[tuple[str, object]] = ()

    @property
    def secrets(self) -> list[str]:
        return [*self.hidden, *self.unreadable, *self.redacted]

    def is_stale(self) -> bool:
        """Whether something has changed that the index does not watch."""
        return any(stamp(path) != before for path, before in self.stamps)

    def repository_of(self, path: str) -> Repository | None:
        return innermost(self.repositories, path)

    def committed(self, paths: Sequence[str]) -> list[str]:
        """The files at or below these paths that are just as the last commit has them."""
        files: dict[str, str] = {}
        for repository in self.repositories:
            if group := [path for path in paths if self.repository_of(path) is repository]:
                with suppress(GitError):
                    files |= repository.committed(group)
        return [file for file in files if holds(file, files[file])]

    def committed_protected(self) -> list[str]:
        paths = [*self.named, *filter(self.referenced.get, self.referenced)]
        return self.committed([path for path in paths if os.path.basename(path) != ".git"])


def take_survey(classes: Classes, found: Mapping[str, Kind], is_watched: bool) -> Survey:
    """`found` is what the index holds."""
    root, stamps = classes.root, dict[str, object]()

    def note(paths: Sequence[str]) -> Sequence[str]:
        stamps.update({path: stamp(path) for path in paths if path not in stamps})
        return paths

    named = _identities([path for path in found if _is_protected(classes, path, found[path])])
    nested = [path.removesuffix("/.git") for path in named if path.endswith("/.git")]
    nested_repositories = [Repository.at(worktree, classes.git) for worktree in nested]
    top = list(filter(None, [classes.repository(root)]))
    note([folder for each in nested_repositories + top for folder in each.folders])
    repositories = _trusted(nested_repositories, root)
    usable = [each for each in dict.fromkeys(repositories + top) if each.exists]
    links = [path for path in named if found[path] is Kind.LINK]
    reasons = {os.path.realpath(path): PROTECTED for path in links}
    reasons = {path: PROTECTED for path in reasons if not is_within(root, path)}
    for repository in usable:
        note(
            [f"{repository.common_folder}/hooks", *settings_files(repository.folders, classes.git)]
        )
        try:
            for path in note(hooks.referenced(repository)):
                reasons |= dict.fromkeys([os.path.realpath(path), *links_along(path)], PROTECTED)
        except GitError as error:
            reasons[max(repository.worktree, root)] = (
                f"may be a git hook, for all that is known: {error}"
            )
    controls = _identities([path for each in repositories for path in hooks.controls(each)])
    note(
        [
            f"{each.common_folder}/{name}"
            for each in repositories
            for name in ("worktrees", "modules")
        ]
    )
    note([os.path.dirname(path) for path in controls])
    settings = note([p for p in controls if os.path.basename(p).startswith("config")])
    candidates = [path for path in found if classes.places.may_be_secret(path, root)]
    note([path for path in candidates if not is_watched or found[path] is not Kind.FILE])
    hidden, unreadable = _secrets(classes, candidates, found)
    # What `.git` holds is covered as a whole, or by its controls.
    inside = [
        p for p in reasons if is_within(p, root) and not any(is_within(p, c) for c in controls)
    ]
    return Survey(
        root,
        hidden,
        unreadable,
        {path: text for path in settings if (text := without_git_logins(path)) is not None},
        named,
        controls,
        {
            path: _identities([path]).get(path)
            for path in inside
            if "/.git/" not in path or os.path.lexists(path)
        },
        reasons,
        repositories,
        list(stamps.items()),
    )


def link_targets(classes: Classes, found: Mapping[str, Kind]) -> list[str]:
    """Nothing can be mounted over a symlink, so what a secret one leads to is secret."""
    links = [path for path in found if found[path] is Kind.LINK and classes.looks_secret(path)]
    targets = {os.path.realpath(link): link for link in links}
    return [
        target
        for target, link in targets.items()
        if is_within(target, classes.root)
        and not is_within(link, target)
        and "/.git/" not in target
    ]


def _is_protected(classes: Classes, path: str, kind: Kind) -> bool:
    """Whether protection begins at this path."""
    places = classes.places
    # A symlink with such a name could lead a longer pattern to a folder of any name.
    is_leading = kind is Kind.LINK and path.rpartition("/")[2] in places.protected_parents
    begins = places.is_protected(path, os.path.dirname(path)) or is_leading
    return begins and not classes.is_in_rebuildable(path)


def _secrets(
    classes: Classes, candidates: list[str], found: Mapping[str, Kind]
) -> tuple[list[str], list[str]]:
    """The untracked ones, and the tracked ones."""
    paths = [path for path in candidates if found[path] is not Kind.LINK]
    targets = filter(os.path.exists, link_targets(classes, found))
    paths = outermost([*filter(classes.looks_secret, paths), *targets])
    tracked = classes.tracked(paths)
    hidden = [part for path in paths for part in around(path, _within(tracked, path, found))]
    return sorted(hidden), sorted(filter(os.path.isfile, tracked.keys() - classes.fixtures(paths)))


def _within(tracked: Mapping[str, str], path: str, found: Mapping[str, Kind]) -> list[str]:
    if found.get(path) is Kind.FILE:
        return [path] if path in tracked else []
    return [file for file in tracked if is_within(file, path)]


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


def _identities(paths: Sequence[str]) -> dict[str, Identity]:
    """Of those that exist."""
    found = {}
    for path in paths:
        with suppress(OSError):
            os.lstat(path)
            found[path] = identity(path)
    return found
