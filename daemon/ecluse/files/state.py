"""What is at a path now, with a fingerprint that changes when it does."""

import hashlib
import os
import stat
from itertools import islice

from msgspec import Struct

from ecluse.api.file_results import reporting
from ecluse.disk.nofollow import open_parent
from ecluse.files.reading import MAX_FILE_BYTES, read_bytes
from ecluse.files.walking import walk

_MAX_FINGERPRINTED_ENTRIES = 100_000


class FileState(Struct, frozen=True):
    mode: int = 0  # as in `os.stat`; 0 if nothing is there
    content: bytes | None = None  # of a regular file that is readable and not too large
    fingerprint: str = "absent"
    entries: int = 0  # below a folder, as far as they were counted


def look(path: str) -> FileState:
    with reporting(path):
        try:
            with open_parent(path) as (folder, name):
                return _state(path, name, folder)
        except FileNotFoundError:
            return FileState()


def _state(path: str, name: str, folder: int) -> FileState:
    status = os.lstat(name, dir_fd=folder)
    is_small = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES
    content = None
    if is_small and os.access(name, os.R_OK, dir_fd=folder):
        content = read_bytes(name, folder)
    digest = hashlib.sha256(_stamp(status) if content is None else content)
    entries = 0
    if stat.S_ISDIR(status.st_mode):
        for below, _, parent in islice(walk(path, lambda _: True), _MAX_FINGERPRINTED_ENTRIES):
            digest.update(
                os.fsencode(below) + _stamp(os.lstat(os.path.basename(below), dir_fd=parent))
            )
            entries += 1
    return FileState(status.st_mode, content, f"{status.st_mode:o}-{digest.hexdigest()}", entries)


def _stamp(status: os.stat_result) -> bytes:
    return b"\0%d %d %d\0" % (status.st_ino, status.st_size, status.st_ctime_ns)
