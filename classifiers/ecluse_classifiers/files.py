"""The classifier's only view of the file system: small, and read-only."""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import Protocol

from ecluse_classifiers.blocking import about_to_block


class Kind(Enum):
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"
    DISK = "disk"
    OTHER = "other"


class FileSystem(Protocol):
    """Paths are absolute. What is absent or cannot be read gives None."""

    def kind(self, path: str) -> Kind | None:
        """What the path is, without following a link in its last component."""

    def link_target(self, path: str) -> str | None: ...

    def entries(self, folder: str) -> dict[str, Kind] | None: ...

    def read(self, path: str, limit: int) -> bytes | None:
        """A regular file's bytes, or None if it has more than `limit`."""


_KINDS = {
    stat.S_IFREG: Kind.FILE,
    stat.S_IFDIR: Kind.FOLDER,
    stat.S_IFLNK: Kind.LINK,
    stat.S_IFBLK: Kind.DISK,
}


class RealFileSystem:
    """This machine's files."""

    def kind(self, path: str) -> Kind | None:
        try:
            return _KINDS.get(stat.S_IFMT(os.lstat(path).st_mode), Kind.OTHER)
        except (OSError, ValueError):
            return None

    def link_target(self, path: str) -> str | None:
        try:
            return os.readlink(path)
        except (OSError, ValueError):
            return None

    def entries(self, folder: str) -> dict[str, Kind] | None:
        try:
            return list_folder(folder)
        except (OSError, ValueError):
            return None

    def read(self, path: str, limit: int) -> bytes | None:
        try:
            status = os.stat(path)
            # Opening a pipe or a device could block, or have effects of its own.
            if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
                return None
            with open(path, "rb", buffering=0, opener=_open_without_waiting) as file:
                return file.read(status.st_size)
        except (OSError, ValueError):
            return None


def list_folder(folder: str | int) -> dict[str, Kind]:
    """By path or by descriptor. Raises OSError."""
    about_to_block()
    file = Kind.FILE
    with os.scandir(folder) as found:
        return {e.name: file if e.is_file(follow_symlinks=False) else _other_kind(e) for e in found}


def walk(
    top: str,
    entries: Callable[[str], Mapping[str, Kind] | None],
    enters: Callable[[str], bool],
    later: Callable[[str], bool] = lambda folder: False,
) -> Iterator[tuple[str, Mapping[str, Kind]]]:
    """Each folder that can be listed, with its entries. No link is followed.

    It goes depth first, except that a folder for which `later` holds waits for those already seen.
    """
    pending, folder_kind = deque([top]), Kind.FOLDER
    while pending:
        if (found := entries(folder := pending.popleft())) is None:
            continue
        yield folder, found
        prefix = folder.rstrip("/") + "/"
        below = [prefix + name for name, kind in found.items() if kind is folder_kind]
        for path in filter(enters, reversed(below)):
            (pending.append if later(path) else pending.appendleft)(path)


def _other_kind(entry: os.DirEntry[str]) -> Kind:
    return Kind.LINK if entry.is_symlink() else Kind.FOLDER if entry.is_dir() else Kind.OTHER


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
