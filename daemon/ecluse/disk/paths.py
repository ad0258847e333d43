"""Small questions about real paths."""

import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from ecluse_classifiers.files import Kind, RealFileSystem, walk
from ecluse_classifiers.places import is_within

_FILES = RealFileSystem()
# File times move in ticks, so a file this fresh may yet change again and keep its times.
_TICK_NANOSECONDS = 20_000_000
_MOST_LINKS = 40  # as many as the kernel follows


def stamp(path: str) -> object:
    """Differs whenever the file, or the folder's names, may have changed. None if it is absent."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        return error.errno
    if stat.S_ISLNK(status.st_mode):
        target = os.path.realpath(path)
        return target, os.path.exists(target) and stamp(target)
    if abs(time.time_ns() - status.st_ctime_ns) < _TICK_NANOSECONDS:
        return object()
    return status.st_ino, status.st_size, status.st_ctime_ns


def entries(folder: str) -> list[str]:
    """Their paths, in order. A folder that cannot be listed has none."""
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except OSError:
        return []


def between(top: str, path: str) -> Iterator[str]:
    """The folders above `path` and below `top`, from the bottom up."""
    while len(path := path.rpartition("/")[0]) > len(top):
        yield path


def outermost(paths: Iterable[str]) -> list[str]:
    """Those that lie within none of the others."""
    unique = set(paths)
    return sorted(path for path in unique if unique.isdisjoint(between("/", path)))


def links_along(path: str) -> list[str]:
    """The symlinks that the kernel follows to resolve a path."""
    links: list[str] = []
    folder, ahead = "/", path.split("/")
    while ahead and len(links) < _MOST_LINKS:
        step = os.path.normpath(os.path.join(folder, ahead.pop(0)))
        try:
            text = os.readlink(step)
        except OSError:
            folder = step
            continue
        links.append(step)
        folder = "/" if os.path.isabs(text) else folder
        ahead = text.split("/") + ahead
    return links


def descendants(
    top: str, names: Callable[[str], Mapping[str, Kind] | None] = _FILES.entries
) -> Iterator[str]:
    """All that is below a folder, parents first. No link is followed."""
    if _FILES.kind(top) is not Kind.LINK:
        for folder, found in walk(top, names, lambda _: True):
            yield from (f"{folder}/{name}" for name in found)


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
