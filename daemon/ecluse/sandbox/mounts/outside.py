"""The mounts that granted paths outside the workspace take."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

from ecluse.disk.paths import entries
from ecluse.grants.model import PathGrant, Reach
from ecluse.grants.outside import SCRATCH, SHARED, is_git_folder
from ecluse.grants.user import OWN_FOLDERS
from ecluse.sandbox.mounts.mount import Mount, MountKind
from ecluse.sandbox.mounts.staging import Stages
from ecluse_classifiers.places import is_within


def with_outside(
    ordinary: Sequence[Mount], grants: Sequence[PathGrant], stages: Stages, undo: ExitStack
) -> list[Mount]:
    """The ordinary mounts, less those that would hide a granted path, and the granted ones."""
    granted = [mount for grant in grants for mount in _mounts(grant, stages, undo)]
    real = [m for m in granted if m.source == m.target and m.kind is not MountKind.LINK]
    kept = [
        mount
        for mount in ordinary
        if not any(_gives_way(mount, outer) for outer in real)
        and not any(grant.changes and is_within(mount.target, grant.path) for grant in grants)
    ]
    # Where two grants meet in one folder, the writable one wins.
    mounts = [*kept, *sorted(granted, key=lambda mount: mount.kind is MountKind.WRITE)]
    staged = {grant.path for grant in grants if grant.reach is Reach.STAGED}
    mounts = [*_hidden_by_stages(mounts, staged), *mounts]
    stages.make_room(mount for mount in mounts if mount.kind is not MountKind.LINK)
    return mounts


def _gives_way(mount: Mount, outer: Mount) -> bool:
    """Caches stay writable, and toolchains whole, within a folder that other code may read."""
    stays = outer.screened and mount.target != outer.target and mount.source == mount.target
    return is_within(mount.target, outer.target) and not stays


def _mounts(grant: PathGrant, stages: Stages, undo: ExitStack) -> Iterator[Mount]:
    path = grant.path
    if grant.reach is Reach.ENTRY:
        yield Mount(MountKind.WRITE, os.path.dirname(path), os.path.dirname(path))
    elif grant.reach is Reach.STAGED:
        yield Mount(MountKind.WRITE, stages.add(path), os.path.dirname(path), screened=True)
    elif grant.changes:
        _make_folder(path, undo)
        yield from _writable(path, screened=grant.reach is Reach.WRITE)
    else:
        yield from _shown(path, screened=grant.reach is Reach.READ)


def _writable(path: str, screened: bool) -> Iterator[Mount]:
    if is_git_folder(path):
        yield Mount(MountKind.WRITE, path, path)
        yield from _shown(os.path.join(path, "hooks"), screened=False)
        yield from _shown(os.path.join(path, "config"), screened=False)
    elif os.path.exists(path):
        yield Mount(MountKind.WRITE, path, path, screened=screened and os.path.isdir(path))


def _shown(path: str, screened: bool) -> Iterator[Mount]:
    if path in SHARED:
        for entry in entries(path):
            if entry not in (*OWN_FOLDERS, SCRATCH):
                yield from _shown(entry, screened)
    elif os.path.islink(path):
        yield Mount(MountKind.LINK, os.readlink(path), path)
    elif os.path.exists(path):
        yield Mount(MountKind.READ, path, path, screened=screened and os.path.isdir(path))


def _hidden_by_stages(mounts: Sequence[Mount], staged: set[str]) -> Iterator[Mount]:
    """The neighbours of staged paths that the command would otherwise have seen."""
    for folder in {os.path.dirname(path) for path in staged}:
        showing = [m for m in mounts if m.source == m.target and is_within(folder, m.target)]
        if showing:
            for entry in set(entries(folder)) - staged:
                yield from _shown(entry, any(mount.screened for mount in showing))


def _make_folder(path: str, undo: ExitStack) -> None:
    """A folder that this makes is removed again if nothing was put in it."""
    if not os.path.lexists(path):
        _make_folder(os.path.dirname(path), undo)
        with suppress(OSError):
            os.mkdir(path)
            undo.callback(_remove_if_empty, path)


def _remove_if_empty(path: str) -> None:
    with suppress(OSError):
        os.rmdir(path)
