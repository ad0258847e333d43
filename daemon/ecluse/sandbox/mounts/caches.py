"""The host's dependency caches, under layers that take a workspace's writes."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from ecluse.disk.nofollow import open_parent
from ecluse.disk.paths import entries, stamp
from ecluse.grants.knowledge import tools
from ecluse.grants.user import User
from ecluse.sandbox.mounts.mount import Mount, MountKind, reaching
from ecluse_classifiers.files import RealFileSystem, walk
from ecluse_classifiers.places import is_within

#: In a layer's folder. It holds the time of the host's last change when the two were compared.
_COMPARED = "compared"
_HIDES_LOWER = "user.overlay.opaque"


def cache_mounts(user: User, layers: str) -> list[Mount]:
    def layer(path: str) -> str:
        folder = os.path.join(layers, quote(path, safe=""))
        os.makedirs(folder, mode=0o700, exist_ok=True)
        return folder

    # Any other tool's cache lasts too, but starts empty: the host's may hold anything.
    general = [os.path.realpath(path) for path in user.paths(["$XDG_CACHE_HOME"])]
    mounts = [
        Mount(MountKind.WRITE, layer(path), path)
        for path in general
        if not is_within(path, user.workspace) and not is_within(user.home, path)
    ]
    for tool in tools().values():
        for path in user.paths([*tool.caches, *tool.stores]):
            if os.path.isdir(path) and user.may_show(path):
                *links, real = reaching(path, MountKind.READ)
                mounts += [*links, _layered(real.source, layer(real.source))]
            elif not is_within(path, user.home) and user.may_show(path):
                mounts.append(Mount(MountKind.WRITE, layer(path), path))
    return mounts


def doubt_layers(mounts: tuple[Mount, ...]) -> None:
    """After a refused download, the user may fetch it on the host, deep within a cache."""
    for mount in mounts:
        if mount.layer:
            Path(mount.layer, _COMPARED).unlink(missing_ok=True)


def _layered(cache: str, layer: str) -> Mount:
    """An overlay remembers what it did not find, so a changed cache gets a new one."""
    marker = Path(layer, _COMPARED)
    changed = str(max(map(_changed_at, [cache, *entries(cache)])))
    if not marker.exists() or marker.read_text() != changed:
        _uncover(cache, f"{layer}/upper")
        marker.write_text(changed)
    return Mount(MountKind.LAYER, cache, cache, layer, version=stamp(str(marker)))


def _uncover(cache: str, upper: str) -> None:
    """Takes out of the layer what hides something newer on the host."""

    def below(path: str) -> str:
        return cache + path.removeprefix(upper)

    for folder, names in walk(upper, RealFileSystem().entries, lambda p: os.path.isdir(below(p))):
        for path in (f"{folder}/{name}" for name in names):
            if changed := _changed_at(below(path)):
                with suppress(OSError), open_parent(path) as (parent, name):
                    own = os.lstat(name, dir_fd=parent)
                    if stat.S_ISDIR(own.st_mode):
                        opened = f"/proc/self/fd/{parent}/{name}"
                        os.removexattr(opened, _HIDES_LOWER, follow_symlinks=False)
                    elif own.st_ctime_ns < changed:
                        os.unlink(name, dir_fd=parent)


def _changed_at(path: str) -> int:
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return 0
