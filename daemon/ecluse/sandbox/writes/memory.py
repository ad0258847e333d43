"""What sandboxed code has done in a workspace that later commands, and later daemons, must know."""

import json
import logging
import os
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct

from ecluse.disk.atomic import write_atomically
from ecluse.sandbox.model import SandboxError

_log = logging.getLogger(__name__)
_VERSION = 1


class _Stored(Struct):
    version: int = _VERSION
    #: Files with a secret's name that it made itself, each with its inode, size and time.
    own: dict[str, tuple[int, int, int]] = {}
    #: By protected file: digests of lines that it has put in git, and that nobody has approved.
    planted: dict[str, set[str]] = {}


class WriteMemory:
    """Thread-safe."""

    def __init__(self, folder: str) -> None:
        self._path = f"{folder}/written.json"
        self._lock = threading.Lock()
        #: Secrets that running commands are making.
        self.making: set[str] = set()
        try:
            with open(self._path, "rb") as file:
                self._stored = msgspec.convert(json.load(file), _Stored)
        except (FileNotFoundError, NotADirectoryError):
            self._stored = _Stored()
        except ValueError as error:
            raise SandboxError(f"{self._path} is damaged ({error}); delete it") from error
        if self._stored.version != _VERSION:
            raise SandboxError(f"{self._path} was written by a later Ecluse")

    def own_secrets(self) -> tuple[str, ...]:
        """A file stops being the code's own when anybody else changes it."""
        making = self.making.copy()
        return tuple(sorted(making.union(filter(self.is_own, self._stored.own))))

    def is_own(self, path: str) -> bool:
        known = self._stored.own.get(path)
        return path in self.making or (known is not None and known == _version(path))

    def keep_own(self, paths: Collection[str]) -> None:
        with self._lock:
            own = {
                path: known for path, known in self._stored.own.items() if known == _version(path)
            }
            own |= {path: now for path in paths if os.path.isfile(path) and (now := _version(path))}
            if own != self._stored.own:
                self._stored.own = own
                self._save()

    def planted(self, path: str) -> set[str]:
        return self._stored.planted.get(path, set())

    def keep_planted(self, lines: Mapping[str, set[str]]) -> None:
        with self._lock:
            self._stored.planted |= {path: self.planted(path) | lines[path] for path in lines}
            self._save()

    def _save(self) -> None:
        try:
            os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
            # Unlike msgspec's encoders, this one takes file names that are not UTF-8.
            write_atomically(self._path, json.dumps(msgspec.to_builtins(self._stored)).encode())
        except OSError as error:
            _log.error("%s cannot be written: %s", self._path, error)


def _version(path: str) -> tuple[int, int, int] | None:
    with suppress(OSError):
        status = os.lstat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None
