"""Paths outside the workspace: how each is granted, and the mounts that this takes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress

from ecluse.disk.paths import entries
from ecluse.sandbox.access.grants import PathGrant, Reach
from ecluse.sandbox.access.mount import OWN_FOLDERS, Kind, Mount
from ecluse.sandbox.access.staging import Stages
from ecluse_classifiers.analysis import CHANGES, SHELL, Access, PathEffect
from ecluse_classifiers.context import Context
from ecluse_classifiers.places import is_within

_SCRATCH = "/tmp"
# The sandbox mounts things in these, so they are shown entry by entry.
_SHARED = ("/", "/run")
_STRENGTH = list(Reach)


def path_grants(
    effects: Sequence[PathEffect], context: Context, shared: bool
) -> Iterator[PathGrant]:
    """`shared` says that code which nobody has read will run with these grants."""
    keep_scratch = shared or any(_is_scratch(effect.path, context) for effect in effects)
    for effect in effects:
        if _is_outside(effect.path, context):
            path, reach = _reach(effect, shared, keep_scratch)
            if reach is Reach.STAGED and not context.sandboxed:
                # Without mounts there can be no stand-in, and the approver is told so.
                path, reach = os.path.dirname(path), Reach.WRITE
            yield PathGrant(path, reach)


def merged(grants: Iterable[PathGrant]) -> tuple[PathGrant, ...]:
    """Less those that another covers."""
    kept: list[PathGrant] = []
    around: list[PathGrant] = []
    for grant in sorted(set(grants), key=lambda g: (g.path.split("/"), -_STRENGTH.index(g.reach))):
        around = [outer for outer in around if is_within(grant.path, outer.path)]
        if not any(_covers(outer, grant) for outer in around):
            kept.append(grant)
            around.append(grant)
    return tuple(kept)


def _covers(outer: PathGrant, inner: PathGrant) -> bool:
    return outer.changes or _STRENGTH.index(outer.reach) >= _STRENGTH.index(inner.reach)


def _is_scratch(path: str, context: Context) -> bool:
    return context.is_scratch(path) or (context.sandboxed and path == _SCRATCH)


def _is_outside(path: str, context: Context) -> bool:
    if is_within(path, context.workspace) or _is_scratch(path, context):
        return False
    return is_within(path, "/dev/shm") or not any(is_within(path, own) for own in OWN_FOLDERS)


def _reach(effect: PathEffect, shared: bool, keep_scratch: bool) -> tuple[str, Reach]:
    path = effect.path
    if effect.access not in CHANGES:
        return path, Reach.LIST if effect.access is Access.LIST and not shared else Reach.READ
    while not os.path.lexists(os.path.dirname(path)):
        path = os.path.dirname(path)
    folder = os.path.dirname(path)
    if os.path.exists(path) and effect.access is not Access.DELETE:
        in_place = effect.invocation == SHELL or effect.access is Access.ATTRIBUTES
        if in_place or not os.path.isfile(path) or (folder == _SCRATCH and keep_scratch):
            return path, Reach.WRITE
    if folder in _SHARED or not os.access(folder, os.W_OK):
        return path, Reach.WRITE if os.path.exists(path) else Reach.READ
    return path, Reach.STAGED if shared else Reach.ENTRY


def with_outside(
    ordinary: Sequence[Mount], grants: Sequence[PathGrant], stages: Stages, undo: ExitStack
) -> list[Mount]:
    """The ordinary mounts, less those that would hide a granted path, and the granted ones."""
    granted = [mount for grant in grants for mount in _mounts(grant, stages, undo)]
    real = [m for m in granted if m.source == m.target and m.kind is not Kind.LINK]
    kept = [
        mount
        for mount in ordinary
        if not any(_gives_way(mount, outer) for outer in real)
        and not any(grant.changes and is_within(mount.target, grant.path) for grant in grants)
    ]
    # Where two grants meet in one folder, the writable one wins.
    mounts = [*kept, *sorted(granted, key=lambda mount: mount.kind is Kind.WRITE)]
    staged = {grant.path for grant in grants if grant.reach is Reach.STAGED}
    mounts = [*_hidden_by_stages(mounts, staged), *mounts]
    stages.make_room(mount for mount in mounts if mount.kind is not Kind.LINK)
    return mounts


def _gives_way(mount: Mount, outer: Mount) -> bool:
    """Caches stay writable, and toolchains whole, within a folder that other code may read."""
    stays = outer.screened and mount.target != outer.target and mount.source == mount.target
    return is_within(mount.target, outer.target) and not stays


def _mounts(grant: PathGrant, stages: Stages, undo: ExitStack) -> Iterator[Mount]:
    path = grant.path
    if grant.reach is Reach.ENTRY:
        yield Mount(Kind.WRITE, os.path.dirname(path), os.path.dirname(path))
    elif grant.reach is Reach.STAGED:
        yield Mount(Kind.WRITE, stages.add(path), os.path.dirname(path), screened=True)
    elif grant.changes:
        _make_folder(path, undo)
        yield from _writable(path, screened=grant.reach is Reach.WRITE)
    else:
        yield from _shown(path, screened=grant.reach is Reach.READ)


def _writable(path: str, screened: bool) -> Iterator[Mount]:
    if is_git_folder(path):
        yield Mount(Kind.WRITE, path, path)
        yield from _shown(os.path.join(path, "hooks"), screened=False)
        yield from _shown(os.path.join(path, "config"), screened=False)
    elif os.path.exists(path):
        yield Mount(Kind.WRITE, path, path, screened=screened and os.path.isdir(path))


def is_git_folder(path: str) -> bool:
    return all(os.path.exists(os.path.join(path, name)) for name in ("HEAD", "objects", "refs"))


def _shown(path: str, screened: bool) -> Iterator[Mount]:
    if path in _SHARED:
        for entry in entries(path):
            if entry not in (*OWN_FOLDERS, _SCRATCH):
                yield from _shown(entry, screened)
    elif os.path.islink(path):
        yield Mount(Kind.LINK, os.readlink(path), path)
    elif os.path.exists(path):
        yield Mount(Kind.READ, path, path, screened=screened and os.path.isdir(path))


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
