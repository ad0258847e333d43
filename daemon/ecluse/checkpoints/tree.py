"""Reaches any file of the user's, whatever its permissions, and follows no symlink."""

import errno
import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeVar

from msgspec.structs import replace

from ecluse.checkpoints.entry import PathState, content_of, lineage
from ecluse.disk.atomic import is_draft
from ecluse.disk.nofollow import open_parent, open_regular
from ecluse_classifiers.files import Kind, list_folder

_Result = TypeVar("_Result")


class Tree:
    """Where the owner lacks a permission, as in a read-only folder, it is lent for a moment.

    Each loan is written to `ledger` first, so that it is taken back even after a crash. Without
    a ledger nothing is lent.
    """

    def __init__(self, ledger: str = "") -> None:
        self._ledger = ledger
        #: By path: the inode, the mode that it has now, and the mode that it must get.
        self._loans: dict[str, tuple[int, int, int]] = {}
        self._has_ledger = False

    @contextmanager
    def lending(self) -> Iterator[None]:
        with suppress(FileNotFoundError, ValueError), open(self._ledger, "rb") as ledger:
            self._has_ledger = True
            for path, inode, lent, final in map(json.loads, ledger):
                self._loans[path] = inode, lent, final
        self.take_back()
        try:
            yield
        finally:
            self.take_back()

    def at(self, path: str, action: Callable[[int, str], _Result], write: bool = False) -> _Result:
        """Calls `action` with the path's folder and name, passing through no symlink."""
        with suppress(PermissionError), open_parent(path) as (folder, name):
            return action(folder, name)
        parent = os.path.dirname(path)
        for above in sorted(lineage(parent)):
            self._lend(above, stat.S_IXUSR | (stat.S_IWUSR if write and above == parent else 0))
        with open_parent(path) as (folder, name):
            return action(folder, name)

    def read(self, path: str, action: Callable[[int, str], _Result], needed: int) -> _Result:
        """Like `at`, for an action that needs permissions on the path itself."""
        with suppress(PermissionError):
            return self.at(path, action)
        self._lend(path, needed)
        return self.at(path, action)

    def open(self, path: str) -> BinaryIO:
        """A regular file, to read."""
        with suppress(OSError):  # several times quicker than passing through each folder
            file = open_regular(path, None)
            if os.readlink(f"/proc/self/fd/{file.fileno()}") == path:
                return file
            file.close()
        return self.read(path, lambda folder, name: open_regular(name, folder), stat.S_IRUSR)

    def names(self, path: str) -> dict[str, Kind]:
        """What is no folder has none."""
        try:
            return self.read(path, _list_folder, stat.S_IRUSR | stat.S_IXUSR)
        except OSError as error:
            if is_absence(error):
                return {}
            raise

    def state(self, path: str, status: os.stat_result, content: bytes | None = None) -> PathState:
        """`content` is a regular file's. Sockets and devices have none, and do not come back."""
        is_empty = stat.S_ISREG(status.st_mode) and not status.st_size
        if is_empty or stat.S_ISDIR(status.st_mode) or stat.S_ISFIFO(status.st_mode):
            content = b""
        elif stat.S_ISLNK(status.st_mode):
            with suppress(OSError):
                content = os.fsencode(self.at(path, lambda at, name: os.readlink(name, dir_fd=at)))
        state = PathState.of(status, content)
        return replace(state, mode=self.true_mode(path, status)) if self._loans else state

    def look(self, path: str, largest: float = 0) -> PathState | None:
        """The present state. A file of at most so many bytes is read, but not copied."""
        if (status := self.status(path)) is None:
            return None
        content = None
        if stat.S_ISREG(status.st_mode) and status.st_size <= largest:
            with suppress(OSError), self.open(path) as file:
                content = content_of(file)
        return self.state(path, status, content)

    def statuses(self, paths: Iterable[str]) -> Iterator[tuple[str, os.stat_result | None]]:
        """Like `status` for each, but it passes through each folder only once."""
        plain: dict[str, bool] = {"": True}

        def is_plain(folder: str) -> bool:
            if folder not in plain:
                above = folder.rpartition("/")[0]
                plain[folder] = is_plain(above) and not os.path.islink(folder)
            return plain[folder]

        for path in paths:
            try:
                status = os.lstat(path) if is_plain(path.rpartition("/")[0]) else None
            except FileNotFoundError:
                status = None
            except (OSError, RecursionError):
                status = self.status(path)
            yield path, status

    def status(self, path: str) -> os.stat_result | None:
        try:
            return self.at(path, lambda folder, name: os.lstat(name, dir_fd=folder))
        except OSError as error:
            if is_absence(error):
                return None
            raise

    def true_mode(self, path: str, status: os.stat_result) -> int:
        """The mode without any loan."""
        inode, lent, final = self._loans.get(path, (0, 0, 0))
        return final if (inode, lent) == (status.st_ino, status.st_mode) else status.st_mode

    def set_rights(self, path: str, owner: tuple[int, int], mode: int) -> None:
        """A folder stays open to its owner until the loans are taken back."""
        with _handle(path) as (handle, status):
            if stat.S_IFMT(status.st_mode) != stat.S_IFMT(mode):
                raise FileExistsError(errno.EEXIST, "replaced meanwhile")
            if (status.st_uid, status.st_gid) != owner:
                with suppress(OSError):  # only root can give a file away
                    os.chown(handle, *owner)
            if stat.S_ISDIR(mode):
                self._set_mode(path, handle, status, mode | stat.S_IRWXU, mode)
            elif not stat.S_ISLNK(mode):
                os.chmod(handle, stat.S_IMODE(mode))

    def remove_drafts(self, folders: Iterable[str]) -> None:
        """Clears away the unfinished files of a process that was killed while it wrote here."""
        for folder in folders:
            with suppress(OSError):
                for name in filter(is_draft, self.names(folder)):
                    self.at(f"{folder}/{name}", unlink, write=True)

    def take_back(self) -> None:
        if not self._has_ledger:
            return
        for path, (inode, lent, final) in sorted(self._loans.items(), reverse=True):
            with suppress(OSError), _handle(path) as (handle, status):
                if (status.st_ino, status.st_mode) == (inode, lent):
                    os.chmod(handle, stat.S_IMODE(final))
        self._loans.clear()
        self._has_ledger = False
        with suppress(FileNotFoundError):
            os.unlink(self._ledger)

    def _lend(self, path: str, permissions: int) -> None:
        with _handle(path) as (handle, status):
            lent = status.st_mode | permissions
            if self._ledger and lent != status.st_mode and status.st_uid == os.geteuid():
                self._set_mode(path, handle, status, lent, self.true_mode(path, status))

    def _set_mode(self, path: str, handle: str, old: os.stat_result, now: int, final: int) -> None:
        self._loans.pop(path, None)
        if now != final:
            self._has_ledger = True
            with open(self._ledger, "a", encoding="ascii") as ledger:
                print(json.dumps([path, old.st_ino, now, final]), file=ledger)
            self._loans[path] = old.st_ino, now, final
        os.chmod(handle, stat.S_IMODE(now))


def unlink(folder: int, name: str) -> None:
    os.unlink(name, dir_fd=folder)


def _list_folder(parent: int, name: str) -> dict[str, Kind]:
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        os.stat(".", dir_fd=folder)  # fails if it can be listed but not entered
        return list_folder(folder)
    finally:
        os.close(folder)


def is_absence(error: OSError) -> bool:
    """A path that could only be reached through a symlink counts as absent."""
    return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


@contextmanager
def _handle(path: str) -> Iterator[tuple[str, os.stat_result]]:
    """A name for the file itself: chmod has no form that refuses to follow a symlink."""
    with open_parent(path) as (folder, name):
        descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    try:
        yield f"/proc/self/fd/{descriptor}", os.fstat(descriptor)
    finally:
        os.close(descriptor)
