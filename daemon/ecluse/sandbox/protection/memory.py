"""What is known of a workspace that must outlast the daemon."""

import json
import os
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import Struct, structs

from ecluse.grants.model import Grants
from ecluse.sandbox.model import SandboxError
from ecluse.sandbox.protection.planted import Known

_VERSION = 1
_Stored = TypeVar("_Stored")


class Unswept(Struct, frozen=True):
    """Commands that may write, and what was there before them. It is kept only while they run."""

    known: Known
    grants: list[Grants]
    keep_in: str
    since: float
    until: float = 0  # when they were last seen running


class Memory:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._unswept = f"{folder}/unswept.json"

    def unswept(self) -> Unswept | None:
        """The commands that were running when an earlier daemon was killed."""
        with suppress(FileNotFoundError, ValueError):  # a note that was cut short began none
            unswept = _read(self._unswept, Unswept)
            return structs.replace(unswept, until=os.stat(self._unswept).st_mtime)
        return None

    def keep_unswept(self, unswept: Unswept) -> None:
        os.makedirs(self._folder, 0o700, exist_ok=True)
        with open(self._unswept, "wb") as file:
            file.write(_encoded(unswept))

    def note_still_running(self) -> None:
        with suppress(OSError):
            os.utime(self._unswept)

    def forget_unswept(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._unswept)


def _encoded(value: object) -> bytes:
    # Unlike msgspec's encoders, this one takes file names that are not UTF-8.
    return json.dumps([_VERSION, msgspec.to_builtins(value)]).encode()


def _read(path: str, kind: type[_Stored]) -> _Stored:
    with open(path, "rb") as file:
        version, value = msgspec.convert(json.load(file), tuple[int, object])
    if version != _VERSION:
        raise SandboxError(f"{path} has version {version}, which this Ecluse cannot read")
    return msgspec.convert(value, kind)
