"""Making a prepared change, on exactly the paths that were checked."""

import errno
import os
import shutil
import stat
import threading

from ecluse.api.file_requests import Delete, Move
from ecluse.api.file_results import FileError, Problem, reporting
from ecluse.disk.atomic import replacing, write_atomically
from ecluse.disk.nofollow import open_parent, open_regular
from ecluse.files.changes import PreparedEdit, fingerprint_of
from ecluse.files.state import look

# Of two changes prepared from the same contents, the second must find the first's result.
_LOCKS = [threading.Lock() for _ in range(32)]


def apply(change: PreparedEdit) -> None:
    """Raises FileError with Problem.STALE if a target is no longer as it was when prepared."""
    request = change.request
    if change.failure:
        raise change.failure
    with _LOCKS[hash(change.targets[-1]) % len(_LOCKS)], reporting(request.path):
        if fingerprint_of(map(look, change.targets)) != change.fingerprint:
            raise FileError(Problem.STALE, f"{request.path}: has changed since it was checked")
        if isinstance(request, Move):
            _move(request)
        elif isinstance(request, Delete):
            _delete(request)
        else:
            _write(request.path, change.content)


def _write(path: str, content: bytes) -> None:
    with open_parent(path, create=True) as (folder, name):
        # A rename would get past the file's own permissions.
        exists = os.access(name, os.F_OK, dir_fd=folder)
        if exists and not os.access(name, os.W_OK, dir_fd=folder):
            raise OSError(errno.EACCES, "Is read-only")
        write_atomically(name, content, dir_fd=folder)


def _move(request: Move) -> None:
    with (
        open_parent(request.path) as (folder, name),
        open_parent(request.destination, create=True) as (new_folder, new_name),
    ):
        try:
            os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)
        except OSError as error:
            mode = os.lstat(name, dir_fd=folder).st_mode
            if error.errno != errno.EXDEV or not stat.S_ISREG(mode):
                raise
            with (
                open_regular(name, folder) as source,
                replacing(new_name, mode=stat.S_IMODE(mode), dir_fd=new_folder) as copy,
            ):
                shutil.copyfileobj(source, copy)
            os.unlink(name, dir_fd=folder)


def _delete(request: Delete) -> None:
    with open_parent(request.path) as (folder, name):
        if not stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
            os.unlink(name, dir_fd=folder)
        elif request.recursive:
            shutil.rmtree(name, dir_fd=folder)
        else:
            os.rmdir(name, dir_fd=folder)
