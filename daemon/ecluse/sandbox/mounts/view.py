"""What a sandbox shows of the host, and how that is put to bubblewrap."""

import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache

from msgspec import Struct

from ecluse.api.jobs import Level
from ecluse.sandbox.inside.landlock import Ports
from ecluse.sandbox.inside_code import INTERPRETER
from ecluse.sandbox.mounts.mount import Mount, MountKind
from ecluse_classifiers.places import is_within

#: Sources that stand for a file system of the sandbox's own.
EMPTY, PROCESSES, DEVICES = "empty", "proc", "dev"
#: What root keeps in a wide sandbox: enough to install packages, not to undo a mount.
_ROOT_CAPABILITIES = "CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETGID SETUID SETPCAP SETFCAP"
_ROOT_CAPABILITIES += " NET_BIND_SERVICE NET_RAW SYS_CHROOT AUDIT_WRITE"
_CAP_SYS_ADMIN = 1 << 21


class View(Struct, frozen=True, cache_hash=True):
    """Commands with equal views can share a sandbox. Level.NONE is for unconfined commands."""

    level: Level
    wide: bool = False
    host_network: bool = True
    mounts: tuple[Mount, ...] = ()  # parents first
    changes_git: bool = False
    holds_reads: bool = False
    required_layer: str = ""  # the target that must be on an overlay
    rights: tuple[tuple[str, int], ...] = ()  # Landlock's, which has no mounts
    ports: Ports = None

    @property
    def has_user_namespace(self) -> bool:
        return self.level is Level.FULL and not (self.wide and _is_real_root())

    def mount_at(self, path: str) -> Mount | None:
        return mount_at(self.mounts, path)

    def places_of(self, real: str) -> Iterable[tuple[str, Mount]]:
        """Where a path of the host can be seen, and through which mount."""
        for mount in self.mounts:
            if real.startswith(mount.source) and is_within(real, mount.source):
                place = mount.target + real.removeprefix(mount.source)
                if mount.kind is not MountKind.LINK and self.mount_at(place) is mount:
                    yield place, mount

    def bubblewrap_options(self, overlays: dict[Mount, str]) -> list[str]:
        """`overlays` says where each layer has been mounted. No option is newer than 0.8.0."""
        options = ["--unshare-pid", "--as-pid-1", "--new-session", "--cap-drop", "ALL"]
        if self.has_user_namespace:
            options.append("--unshare-user")
        else:
            options += [
                w for name in _ROOT_CAPABILITIES.split() for w in ("--cap-add", f"CAP_{name}")
            ]
        if self.wide:
            return [*options, "--dev-bind", "/", "/", "--proc", "/proc"]
        options += ["--unshare-ipc", "--unshare-uts"]
        for mount in self.mounts:
            options += _options(mount, overlays)
        sealed = [m.target for m in self.mounts if m.source in (EMPTY, DEVICES)]
        return options + [word for path in ["/", *sealed] for word in ("--remount-ro", path)]


def mount_at(mounts: Sequence[Mount], path: str) -> Mount | None:
    return next((mount for mount in reversed(mounts) if is_within(path, mount.target)), None)


def parents_first(mounts: Iterable[Mount]) -> list[Mount]:
    """Of those with one target, the last."""
    by_target = {mount.target: mount for mount in mounts}
    return sorted(by_target.values(), key=lambda mount: mount.target.rstrip("/").count("/"))


def same_path(kind: MountKind, path: str) -> Mount:
    return Mount(kind, path, path)


def own(source: str, target: str) -> Mount:
    return Mount(MountKind.READ, source, target)


@cache
def helper_paths() -> list[str]:
    """What the helper needs to start, wherever Python is installed."""
    folders = {os.path.join(sys.base_prefix, name) for name in ("lib", sys.platlibdir)}
    found = [os.path.realpath(folder) for folder in sorted(folders) if os.path.isdir(folder)]
    return [*found, INTERPRETER]


def _options(mount: Mount, overlays: dict[Mount, str]) -> list[str]:
    if mount.kind is MountKind.LINK:
        return ["--symlink", mount.source, mount.target]
    if not os.path.isabs(mount.source):
        return ["--tmpfs" if mount.source == EMPTY else f"--{mount.source}", mount.target]
    if mount.kind is MountKind.READ:
        return ["--ro-bind-try", mount.source, mount.target]
    option = "--dev-bind" if is_within(mount.source, "/dev") else "--bind"
    return [option, overlays.get(mount, mount.source), mount.target]


@cache
def _is_real_root() -> bool:
    with open("/proc/self/status") as status:
        effective = next(line for line in status if line.startswith("CapEff:"))
    return os.geteuid() == 0 and bool(int(effective.split()[1], 16) & _CAP_SYS_ADMIN)
