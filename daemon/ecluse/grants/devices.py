"""The devices, such as a GPU, that a sandbox can be given beside its own."""

import glob
import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from ecluse.disk.paths import entries
from ecluse.grants.knowledge import system
from ecluse_classifiers.analysis import Access, PathEffect


def is_own_device(path: str) -> bool:
    """Whether every sandbox has its own of this path."""
    return path.startswith("/dev/") and path.split("/")[2] in system().own_devices


def is_device(path: str) -> bool:
    """Whether it is one that can be granted, or a folder of those. No disk can be."""
    if not path.startswith("/dev/") or is_own_device(path):
        return False
    if os.path.isdir(path):
        inner = [
            each for each in entries(path) if not os.path.islink(each) and not os.path.isdir(each)
        ]
        return bool(inner) and all(map(is_device, inner))
    with suppress(OSError):
        return stat.S_ISCHR(os.stat(path).st_mode)
    return False


def called(name: str) -> list[str]:
    """The devices that a group's name, or a path, stands for on this machine."""
    patterns = system().device_groups.get(name.lower(), [glob.escape(name)])
    found = [os.path.realpath(path) for pattern in patterns for path in glob.glob(pattern)]
    return sorted(filter(is_device, found))


def named_by(effects: Iterable[PathEffect]) -> tuple[str, ...]:
    used = {effect.named for effect in effects if effect.access is not Access.DELETE}
    return tuple(sorted(path for path in used if is_device(os.path.realpath(path))))
