"""Changes to the user's files: all are worked out before the first is made."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from ecluse.disk.atomic import write_atomically


class InstallError(Exception):
    """The message is for the user."""


class Edit(Struct, frozen=True):
    path: str
    old: bytes | None  # None: there is no such file
    new: bytes | None
    mode: int = 0o600  # if it is created

    def apply(self) -> None:
        with reporting(self.path):
            if read(self.path) != self.old:
                raise ValueError("it has just changed; try again")
            if self.new is None:
                return os.unlink(self.path)
            real = os.path.realpath(self.path)  # a link into a dotfiles repository stays one
            os.makedirs(os.path.dirname(real), exist_ok=True)
            return write_atomically(real, self.new, mode=self.mode if self.old is None else None)


def read(path: str) -> bytes | None:
    with reporting(path):
        try:
            return Path(path).read_bytes()
        except FileNotFoundError:
            return None


@contextmanager
def reporting(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RecursionError) as error:
        raise InstallError(f"{path} is left as it is: {error}") from None


def program(name: str) -> str:
    """The whole path of one of our programs, since an agent's PATH may not lead to it."""
    from importlib import metadata

    for file in metadata.files("ecluse") or ():
        if file.name == name and os.path.isfile(path := os.path.normpath(str(file.locate()))):
            return path
    raise InstallError(f"the program {name} is missing; install Ecluse again")
