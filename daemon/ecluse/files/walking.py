"""Going through a folder's tree without following links, and choosing paths by glob."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from ecluse.api.file_results import FileError, Problem
from ecluse.disk.nofollow import open_folder
from ecluse_classifiers import files
from ecluse_classifiers.files import Kind, list_folder
from ecluse_classifiers.globs import alternatives, matched_lengths
from ecluse_classifiers.places import Places

Predicate = Callable[[str], bool]

_MAX_GLOB = 256
_MAX_ALTERNATIVES = 64
_REBUILDABLE = Places(home="/").rebuildable


def walk(root: str, enters: Predicate) -> Iterator[tuple[str, Kind, int]]:
    """Each entry's path below `root`, its kind, and its open folder, good until the next one.

    Folders such as node_modules come last, so that a limit is spent on the project's own files.
    """
    descriptor = -1

    def entries(folder: str) -> dict[str, Kind] | None:
        nonlocal descriptor
        held.close()
        try:
            with open_folder(folder) as passed:
                descriptor = os.open(".", os.O_RDONLY, dir_fd=passed)
            held.callback(os.close, descriptor)
            return dict(sorted(list_folder(descriptor).items()))
        except OSError:
            if folder == root:
                raise
            return None  # closed to this user, or gone

    def is_last(folder: str) -> bool:
        return os.path.basename(folder) in _REBUILDABLE

    with ExitStack() as held:
        for folder, found in files.walk(root, entries, enters, is_last):
            below = f"{folder[len(root) :]}/".lstrip("/")
            yield from ((below + name, kind, descriptor) for name, kind in found.items())


def browse(root: str, banned: Predicate, recursive: bool = True) -> Iterator[tuple[str, Kind, int]]:
    """What an agent is shown of a tree: nothing banned, and not git's own files."""

    def enters(folder: str) -> bool:
        return recursive and not folder.endswith("/.git") and not banned(folder)

    return (found for found in walk(root, enters) if not banned(os.path.join(root, found[0])))


def glob_filter(glob: str) -> Predicate:
    if not glob:
        return lambda _: True
    if len(glob) > _MAX_GLOB:
        raise FileError(Problem.TOO_LARGE, f"The glob is longer than {_MAX_GLOB} characters.")
    if (globs := alternatives(glob, _MAX_ALTERNATIVES)) is None:
        message = f"The glob has more than {_MAX_ALTERNATIVES} alternatives."
        raise FileError(Problem.TOO_LARGE, message)
    patterns = [g.removeprefix("./").split("/") if "/" in g else ["**", g] for g in globs]

    def is_wanted(path: str) -> bool:
        names = path.split("/")
        return any(len(names) in matched_lengths(parts, names) for parts in patterns)

    return is_wanted
