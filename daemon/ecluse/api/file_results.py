"""What file requests give back, and how they fail."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from msgspec import Struct

from ecluse_classifiers.files import Kind


class Problem(StrEnum):
    INVALID = "invalid"  # the request makes no sense, or not for this kind of file
    NOT_FOUND = "not-found"
    EXISTS = "exists"
    MISMATCH = "mismatch"  # a patch does not fit the file
    TOO_LARGE = "too-large"
    STALE = "stale"  # the path or its contents changed after the check
    FAILED = "failed"  # the system refused: permissions, a full disk


class FileError(Exception):
    def __init__(self, problem: Problem, message: str) -> None:
        super().__init__(message)
        self.problem = problem


_PROBLEMS = {
    errno.ENOENT: Problem.NOT_FOUND,
    errno.EEXIST: Problem.EXISTS,
    errno.ENOTDIR: Problem.INVALID,
    errno.EISDIR: Problem.INVALID,
    errno.EINVAL: Problem.INVALID,
    errno.ENAMETOOLONG: Problem.INVALID,
    errno.EFBIG: Problem.TOO_LARGE,
}


@contextmanager
def reporting(path: str) -> Iterator[None]:
    """Turns the system's errors into FileError."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.ELOOP:
            message = f"{path}: leads through a symbolic link that was not part of the check"
            raise FileError(Problem.STALE, message) from error
        problem = _PROBLEMS.get(error.errno or 0, Problem.FAILED)
        raise FileError(problem, f"{path}: {error.strerror or error}") from error
    except RecursionError as error:
        raise FileError(Problem.TOO_LARGE, f"{path}: Is nested too deeply") from error


class Content(Struct, frozen=True):
    """Lines of a text file in `text`, or the whole of any other file in `data`."""

    path: str
    size: int  # of the whole file, in bytes
    text: str = ""
    data: bytes | None = None
    more: bool = False  # lines follow those in `text`


class Item(Struct, frozen=True):
    path: str  # relative to the listed folder
    kind: Kind
    size: int


class Listing(Struct, frozen=True):
    path: str
    items: tuple[Item, ...]
    more: bool  # a limit ended the listing early


class Match(Struct, frozen=True):
    path: str  # relative to the searched folder
    line: int
    text: str


class Matches(Struct, frozen=True):
    path: str
    matches: tuple[Match, ...]
    more: bool  # a limit ended the search early
    skipped: int  # files that were secret, too large or unreadable
