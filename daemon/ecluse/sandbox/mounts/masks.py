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
from ecluse.disk.paths import around, between
from ecluse.grants.model import Grants
from ecluse.sandbox.inside.enter import CLOSE, FREEZE, HIDE, PIN, REPLACE
from ecluse.sandbox.mounts.mount import MountKind
from ecluse.sandbox.mounts.view import View
from ecluse.workspace.repository import Repository, innermost
from ecluse.workspace.survey import Survey
from ecluse_classifiers.files import Kind, RealFileSystem
from ecluse_classifiers.places import Places, is_within

#: The paths that bans hide, and those that they keep from change.
Banned = tuple[Sequence[str], Sequence[str]]

_FILES = RealFileSystem()


class Mask(Struct, frozen=True, order=True):
    path: str  # as the sandbox sees it
    how: str
    text: bytes = b""  # what replaces the file


def masks_for(
    view: View,
    grants: Grants,
    surveys: Sequence[tuple[Survey, Grants, Sequence[str]]],
    places: Places,
    banned: Banned,
) -> frozenset[Mask]:
    """Each survey comes with the grants as they are spelled in its folder, and the secrets there
    that sandboxed code made itself."""
    masks = _Masks(view)
    for how, paths in zip((CLOSE, FREEZE), banned, strict=True):
        masks.add(how, paths)
        masks.add(
            how, [m.source for m in view.mounts if _is_in_banned_folder(m.source, m.target, paths)]
        )
    if view.wide:
        masks.add(HIDE, _disks())
        return masks.result()
    shown = [*grants.secrets, *(mount.target for mount in view.mounts)]
    for path in anchored_secrets(view, places):
        masks.add(HIDE, around(path, [p for p in shown if is_within(p, path)] + [*grants.secrets]))
    hidden = []
    for survey, local, own in surveys:
        _hide(masks, survey, [*local.secrets, *own], places)
        named = local.secrets_for_git
        hidden += [part for path in survey.hidden for part in around(path, [*named, *own])]
        _protect(masks, survey, local)
    if grants.change_git or grants.rehearse_git:
        repositories = [each for survey, _, _ in surveys for each in survey.repositories]
        approved = [path for _, local, _ in surveys for path in local.protected]
        _keep_out_of_git(masks, hidden, repositories, approved)
    return masks.result()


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
    return [f"/dev/{name}" for name in devices if _FILES.kind(f"/dev/{name}") is Kind.DISK]


def _hide(masks: "_Masks", survey: Survey, shown: Sequence[str], places: Places) -> None:
    for path in (part for secret in survey.hidden for part in around(secret, shown)):
        # A build may delete its own folder, with the copy of a secret in it.
        is_output = places.rebuildable.among(path[len(survey.root) :].split("/")[:-1])
        masks.add(HIDE, [path], pinned=not is_output)
    # Git would take a link for a change, but leaves alone a file that it cannot open.
    masks.add(CLOSE, [path for path in survey.unreadable if around(path, shown)])
    for path, text in survey.redacted.items():
        masks.add(REPLACE, around(path, shown), text=text)


def _protect(masks: "_Masks", survey: Survey, grants: Grants) -> None:
    """Every write is checked by name. These mounts also stop code that races with that check."""
    git_folders = [folder for each in survey.repositories for folder in each.folders]
    opens_git = grants.change_git or grants.rehearse_git
    named = [path for path in survey.named if not (opens_git and path in git_folders)]
    inner = list(survey.controls) if opens_git else git_folders
    existing = list(filter(os.path.lexists, survey.referenced))
    if grants.change_git:
        # Git could not replace or remove a mount point.
        top = survey.repository_of(survey.root)
        kept = [*(top.folders if top else ()), f"{survey.root}/.git"]
        named = [path for path in named if path in kept]
        inner = [p for p in inner if grants.shared_with or os.path.dirname(p) in kept]
        existing = [path for path in existing if any(is_within(path, each) for each in kept)]
    for paths, pinned in ((named, False), (inner + existing, True)):
        parts = [part for path in paths for part in around(path, grants.protected)]
        masks.add(FREEZE, parts, pinned)


def _keep_out_of_git(
    masks: "_Masks", hidden: list[str], repositories: list[Repository], approved: list[str]
) -> None:
    """Git is told to ignore secrets, or `git add -A` would record them or their links."""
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
            masks.add(REPLACE, [exclude], text=text)


class _Masks:
    def __init__(self, view: View) -> None:
        self._view = view
        self._masks: set[Mask] = set()

    def add(self, how: str, paths: Iterable[str], pinned: bool = True, text: bytes = b"") -> None:
        """Pinning keeps the folders above a path from being renamed to carry it out of sight."""
        for real in paths:
            if os.path.realpath(real) != real:
                continue
            for place, mount in self._view.places_of(real):
                writable = mount.kind is not MountKind.READ
                if writable or how != FREEZE:
                    self._masks.add(Mask(place, how, text))
                if writable and pinned:
                    self._masks.update(Mask(p, PIN) for p in between(mount.target, place))

    def result(self) -> frozenset[Mask]:
        """Without those that another makes needless."""
        hidden = {mask.path for mask in self._masks if mask.how in (HIDE, CLOSE)}
        frozen = {mask.path for mask in self._masks if mask.how == FREEZE}
        replaced = {mask.path for mask in self._masks if mask.how == REPLACE}

        def is_needed(mask: Mask) -> bool:
            above = list(between("/", mask.path))
            if mask.how in (HIDE, CLOSE):
                is_closed = mask.how == HIDE and Mask(mask.path, CLOSE) in self._masks
                return hidden.isdisjoint(above) and not is_closed
            if not hidden.isdisjoint([mask.path, *above]):
                return False
            if mask.how == FREEZE and mask.path in replaced:
                return False
            return mask.how == REPLACE or frozen.isdisjoint(above) or self._is_mount(mask.path)

        return frozenset(filter(is_needed, self._masks))

    def _is_mount(self, path: str) -> bool:
        return any(mount.target == path for mount in self._view.mounts)
