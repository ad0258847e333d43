"""Letting a command create, replace or delete one entry of a folder and see none of the others.

A mount cannot do that, so the command gets a stand-in for the folder that holds a copy of the
entry. What it has changed there is carried over when it ends.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path

from msgspec import Struct

from ecluse.api.jobs import Blocked, Obstacle
from ecluse.sandbox.mounts.mount import Mount
from ecluse.sandbox.mounts.scratch import remove_tree
from ecluse_classifiers.places import is_within


class _Before(Struct, frozen=True):
    """An entry as the command found it."""

    version: tuple[int, ...]
    entries: "dict[str, _Before] | None"  # None unless it is a folder


class Stages:
    """The stand-in folders of one command."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._stand_ins: dict[str, str] = {}
        self._staged: dict[str, tuple[str, _Before | None]] = {}

    def add(self, path: str) -> str:
        """Stages a path, and gives the stand-in for its folder."""
        folder, name = os.path.split(path)
        if folder not in self._stand_ins:
            self._stand_ins[folder] = tempfile.mkdtemp(prefix="stage-", dir=self._folder)
        copy = os.path.join(self._stand_ins[folder], name)
        self._staged[path] = copy, _copy(path, copy) if os.path.lexists(path) else None
        return self._stand_ins[folder]

    def make_room(self, mounts: Iterable[Mount]) -> None:
        """Makes the mount points now, so that they are not taken for the command's doing."""
        for mount, (folder, stand_in) in product(mounts, self._stand_ins.items()):
            if mount.target != folder and is_within(mount.target, folder):
                point = Path(stand_in, os.path.relpath(mount.target, folder))
                is_folder = os.path.isdir(mount.source)
                (point if is_folder else point.parent).mkdir(parents=True, exist_ok=True)
                point.touch()

    def carry_over(self) -> list[Blocked]:
        """Call it when none of the command's processes is left. Gives what could not be done."""
        failures = []
        for path, (copy, before) in self._staged.items():
            try:
                _carry(copy, path, before)
            except (OSError, RecursionError) as error:
                message = f"{path} could not be changed ({error}). The new version is {copy}."
                failures.append(Blocked(Obstacle.PATH, path, message))
        if not failures:
            for stand_in in self._stand_ins.values():
                remove_tree(stand_in)
        return failures


def _copy(path: str, copy: str) -> _Before:
    entries = None
    if stat.S_ISDIR(os.lstat(path).st_mode):
        os.mkdir(copy)
        entries = {name: _copy(f"{path}/{name}", f"{copy}/{name}") for name in os.listdir(path)}
        shutil.copystat(path, copy)
    else:
        try:
            os.link(path, copy, follow_symlinks=False)
        except OSError:  # on another file system
            shutil.copy2(path, copy, follow_symlinks=False)
    return _Before(_version(os.lstat(copy)), entries)


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns


def _carry(copy: str, path: str, before: _Before | None) -> None:
    try:
        status = os.lstat(copy)
    except FileNotFoundError:
        if before:
            _remove(path, before)
        return
    if before and before.entries is not None and stat.S_ISDIR(status.st_mode):
        for name in {*before.entries, *os.listdir(copy)}:
            _carry(f"{copy}/{name}", f"{path}/{name}", before.entries.get(name))
        if status.st_mode != before.version[0]:
            shutil.copymode(copy, path)
    elif not before or _version(status) != before.version:
        _replace(copy, path, before, status)


def _replace(copy: str, path: str, before: _Before | None, status: os.stat_result) -> None:
    with suppress(FileNotFoundError):
        if os.path.samestat(status, os.lstat(path)):
            return  # written through the hard link
    # It arrives beside its place first, so that a full disk costs nothing that was there.
    draft = os.path.join(os.path.dirname(path), f".ecluse-{os.urandom(8).hex()}.tmp")
    shutil.move(copy, draft)
    try:
        if before and (before.entries is not None or stat.S_ISDIR(status.st_mode)):
            _remove(path, before)
        os.replace(draft, path)
    except OSError:
        shutil.move(draft, copy)
        raise


def _remove(path: str, before: _Before) -> None:
    """Only what the command saw: a file that somebody has added meanwhile stays."""
    with suppress(FileNotFoundError):
        if before.entries is None:
            os.unlink(path)
            return
        for name, entry in before.entries.items():
            _remove(f"{path}/{name}", entry)
        os.rmdir(path)
