"""What a session's commands share: a network, scratch space, access and warm sandboxes."""

import asyncio
import os
import tempfile
from collections.abc import Mapping, Sequence

from ecluse.api.jobs import Level
from ecluse.sandbox.access import SessionAccess
from ecluse.sandbox.model import Bans
from ecluse.sandbox.mounts.scratch import Scratch, remove_tree
from ecluse.sandbox.network.namespace import NetworkNamespace
from ecluse.sandbox.process.pool import Pool
from ecluse_classifiers.places import Places


class SessionResources:
    def __init__(
        self,
        workspace: str,
        environment: Mapping[str, str],
        places: Places,
        bans: Bans,
        folder: str,
        layers: str,
        state_folders: Sequence[str],
    ) -> None:
        self.scratch = Scratch(folder)
        self.pool = Pool(self.scratch)
        self.network: NetworkNamespace | None = None
        self._private = os.path.join(folder, "access")
        self.access = SessionAccess(
            workspace, environment, places, self._private, layers, bans.on_host, state_folders
        )
        self._on_host: Scratch | None = None
        self._is_open = False
        self._lock = asyncio.Lock()

    def scratch_on_host(self) -> Scratch:
        """Without mounts, commands name it by its real path.

        That must be short enough for a socket, and outside Ecluse's state, which is banned.
        """
        if self._on_host is None:
            self._on_host = Scratch(os.path.realpath(tempfile.mkdtemp(prefix="ecluse-")))
            self._on_host.create()
        return self._on_host

    async def open(self, level: Level) -> None:
        async with self._lock:
            if self._is_open:
                return
            self.scratch.create()
            os.makedirs(self._private, 0o700, exist_ok=True)
            if level is Level.FULL:
                self.network = self.network or await NetworkNamespace.create()
            await self.access.open(self.network, self.scratch.tmp)
            self._is_open = True

    async def close(self) -> None:
        """Call it when no job is left."""
        await self.pool.close()
        if self._on_host is not None:
            await asyncio.to_thread(remove_tree, self._on_host.folder)
        async with self._lock:
            await self.access.close()
            if self.network is not None:
                self.network.close()
                self.network = None
