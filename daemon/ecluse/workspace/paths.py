"""Small operations on paths that a command may have tampered with."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress

from ecluse.disk.paths import between, entries
from ecluse_classifiers.places import is_within


def around(path: str, kept: Collection[str]) -> list[str]:
    """The fewest paths that make up all of `path` except for the kept ones."""
    if any(is_within(path, other) for other in kept):
        return []
    below = [other for other in kept if is_within(other, path)]
    if not below or os.path.islink(path) or not os.path.isdir(path):
        return [path]
    return [part for entry in entries(path) for part in around(entry, below)]


@contextmanager
def unlocked(top: str, folder: str) -> Iterator[None]:
    """Undoes, for a moment, a `chmod` that would keep the user out of their own folders."""
    with ExitStack() as restore:
        for path in dict.fromkeys([top, *reversed(list(between(top, folder))), folder]):
            with suppress(OSError):
                mode = os.lstat(path).st_mode
                if stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
                    os.chmod(path, mode | stat.S_IRWXU)
                    restore.callback(_set_mode, path, mode)
        yield


def _set_mode(path: str, mode: int) -> None:
    with suppress(OSError):
        os.chmod(path, mode)
