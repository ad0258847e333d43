"""Puts together the view that a command's grants call for."""

import os
from collections.abc import Sequence

from msgspec import Struct, structs

from ecluse.api.jobs import Level
from ecluse.disk.paths import around, outermost
from ecluse.grants.model import Grants, Reach
from ecluse.sandbox.inside import landlock
from ecluse.sandbox.mounts.masks import Banned, anchored_secrets
from ecluse.sandbox.mounts.mount import Mount, MountKind
from ecluse.sandbox.mounts.scratch import Scratch
from ecluse.sandbox.mounts.view import (
    DEVICES,
    PROCESSES,
    View,
    helper_paths,
    mount_at,
    own,
    parents_first,
    same_path,
)
from ecluse.workspace.repository import Repository
from ecluse_classifiers.places import Places, is_within

_SHARED_DEVICES = ("/dev/ptmx", "/dev/pts", "/dev/shm")


class Layout(Struct, frozen=True):
    """What is the same for all of a session's commands."""

    workspace: str
    home: str
    scratch: Scratch
    preview: str = ""
    holds_reads: bool = False

    def wide(self, host_network: bool) -> View:
        mounts = same_path(MountKind.WRITE, "/"), own(PROCESSES, "/proc")
        return View(
            Level.FULL,
            wide=True,
            host_network=host_network,
            mounts=mounts,
        )

    def narrow(
        self, grants: Grants, leased: Sequence[Mount], repositories: Sequence[Repository]
    ) -> View:
        # Mounting over a folder of the user's would hide their files, and leave mount points there.
        home = "" if self.home == "/" or is_within(self.home, self.workspace) else self.home
        system = [own(PROCESSES, "/proc"), own(DEVICES, "/dev"), *self.scratch.mounts(home)]
        granted = [mount for mount in leased if not is_within(mount.target, "/proc")]
        project = self._project(grants, repositories)
        if any(each.reach is Reach.ENTRY for each in grants.paths):
            # Nothing can be renamed from one mount to another, and `git worktree move` must.
            project = [each for each in project if not _is_covered(each, granted)]
        mounts = _with_helper([*system, *project, *granted])
        return View(
            Level.FULL,
            host_network=False,
            mounts=tuple(parents_first([*mounts, *self.scratch.seals(mounts)])),
            changes_git=grants.change_git,
            holds_reads=self.holds_reads,
            required_layer=self.workspace if self.preview else "",
        )

    def landlocked(
        self,
        grants: Grants,
        leased: Sequence[Mount],
        repositories: Sequence[Repository],
        places: Places,
        banned: Banned,
        ports: landlock.Ports,
    ) -> View:
        """Landlock has only rights below paths, so a right goes around what it must leave out."""
        if not grants.wide:
            self.scratch.link_into_home(leased, self.home)
        private = self.scratch.tmp, self.scratch.home, *_SHARED_DEVICES, *sorted(places.harmless)
        whole = [same_path(MountKind.WRITE, path) for path in private if not os.path.islink(path)]
        whole += [same_path(MountKind.READ, "/proc"), *self._project(grants, repositories)]
        whole += [mount for mount in leased if mount.source != mount.target]
        carved = [same_path(MountKind.WRITE, "/")] if grants.wide else []
        carved += [mount for mount in leased if mount.source == mount.target]
        view = View(Level.LANDLOCK, grants.wide, mounts=tuple(_with_helper(carved + whole)))
        hidden, frozen = banned
        if not grants.wide:
            # A settings file that is leased by name, such as ~/.npmrc, is meant to be read.
            named = {mount.source for mount in leased if os.path.isfile(mount.source)}
            secrets = [path for path in anchored_secrets(view, places) if path not in named]
            hidden = [*hidden, *(part for path in secrets for part in around(path, grants.secrets))]
        rights = []
        for mount in view.mounts:
            if mount.kind is not MountKind.LINK:
                left_out = (hidden, frozen) if mount in carved else ((), ())
                rights += _rights(mount, *left_out)
        return structs.replace(view, rights=tuple(rights), ports=ports)

    def _project(self, grants: Grants, repositories: Sequence[Repository]) -> list[Mount]:
        """The workspace, and the git folders of its worktrees."""
        if self.preview:
            workspace = Mount(MountKind.LAYER, self.workspace, self.workspace, self.preview)
        else:
            workspace = same_path(
                MountKind.WRITE if grants.write_workspace else MountKind.READ, self.workspace
            )
        folders = [path for each in repositories for path in each.folders if os.path.isdir(path)]
        if grants.rehearse_git:
            return [workspace, *(Mount(MountKind.LAYER, path, path) for path in outermost(folders))]
        outside = [folder for folder in folders if not is_within(folder, self.workspace)]
        kind = MountKind.WRITE if grants.change_git and not self.preview else MountKind.READ
        return [*(same_path(kind, folder) for folder in outermost(outside)), workspace]


def _is_covered(mount: Mount, others: Sequence[Mount]) -> bool:
    outer = mount_at(parents_first(others), mount.target)
    is_plain = outer is not None and outer == same_path(MountKind.WRITE, outer.target)
    return is_plain and mount.kind is MountKind.WRITE


def _with_helper(mounts: list[Mount]) -> list[Mount]:
    mounts = parents_first(mounts)
    for path in helper_paths():
        mount = mount_at(mounts, path)
        if mount is None or mount.source != mount.target:
            mounts = parents_first([*mounts, same_path(MountKind.READ, path)])
    return mounts


def _rights(mount: Mount, hidden: Sequence[str], frozen: Sequence[str]) -> list[tuple[str, int]]:
    top = mount.source
    rights = [(path, landlock.READ) for path in around(top, hidden)]
    if mount.kind is MountKind.WRITE:
        rights += [(path, landlock.WRITE) for path in around(top, [*hidden, *frozen])]
    listed = [(top, landlock.LIST)] if rights else []
    return listed + [
        (path, right) for path, right in rights if path == top or not os.path.islink(path)
    ]
