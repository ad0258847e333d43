"""How each path outside the workspace is granted."""

import os
from collections.abc import Iterable, Iterator, Sequence

from ecluse.grants.model import PathGrant, Reach
from ecluse.grants.servers import is_socket
from ecluse.grants.user import OWN_FOLDERS
from ecluse_classifiers.analysis import CHANGES, SHELL, Access, PathEffect
from ecluse_classifiers.context import Context
from ecluse_classifiers.places import is_within

SCRATCH = "/tmp"


# The sandbox mounts things in these, so they are shown entry by entry.
SHARED = ("/", "/run")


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
    """Less those that another masks."""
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
    return context.is_scratch(path) or (context.sandboxed and path == SCRATCH)


def _is_outside(path: str, context: Context) -> bool:
    if is_within(path, context.workspace) or _is_scratch(path, context) or is_socket(path):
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
        if in_place or not os.path.isfile(path) or (folder == SCRATCH and keep_scratch):
            return path, Reach.WRITE
    if folder in SHARED or not os.access(folder, os.W_OK):
        return path, Reach.WRITE if os.path.exists(path) else Reach.READ
    return path, Reach.STAGED if shared else Reach.ENTRY


def is_git_folder(path: str) -> bool:
    return all(os.path.exists(os.path.join(path, name)) for name in ("HEAD", "objects", "refs"))
