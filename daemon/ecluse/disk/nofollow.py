"""Opening a path that was checked, so that a symlink swapped in since cannot lead elsewhere.

Paths are absolute and already resolved. A symlink in any component raises OSError with ELOOP.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

# O_PATH passes through a folder that may be entered but not listed.
_PASS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def open_folder(path: str, create: bool = False) -> Iterator[int]:
    """A descriptor to use as `dir_fd`. To list the folder, open "." in it."""
    folder = os.open("/", _PASS)
    try:
        for name in filter(None, path.split("/")):
            parent, folder = folder, _enter(name, folder, create)
            os.close(parent)
        yield folder
    finally:
        os.close(folder)


@contextmanager
def open_parent(path: str, create: bool = False) -> Iterator[tuple[int, str]]:
    """The folder that holds `path`, and its name there."""
    parent, name = os.path.split(path)
    with open_folder(parent, create) as folder:
        yield folder, name or "."


def open_regular(name: str, dir_fd: int | None) -> BinaryIO:
    """Opens a regular file to read. Opening a pipe or a device could block, or have effects."""
    _require_regular(os.lstat(name, dir_fd=dir_fd), name)
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=dir_fd)
    try:
        _require_regular(os.fstat(descriptor), name)
    except OSError:
        os.close(descriptor)
        raise
    return open(descriptor, "rb")


def _enter(name: str, folder: int, create: bool) -> int:
    try:
        return os.open(name, _PASS, dir_fd=folder)
    except NotADirectoryError:
        _refuse_link(os.lstat(name, dir_fd=folder), name)
        raise
    except FileNotFoundError:
        if not create:
            raise
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=folder)
    return _enter(name, folder, create=False)


def _refuse_link(status: os.stat_result, name: str) -> None:
    if stat.S_ISLNK(status.st_mode):
        raise OSError(errno.ELOOP, "Is a symbolic link", name)


def _require_regular(status: os.stat_result, name: str) -> None:
    _refuse_link(status, name)
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "Is a folder", name)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Is not a regular file", name)
