"""Replacing a file so that a reader, or a crash, finds the old contents or the new."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ecluse.disk.nofollow import open_regular


def write_atomically(
    path: str, data: bytes, *, mode: int | None = None, dir_fd: int | None = None
) -> None:
    with replacing(path, mode=mode, dir_fd=dir_fd) as file:
        file.write(data)


@contextmanager
def replacing(
    path: str, *, mode: int | None = None, dir_fd: int | None = None, sync: bool = True
) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block succeeds.

    It keeps the old file's owner, extended attributes and, unless one is given, mode. A symlink at
    `path` is replaced, not followed.
    """
    old = _regular_status(path, dir_fd)
    if mode is None and old is not None:
        mode = stat.S_IMODE(old.st_mode)
    draft = os.path.join(os.path.dirname(path), f".ecluse-{os.urandom(8).hex()}.tmp")
    descriptor = _open_draft(draft, 0o666 if mode is None else 0o600, dir_fd)
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            if old is not None:
                _copy_owner(old, descriptor)
                _copy_attributes(path, dir_fd, descriptor)
            if mode is not None:
                os.fchmod(descriptor, mode)
            if sync:
                os.fsync(descriptor)
            if not os.fstat(descriptor).st_nlink:
                # Python follows this link only if it is given a descriptor to start from.
                own = f"/proc/self/fd/{descriptor}"
                os.link(own, draft, src_dir_fd=descriptor, dst_dir_fd=dir_fd)
        os.replace(draft, path, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=dir_fd)
        raise


def is_draft(name: str) -> bool:
    """Whether `replacing` makes such a name. Only a killed process leaves one behind."""
    return re.fullmatch(r"\.ecluse-[0-9a-f]{16}\.tmp", name) is not None


def _open_draft(path: str, mode: int, dir_fd: int | None) -> int:
    """Without a name where the file system allows it, so that a kill leaves no half of a file."""
    if hasattr(os, "O_TMPFILE"):
        with suppress(OSError):
            folder = os.path.dirname(path) or "."
            return os.open(folder, os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=dir_fd)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=dir_fd)


def _regular_status(path: str, dir_fd: int | None) -> os.stat_result | None:
    try:
        status = os.lstat(path, dir_fd=dir_fd)
    except FileNotFoundError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _copy_owner(old: os.stat_result, descriptor: int) -> None:
    # Only root can give a file away, but any member of a group can give it that group.
    with suppress(OSError):
        os.fchown(descriptor, -1, old.st_gid)
        os.fchown(descriptor, old.st_uid, -1)


def _copy_attributes(path: str, dir_fd: int | None, descriptor: int) -> None:
    """Access control lists and security labels are among these. Only Linux has the calls."""
    if not hasattr(os, "listxattr"):
        return
    with suppress(OSError), open_regular(path, dir_fd) as old:
        for name in os.listxattr(old.fileno()):
            with suppress(OSError):
                os.setxattr(descriptor, name, os.getxattr(old.fileno(), name))
