"""How a command's writes are treated in each folder that it can see."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

from msgspec import Struct

from ecluse.api.jobs import Blocked, Level
from ecluse.disk.paths import between
from ecluse.sandbox.model import (
    Bans,
    Command,
    Guarded,
)
from ecluse.sandbox.mounts.mount import MountKind
from ecluse.sandbox.mounts.view import View
from ecluse.sandbox.process.notifications import Found
from ecluse.sandbox.writes.memory import WriteMemory
from ecluse.sandbox.writes.protection import Protection
from ecluse.sandbox.writes.secrets import Secrets
from ecluse.workspace.model import Workspace
from ecluse_classifiers.places import Names, Places, is_within


class Surroundings(Struct, frozen=True):
    """What a command's writes are judged against."""

    view: View
    model: Workspace
    guarded: Sequence[Guarded]
    bans: Bans
    memory: WriteMemory
    scratch: str
    #: The paths that are masked as secrets by now.
    masked: Callable[[], Collection[str]]
    pids: Callable[[], list[int]]
    #: Ends the command, from any thread.
    stop: Callable[[Blocked], object]


class FolderRules(Struct, kw_only=True):
    """How the paths in one folder are treated."""

    is_writable: bool = False
    #: It is read-only and holds nothing of the project's, as /usr.
    is_system: bool = False
    #: Writes reach the host at the same path.
    is_real: bool = False
    is_recorded: bool = False
    #: It is the session's own, as its /tmp is.
    is_private: bool = False
    protection: Protection | None = None
    secrets: Secrets | None = None
    #: Even a path with an ordinary name needs a closer look here.
    is_special: bool = False


class Folders:
    """For one command. Each folder is looked at once."""

    def __init__(self, command: Command, around: Surroundings) -> None:
        self._command, self._around = command, around
        self._notable = _notable(around.model.places)
        self._folders: dict[str, FolderRules] = {}
        #: One pair for each guarded folder that the command has reached.
        self.guards: dict[int, tuple[Protection, Secrets | None]] = {}

    def stands_out(self, path: str) -> bool:
        is_named = path[path.rfind("/") + 1 :] in self._notable
        return is_named or path in self._exact or path in self._around.masked()

    def is_alias(self, found: Found) -> bool:
        """Whether a mount of the command's own shows a watched file at another path."""
        status = found.status or found.folder_status
        if (
            not found.path
            or not status
            or status.st_dev not in self._devices
            or self._command.preview
        ):
            return False
        path = found.path if found.status else os.path.dirname(found.path)
        with suppress(OSError):
            if mount := self._around.view.mount_at(path):
                is_mounted = self._around.view.level is Level.FULL and not self._around.view.wide
                real = mount.source + path.removeprefix(mount.target) if is_mounted else path
                return not os.path.samestat(os.lstat(real), status)
        return True

    def of(self, path: str) -> FolderRules:
        key = path if path in self._mount_points else path[: path.rfind("/")]
        if (known := self._folders.get(key)) is None:
            known = self._folders[key] = self._look_at(key or "/")
        return known

    def _look_at(self, folder: str) -> FolderRules:
        view = self._around.view
        mount = view.mount_at(folder)
        if view.level is Level.LANDLOCK and not (mount and mount.source == mount.target):
            return FolderRules(is_writable=True)
        if mount is None or mount.kind in (MountKind.READ, MountKind.LINK):
            found = FolderRules()
        elif mount.target == view.required_layer:
            found = FolderRules(is_writable=True, is_recorded=True)
        else:
            is_real = mount.kind is MountKind.WRITE and mount.source == mount.target
            is_recorded = is_real and any(is_within(folder, top) for top in self._watched)
            is_private = is_within(mount.source, self._around.scratch) and not mount.screened
            found = FolderRules(
                is_writable=True,
                is_real=is_real,
                is_recorded=is_recorded,
                is_private=is_private and not is_real,
            )
        if found.is_recorded or (mount and not found.is_writable and mount.source == mount.target):
            self._add_guards(folder, found)
        found.is_system = bool(mount and mount.kind is MountKind.READ) and not found.protection
        return found

    def _add_guards(self, folder: str, found: FolderRules) -> None:
        guarded = self._around.guarded
        holding = [i for i, each in enumerate(guarded) if is_within(folder, each.survey.root)]
        is_gits = any(is_within(folder, path) for path in self._git_folders)
        if not guarded or not (holding or is_gits):
            return
        index = max(holding, key=lambda i: len(guarded[i].survey.root), default=0)
        if index not in self.guards:
            around, one = self._around, guarded[index]
            repositories = [each for g in guarded for each in g.survey.repositories]
            is_full = around.view.level is Level.FULL
            self.guards[index] = (
                Protection(one, repositories, around.memory, self._is_system_program),
                Secrets(one, around.memory, around.masked) if is_full else None,
            )
        found.protection, found.secrets = self.guards[index]
        names = folder[len(guarded[index].survey.root) :].split("/") if holding else []
        is_within_one = any(is_within(folder, path) for path in self._exact_tops)
        found.is_special = is_within_one or bool(self._notable.among(names))

    def _is_system_program(self, path: str) -> bool:
        if self._around.view.wide:
            return True
        mount = self._around.view.mount_at(path)
        is_read_only = mount is not None and mount.kind is MountKind.READ
        return is_read_only and not is_within(path, self._around.model.root)

    @cached_property
    def _mount_points(self) -> set[str]:
        return {mount.target for mount in self._around.view.mounts}

    @cached_property
    def _git_folders(self) -> list[str]:
        model, guarded = self._around.model, self._around.guarded
        found = [each for one in guarded for each in one.survey.repositories]
        found += filter(None, [] if guarded else [model.classes().repository(model.root)])
        return [folder for each in found for folder in each.folders]

    @cached_property
    def _watched(self) -> list[str]:
        granted = [each.survey.root for each in self._around.guarded]
        return [self._around.model.root, *self._command.watched, *granted, *self._git_folders]

    @cached_property
    def _devices(self) -> set[int]:
        return {os.stat(folder).st_dev for folder in self._watched if os.path.exists(folder)}

    @cached_property
    def _exact_tops(self) -> list[str]:
        """What is protected, with all below it, for another reason than its name."""
        return [*self._git_folders, *(p for g in self._around.guarded for p in g.survey.reasons)]

    @cached_property
    def _exact(self) -> set[str]:
        return {each for path in self._exact_tops for each in (path, *between("/", path))}


@lru_cache(maxsize=16)
def _notable(places: Places) -> Names:
    return Names(pattern for pattern in places.notable if pattern not in places.packages)
