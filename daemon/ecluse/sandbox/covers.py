"""What is laid over a sandbox's view to hide secrets and to keep paths from change."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

from msgspec import Struct

from ecluse.disk.nofollow import open_parent
from ecluse.disk.paths import between
from ecluse.sandbox.access.grants import Grants
from ecluse.sandbox.access.mount import Kind
from ecluse.sandbox.inside.enter import FREEZE, HIDE, PIN, REPLACE
from ecluse.sandbox.view import View
from ecluse.sandbox.workspace.paths import around
from ecluse.sandbox.workspace.repository import Repository
from ecluse.sandbox.workspace.survey import Survey, innermost
from ecluse_classifiers.files import Kind as FileKind
from ecluse_classifiers.files import RealFileSystem
from ecluse_classifiers.places import Places, is_within

#: The paths that bans hide, and those that they keep from change.
Banned = tuple[Sequence[str], Sequence[str]]

_FILES = RealFileSystem()


class Cover(Struct, frozen=True, order=True):
    path: str  # as the sandbox sees it
    how: str
    text: bytes = b""  # what replaces the file


def covers_for(
    view: View,
    grants: Grants,
    surveys: Sequence[tuple[Survey, Grants, Sequence[str]]],
    places: Places,
    banned: Banned,
) -> frozenset[Cover]:
    """Each survey comes with the grants as they are spelled in its folder, and the files lent."""
    covers = _Covers(view)
    for how, paths in zip((HIDE, FREEZE), banned, strict=True):
        covers.add(how, paths)
        covers.add(
            how, [m.source for m in view.mounts if _is_in_banned_folder(m.source, m.target, paths)]
        )
    if view.wide:
        covers.add(HIDE, _disks())
        return covers.result()
    shown = [*grants.secrets, *(mount.target for mount in view.mounts)]
    for path in anchored_secrets(view, places):
        covers.add(HIDE, around(path, [p for p in shown if is_within(p, path)] + [*grants.secrets]))
    hidden = []
    for survey, local, lent in surveys:
        hidden += [part for path in survey.hidden for part in around(path, local.secrets)]
        _protect(covers, survey, local, lent)
    covers.add(HIDE, hidden)
    if grants.change_git or grants.rehearse_git:
        repositories = [each for survey, _, _ in surveys for each in survey.repositories]
        approved = [path for _, local, _ in surveys for path in local.protected]
        _keep_out_of_git(covers, hidden, repositories, approved)
    return covers.result()


def anchored_secrets(view: View, places: Places) -> list[str]:
    """The secrets with a fixed place, such as /etc/shadow, that the view would show."""
    found = (glob.glob(pattern, include_hidden=True) for pattern in _anchored_in(view, places))
    return [os.path.realpath(path) for paths in found for path in paths]


@lru_cache(maxsize=32)
def _anchored_in(view: View, places: Places) -> list[str]:
    anchored = [pattern for pattern in places.secret.patterns if pattern.startswith("/")]
    return [p for p in anchored if any(view.places_of(re.split(r"[^/]*[*?\[]", p)[0]))]


def _is_in_banned_folder(source: str, target: str, banned: Sequence[str]) -> bool:
    # The session's own folders lie in Ecluse's state, but are shown at other places.
    return source == target and any(is_within(source, path) for path in banned)


def _disks() -> list[str]:
    devices = _FILES.entries("/dev") or {}
    return [f"/dev/{name}" for name in devices if _FILES.kind(f"/dev/{name}") is FileKind.DISK]


def _protect(covers: "_Covers", survey: Survey, grants: Grants, lent: Sequence[str]) -> None:
    approved = [*grants.protected, *lent]
    git_folders = [folder for each in survey.repositories for folder in each.folders]
    opens_git = grants.change_git or grants.rehearse_git
    named = [path for path in survey.named if not (opens_git and path in git_folders)]
    # A moved or swapped parent is found afterwards, so these need no pins.
    covers.add(FREEZE, [part for path in named for part in around(path, approved)], pinned=False)
    inner = list(survey.controls) if opens_git else git_folders
    existing = [path for path, key in survey.referenced.items() if key is not None]
    covers.add(FREEZE, [part for path in inner + existing for part in around(path, approved)])


def _keep_out_of_git(
    covers: "_Covers", hidden: list[str], repositories: list[Repository], approved: list[str]
) -> None:
    """Git is told to ignore hidden files, or `git add -A` would record them as empty."""
    lines: dict[str, list[bytes]] = defaultdict(list)
    for path in hidden:
        if (repository := innermost(repositories, path)) and repository.exists:
            pattern = re.sub(r"[\\*?\[ ]", r"\\\g<0>", path.removeprefix(repository.worktree))
            exclude = f"{repository.common_folder}/info/exclude"
            lines[exclude].append(os.fsencode(pattern.replace("\n", "?")))
    for exclude, patterns in lines.items():
        if around(exclude, approved):
            with suppress(OSError), open_parent(exclude, create=True) as (folder, name):
                os.mknod(name, 0o644, dir_fd=folder)
            text = b"\n".join([_FILES.read(exclude, 1 << 24) or b"", *patterns, b""])
            covers.add(REPLACE, [exclude], text=text)


class _Covers:
    def __init__(self, view: View) -> None:
        self._view = view
        self._covers: set[Cover] = set()

    def add(self, how: str, paths: Iterable[str], pinned: bool = True, text: bytes = b"") -> None:
        """Pinning keeps the folders above a path from being renamed to carry it out of sight."""
        for real in paths:
            if os.path.realpath(real) != real:
                continue
            for place, mount in self._view.places_of(real):
                writable = mount.kind is not Kind.READ
                if writable or how != FREEZE:
                    self._covers.add(Cover(place, how, text))
                if writable and pinned:
                    self._covers.update(Cover(p, PIN) for p in between(mount.target, place))

    def result(self) -> frozenset[Cover]:
        """Without those that another makes needless."""
        hidden = {cover.path for cover in self._covers if cover.how == HIDE}
        frozen = {cover.path for cover in self._covers if cover.how == FREEZE}

        def is_needed(cover: Cover) -> bool:
            above = list(between("/", cover.path))
            if cover.how == HIDE:
                return hidden.isdisjoint(above)
            if not hidden.isdisjoint([cover.path, *above]):
                return False
            return cover.how == REPLACE or frozen.isdisjoint(above) or self._is_mount(cover.path)

        return frozenset(filter(is_needed, self._covers))

    def _is_mount(self, path: str) -> bool:
        return any(mount.target == path for mount in self._view.mounts)
