"""What a sandbox shows of the host."""

import os
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from ecluse.disk.paths import links_along
from ecluse_classifiers.places import is_within


class MountKind(StrEnum):
    READ = "read"
    WRITE = "write"
    LAYER = "layer"  # `source` is readable; writes last in the folder `layer`, if there is one
    LINK = "link"  # a symlink at `target` whose text is `source`


class Mount(Struct, frozen=True):
    kind: MountKind
    source: str
    target: str
    layer: str = ""
    #: A folder of the user's, in which secrets stay hidden and protected paths read-only.
    screened: bool = False
    #: Of what lies under a layer. A sandbox with another is not used again.
    version: object = None


def reaching(path: str, kind: MountKind) -> list[Mount]:
    """Mounts under which an existing path leads where it does on the host; its own comes last."""
    real = os.path.realpath(path)
    if not os.path.exists(real):
        return []
    own = Mount(kind, real, real)
    return [own] if real == path else [*link_mounts(path), own]


def link_mounts(path: str) -> list[Mount]:
    return [Mount(MountKind.LINK, os.readlink(link), link) for link in links_along(path)]


def arranged(mounts: Iterable[Mount]) -> tuple[Mount, ...]:
    """Parents first, less those that add nothing. Of two at one target, the later one stays."""
    by_target = {mount.target: mount for mount in mounts}
    kept: list[Mount] = []
    around: list[Mount] = []
    for mount in sorted(by_target.values(), key=lambda mount: mount.target.split("/")):
        while around and not is_within(mount.target, around[-1].target):
            around.pop()
        if not around or not _is_shown_by(mount, around[-1]):
            kept.append(mount)
            around.append(mount)
    return tuple(kept)


def _is_shown_by(mount: Mount, outer: Mount) -> bool:
    if outer.kind is MountKind.LINK:
        return True
    if outer.source != outer.target:
        return False
    same = mount.source == mount.target and mount.kind is outer.kind is not MountKind.LAYER
    return mount.kind is MountKind.LINK or (same and (outer.screened or not mount.screened))
