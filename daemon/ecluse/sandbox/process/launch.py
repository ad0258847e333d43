"""Starts the helper of a new sandbox, and clears up what that took."""

import asyncio
import os
import tempfile

from msgspec import structs

from ecluse.api.jobs import Level
from ecluse.sandbox.inside.seccomp import NEW_SOCKETS
from ecluse.sandbox.inside_code import python_running
from ecluse.sandbox.mounts.mount import Mount, MountKind
from ecluse.sandbox.mounts.scratch import Scratch, remove_tree
from ecluse.sandbox.mounts.view import View
from ecluse.sandbox.network.namespace import NetworkNamespace
from ecluse.sandbox.process.children import Child, entering, required
from ecluse.sandbox.process.notifications import EXECS, MOUNTS
from ecluse.sandbox.writes.calls import WRITES


class Launch:
    def __init__(self, view: View, scratch: Scratch) -> None:
        #: Mount points in the session's scratch space, which any of its commands could move.
        self.movable: list[str] = []
        self._view = view
        self._scratch = scratch
        self._held: list[str] = []
        self._overlays: dict[Mount, str] = {}

    def start(self, network: NetworkNamespace | None) -> Child:
        view, argv = self._view, python_running("helper")
        if view.level is Level.FULL:
            argv = [required("bwrap"), *self._bubblewrap_options(), "--", *argv]
        if view.host_network or network is None:
            child = Child(argv)
        else:
            overlays = [
                (mount.source, _upper(mount, folder), folder, mount.target == view.required_layer)
                for mount, folder in self._overlays.items()
            ]
            as_owner = view.has_user_namespace
            child = entering(network.namespace, "launch", overlays, argv, as_owner=as_owner)
        notified = [] if view.level is Level.NONE else [*WRITES, *EXECS, *MOUNTS]
        if view.level is Level.FULL and not view.host_network:
            notified += ["connect"] if view.wide else ["connect", *NEW_SOCKETS]
        rights = (view.rights, view.ports) if view.level is Level.LANDLOCK else None
        child.send((notified, view.holds_reads, view.wide, rights))
        return child

    async def clear_up(self) -> None:
        self._scratch.release(self._held)
        for folder in self._overlays.values():
            await asyncio.to_thread(remove_tree, folder)

    def _bubblewrap_options(self) -> list[str]:
        mounts = self._view.mounts
        self._held, resting = self._scratch.hold(mounts)
        made = [mount for mount in resting if mount.kind is MountKind.LINK]
        self.movable = [mount.target for mount in resting if mount not in made]
        for mount in mounts:
            if mount.kind is MountKind.LAYER:
                # Sandboxes can share a layer, but each mount of it needs its own work folder.
                folder = tempfile.mkdtemp(prefix="overlay-", dir=self._scratch.folder)
                self._overlays[mount] = folder
                for path in (_upper(mount, folder), f"{folder}/work", f"{folder}/merged"):
                    os.makedirs(path, exist_ok=True)
        rest = structs.replace(self._view, mounts=tuple(m for m in mounts if m not in made))
        return rest.bubblewrap_options({m: f"{top}/merged" for m, top in self._overlays.items()})


def _upper(mount: Mount, own_folder: str) -> str:
    return f"{mount.layer or own_folder}/upper"
