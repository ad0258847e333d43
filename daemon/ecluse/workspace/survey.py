"""All that is secret or protected in one folder, at one moment."""

import os
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from ecluse.disk.paths import around, links_along, outermost, stamp
from ecluse.workspace import hooks
from ecluse.workspace.classes import Classes
from ecluse.workspace.contents import without_git_logins
from ecluse.workspace.git import GitError
from ecluse.workspace.git_settings import settings_files
from ecluse.workspace.repository import Repository, innermost
from ecluse_classifiers.facts import PROTECTED
from ecluse_classifiers.files import Kind
from ecluse_classifiers.places import is_within


class Survey(Struct, frozen=True, eq=False):
    root: str
    hidden: Sequence[str] = ()  # secrets that git does not track
    unreadable: Sequence[str] = ()  # those that it does, so that it must not take them for changed
    redacted: dict[str, bytes] = {}  # git's settings that hold a login, with their text less it
    named: Sequence[str] = ()  # protected for their names
    controls: Sequence[str] = ()  # hooks and settings within git folders
    referenced: Sequence[str] = ()  # what those and symlinks lead to in the root; some are absent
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


def take_survey(classes: Classes, found: Mapping[str, Kind], is_watched: bool) -> Survey:
    """`found` is what the index holds."""
    root, stamps = classes.root, _Stamps()
    named = [path for path in found if _is_protected(classes, path, found[path])]
    tops = [path.removesuffix("/.git") for path in named if path.endswith("/.git")]
    within = [Repository.at(worktree, classes.git) for worktree in tops]
    enclosing = list(filter(None, [classes.repository(root)]))
    stamps.take(folder for each in within + enclosing for folder in each.folders)
    repositories = _trusted(within, root)

    targets = stamps.take(os.path.realpath(path) for path in named if found[path] is Kind.LINK)
    reasons = {path: PROTECTED for path in targets if not is_within(root, path)}
    for repository in dict.fromkeys(repositories + enclosing):
        reasons |= _referenced(repository, root, stamps) if repository.exists else {}
    controls = _controls(repositories, stamps)
    # What lies in a git folder is held with that folder, or as one of its controls.
    referenced = [
        path
        for path in reasons
        if is_within(path, root)
        and not any(is_within(path, control) for control in controls)
        and ("/.git/" not in path or os.path.lexists(path))
    ]

    candidates = [path for path in found if classes.places.may_be_secret(path, root)]
    stamps.take(path for path in candidates if not is_watched or found[path] is not Kind.FILE)
    settings = stamps.take(path for path in controls if os.path.basename(path).startswith("config"))
    return Survey(
        root,
        *_secrets(classes, candidates, found),
        {path: text for path in settings if (text := without_git_logins(path)) is not None},
        named,
        controls,
        referenced,
        reasons,
        repositories,
        list(stamps.items()),
    )


class _Stamps(dict[str, object]):
    def take(self, paths: Iterable[str]) -> list[str]:
        """Call it before reading them, so that a change in between shows. Gives the paths."""
        listed = list(paths)
        self.update({path: stamp(path) for path in listed if path not in self})
        return listed


def _referenced(repository: Repository, root: str, stamps: _Stamps) -> dict[str, str]:
    """The paths that its settings make protected, each with the reason."""
    stamps.take([f"{repository.common_folder}/hooks"])
    stamps.take(settings_files(repository.folders, repository.environment))
    try:
        paths = stamps.take(hooks.referenced(repository))
    except GitError as error:
        stamps[repository.git_folder] = object()  # so that git is asked again
        return {max(repository.worktree, root): f"may be a git hook, since {error}"}
    return {each: PROTECTED for p in paths for each in (os.path.realpath(p), *links_along(p))}


def _controls(repositories: Sequence[Repository], stamps: _Stamps) -> list[str]:
    holders = ("worktrees", "modules")
    stamps.take(f"{each.common_folder}/{name}" for each in repositories for name in holders)
    controls = list(dict.fromkeys(path for each in repositories for path in hooks.controls(each)))
    stamps.take(map(os.path.dirname, controls))
    return controls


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
