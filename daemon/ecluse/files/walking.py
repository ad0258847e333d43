"""Going through a folder's tree without following links, and choosing paths by glob."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ecluse.api.file_results import FileError, Problem
from ecluse.disk.nofollow import open_folder
from ecluse_classifiers.globs import alternatives, matched_lengths
from ecluse_classifiers.places import Places

Predicate = Callable[[str], bool]

_MAX_GLOB = 256
_MAX_ALTERNATIVES = 64
_REBUILDABLE = Places(home="/").rebuildable


def walk(root: str, enters: Predicate) -> Iterator[tuple[str, os.DirEntry[str], int]]:
    """Each entry's path below `root`, the entry, and its open folder, good until the next one.

    Folders such as node_modules come last, so that a limit is spent on the project's own files.
    """
    pending = deque([""])
    while pending:
        below = pending.popleft()
        try:
            with _listed(os.path.join(root, below)) as (folder, entries):
                for entry in entries:
                    yield below + entry.name, entry, folder
                names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        except OSError:
            if not below:
                raise
            continue  # closed to this user, or gone
        for name in reversed(names):
            if enters(below + name):
                (pending.append if name in _REBUILDABLE else pending.appendleft)(f"{below}{name}/")


def browse(
    root: str, banned: Predicate, recursive: bool = True
) -> Iterator[tuple[str, os.DirEntry[str], int]]:
    """What an agent is shown of a tree: nothing banned, and not git's own files."""

    def enters(path: str) -> bool:
        is_git = os.path.basename(path) == ".git"
        return recursive and not is_git and not banned(os.path.join(root, path))

    return (found for found in walk(root, enters) if not banned(os.path.join(root, found[0])))


@contextmanager
def _listed(path: str) -> Iterator[tuple[int, list[os.DirEntry[str]]]]:
    with open_folder(path) as passed:
        folder = os.open(".", os.O_RDONLY, dir_fd=passed)
    try:
        with os.scandir(folder) as entries:
            yield folder, sorted(entries, key=lambda entry: entry.name)
    finally:
        os.close(folder)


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
