"""Reading a file and listing a folder."""

import errno
import os
import time
from contextlib import suppress

from ecluse.api.file_requests import ListFolder, Read
from ecluse.api.file_results import Content, FileError, Item, Listing, Problem, reporting
from ecluse.disk.nofollow import open_parent, open_regular
from ecluse.files.walking import Predicate, browse, glob_filter
from ecluse.text.decoding import decode, split_lines
from ecluse.text.diffs import MAX_COMPARED_BYTES
from ecluse_classifiers.files import Kind

#: No file is edited that is too large to show a diff of.
MAX_FILE_BYTES = MAX_COMPARED_BYTES
#: Results stay within gRPC's usual limit of 4 MiB on a message.
MAX_RESULT_BYTES = 3 << 20
MAX_ITEMS = 10_000
MAX_SECONDS = 10


def read(request: Read) -> Content:
    if request.first_line < 0 or request.max_lines < 0:
        raise FileError(Problem.INVALID, "Line numbers and counts cannot be negative.")
    with reporting(request.path), open_parent(request.path) as (folder, name):
        data = read_bytes(name, folder)
    decoded = decode(data)
    if decoded is None:
        if len(data) > MAX_RESULT_BYTES:
            raise _too_large(f"{request.path}: this binary file")
        return Content(request.path, len(data), data=data)
    lines = split_lines(decoded.text)[max(request.first_line - 1, 0) :]
    count = _fitting(lines[: request.max_lines or None])
    if lines and not count:
        raise _too_large(f"{request.path}: line {request.first_line or 1}")
    return Content(request.path, len(data), "".join(lines[:count]), more=count < len(lines))


def read_bytes(name: str, folder: int) -> bytes:
    with open_regular(name, folder) as file:
        size = os.fstat(file.fileno()).st_size
        if size <= MAX_FILE_BYTES:
            # The size of a growing file, or of one in /proc, is only a hint.
            data = file.read(size + 1)
            data += file.read(MAX_FILE_BYTES - size) if len(data) > size else b""
            if len(data) <= MAX_FILE_BYTES:
                return data
    raise OSError(errno.EFBIG, f"Is larger than {MAX_FILE_BYTES >> 20} MiB")


def list_folder(request: ListFolder, banned: Predicate) -> Listing:
    wanted, limit = glob_filter(request.glob), result_limit(request.max_results, MAX_ITEMS)
    deadline = time.monotonic() + MAX_SECONDS
    items: list[Item] = []
    room, more = MAX_RESULT_BYTES, False
    with reporting(request.path):
        for path, kind, folder in browse(request.path, banned, request.recursive):
            is_wanted = wanted(path)
            if time.monotonic() > deadline or (is_wanted and (len(items) == limit or room < 0)):
                more = True
                break
            if is_wanted:
                with suppress(OSError):  # gone since the folder was read
                    items.append(_item(path, kind, folder))
                room -= len(os.fsencode(path))
    return Listing(request.path, tuple(sorted(items, key=lambda item: item.path)), more)


def result_limit(asked: int, most: int) -> int:
    return asked if 0 < asked < most else most


def _item(path: str, kind: Kind, folder: int) -> Item:
    size = os.lstat(os.path.basename(path), dir_fd=folder).st_size if kind is Kind.FILE else 0
    return Item(path, kind, size)


def _fitting(lines: list[str]) -> int:
    room = MAX_RESULT_BYTES
    for count, line in enumerate(lines):
        room -= len(line.encode())
        if room < 0:
            return count
    return len(lines)


def _too_large(what: str) -> FileError:
    return FileError(Problem.TOO_LARGE, f"{what} is larger than {MAX_RESULT_BYTES >> 20} MiB")
