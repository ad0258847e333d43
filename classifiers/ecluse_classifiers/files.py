"""The classifier's only view of the file system: small, and read-only."""

import os
import stat
from enum import Enum
from typing import Protocol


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
            with os.scandir(folder) as found:
                return {entry.name: _entry_kind(entry) for entry in found}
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


def _entry_kind(entry: os.DirEntry[str]) -> Kind:
    if entry.is_symlink():
        return Kind.LINK
    return Kind.FOLDER if entry.is_dir() else Kind.FILE if entry.is_file() else Kind.OTHER


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
