"""What all of a daemon's sandboxes share."""

import asyncio
import hashlib
import os
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from ecluse import locations
from ecluse.api.jobs import Level
from ecluse.disk.paths import between, entries
from ecluse.sandbox.inside_code import archive
from ecluse.sandbox.levels import detect_level
from ecluse.sandbox.model import SandboxError
from ecluse.sandbox.mounts.scratch import remove_tree
from ecluse.sandbox.process.cgroups import claim_delegated
from ecluse.sandbox.process.watchdog import Watchdog
from ecluse.sandbox.writes.memory import WriteMemory
from ecluse.workspace.git import git_environment
from ecluse.workspace.model import QUICK_LOOK, Workspace, shared
from ecluse_classifiers.places import Places, is_within

_LAYERS = "layers"


class Machine:
    def __init__(self, level: Level, problem: str, state: str, cgroups: Path | None = None) -> None:
        self.level = level
        self.problem = problem
        self.cgroups = cgroups
        self.watchdog = Watchdog()
        self._state = os.path.realpath(state)
        self._memories = WeakValueDictionary[str, WriteMemory]()

    @classmethod
    async def detect(cls) -> "Machine":
        """Call it before starting any child: only a lone process can take over its cgroup."""
        cgroups = claim_delegated()
        level, problem = await asyncio.to_thread(detect_level)
        if sys.platform == "linux":
            await asyncio.to_thread(archive)
        return cls(level, problem, locations.state_folder(), cgroups)

    def layers_for(self, workspace: str) -> str:
        """Where its commands' writes to dependency caches are kept. Asking counts as a use."""
        layers = os.path.join(self._folder_for(workspace), _LAYERS)
        with suppress(OSError):
            os.utime(layers)
        return layers

    def state_folders(self, workspace: str) -> list[str]:
        """Its own, then those that the folders above it would have as workspaces."""
        return list(map(self._folder_for, [workspace, *between("/", workspace)]))

    async def prune_layers(self, in_use: Iterable[str], seconds: float) -> None:
        """Removes those of workspaces that have had no session for so long."""
        spared = set(map(self.layers_for, in_use))
        folders = entries(os.path.join(self._state, "workspaces"))
        for layers in {os.path.join(folder, _LAYERS) for folder in folders} - spared:
            with suppress(OSError):
                if time.time() - os.stat(layers).st_mtime > seconds:
                    os.rename(layers, f"{layers}.old")  # at once, since a session may open next
        for folder in folders:
            await asyncio.to_thread(remove_tree, os.path.join(folder, f"{_LAYERS}.old"))

    def memory_of(self, workspace: str) -> WriteMemory:
        """It is the same one for as long as anything uses it."""
        if (memory := self._memories.get(workspace)) is None:
            memory = self._memories[workspace] = WriteMemory(self._folder_for(workspace))
        return memory

    def model(self, root: str, places: Places, environment: Mapping[str, str]) -> Workspace:
        return shared(root, places, git_environment(places.home, environment), self._state)

    def model_beside(self, folder: str, workspace: Workspace) -> Workspace:
        """For a folder that every command is given. It is searched whole, and watched."""
        skipped = workspace.root if is_within(workspace.root, folder) else self._state
        return shared(folder, workspace.places, workspace.git, skipped)

    def model_once(self, folder: str, workspace: str, places: Places) -> Workspace:
        """For one command that was granted this folder, which may be huge."""
        return Workspace(folder, places, (), [workspace, self._state], QUICK_LOOK)

    async def close(self) -> None:
        self.watchdog.close()

    def _folder_for(self, workspace: str) -> str:
        """Where what lasts from one session in this workspace to the next is kept."""
        name = hashlib.sha256(os.fsencode(workspace)).hexdigest()[:32]
        return os.path.join(self._state, "workspaces", name)


def inode_of(workspace: str) -> int:
    try:
        return os.stat(workspace).st_ino
    except OSError as error:
        raise SandboxError(f"the workspace {workspace} is gone: {error.strerror}") from error
