"""Which real paths a request names, and what it does to them."""

import errno
import os
from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ecluse.api.file_requests import (
    Delete,
    FileRequest,
    ListFolder,
    Move,
    Patch,
    Read,
    Search,
    Write,
)
from ecluse.api.file_results import FileError, Problem, reporting
from ecluse.workspace.root import MAX_PATH
from ecluse_classifiers.analysis import Access, Extent
from ecluse_classifiers.places import is_within

_Request = TypeVar("_Request", bound=FileRequest)


class Located(Struct, Generic[_Request], frozen=True):
    request: _Request  # with real paths, which are never resolved again
    accesses: tuple[tuple[Access, str, Extent], ...]


def locate(
    request: _Request, cwd: str, home: str, relocate: Callable[[str], str] | None = None
) -> Located[_Request]:
    """`relocate` gives the real place of a path that only a sandbox sees, such as its /tmp."""
    # As with `mv` and `rm`, a link is itself what is moved or deleted.
    follow = not isinstance(request, Move | Delete)
    given = {"path": request.path}
    if isinstance(request, Move):
        given["destination"] = request.destination
    named = {field: _absolute(path, cwd, home) for field, path in given.items()}
    real = {field: _resolve(path, follow) for field, path in named.items()}
    placed = {field: relocate(path) if relocate else path for field, path in real.items()}
    if isinstance(request, Write | Patch) and request.path.endswith("/"):
        raise FileError(Problem.INVALID, f"{request.path}: a file's name cannot end with a slash")
    is_folder = os.path.isdir(placed["path"]) and not os.path.islink(placed["path"])
    # The real paths are judged too, in case a link changes before the classifier follows it.
    accesses = dict.fromkeys(
        (access, paths[field], extent)
        for paths in (named, real)
        for access, field, extent in _accesses(request, is_folder)
    )
    return Located(replace(request, **placed), tuple(accesses))


def describe(request: FileRequest, workspace: str) -> str:
    """One plain line about a located request."""
    path = shown(request.path, workspace)
    match request:
        case Read():
            return f"Read {path}"
        case ListFolder():
            return f"List {path}"
        case Search():
            return f"Search {path} for {request.pattern}"
        case Write():
            return f"Write {path}"
        case Patch():
            return f"Edit {path}"
        case Move():
            return f"Move {path} to {shown(request.destination, workspace)}"
        case Delete():
            return f"Delete {path}{' and all that it holds' if request.recursive else ''}"


def shown(path: str, workspace: str) -> str:
    return os.path.relpath(path, workspace) if is_within(path, workspace) else path


def _accesses(request: FileRequest, is_folder: bool) -> list[tuple[Access, str, Extent]]:
    whole = Extent.ALL if is_folder else Extent.ONE
    match request:
        case Read():
            return [(Access.READ, "path", Extent.ONE)]
        case ListFolder():
            return [(Access.LIST, "path", Extent.SOME if request.recursive else Extent.ONE)]
        case Search():
            return [(Access.READ, "path", Extent.SOME if is_folder else Extent.ONE)]
        case Write():
            return [(Access.WRITE, "path", Extent.ONE)]
        case Patch():
            # Whether a patch fits tells what the file holds.
            return [(Access.READ, "path", Extent.ONE), (Access.WRITE, "path", Extent.ONE)]
        case Move():
            source = [(access, "path", whole) for access in (Access.READ, Access.DELETE)]
            return [*source, (Access.WRITE, "destination", whole)]
        case Delete():
            return [(Access.DELETE, "path", Extent.ALL if request.recursive else Extent.ONE)]


def _absolute(path: str, cwd: str, home: str) -> str:
    if not path:
        raise FileError(Problem.INVALID, "The path is empty.")
    if "\0" in path:
        raise FileError(Problem.INVALID, "The path holds a NUL byte.")
    if len(path) > MAX_PATH:
        raise FileError(Problem.INVALID, f"The path is longer than {MAX_PATH} characters.")
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    return os.path.join(cwd, path).rstrip("/") or "/"


def _resolve(path: str, follow: bool) -> str:
    parent, name = os.path.split(path)
    if not follow and name not in ("", ".", ".."):
        return os.path.join(_resolve(parent, follow=True), name)
    try:
        os.stat(path)
    except OSError as error:
        # `realpath` would hand back a loop half resolved.
        if error.errno == errno.ELOOP:
            raise FileError(Problem.INVALID, f"{path}: {error.strerror}") from error
    with reporting(path):
        return os.path.realpath(path)
