"""What git needs beside the workspace to behave as it does on the host."""

import os
from collections.abc import Sequence
from contextlib import suppress

from ecluse.disk.paths import stamp
from ecluse.grants.git.config import GitConfig
from ecluse.grants.model import Grants
from ecluse.grants.user import User, read_text
from ecluse.sandbox.mounts.copies import copy_of
from ecluse.sandbox.mounts.mount import Mount, MountKind, link_mounts, reaching
from ecluse.workspace import hooks
from ecluse.workspace.repository import Repository
from ecluse.workspace.worktrees import linked_worktrees
from ecluse_classifiers.places import is_within

_NOT_SHOWN = "This worktree is outside the sandbox. Name its path in the command to read it.\n"


class GitFolders:
    """Those of the workspace's repository and of its submodules."""

    def __init__(self, user: User) -> None:
        self._user = user
        self._folders: list[str] = []
        repository = Repository.at(user.workspace)
        if repository.exists:
            settings = (path for path in hooks.controls(repository) if path.endswith("/config"))
            self._folders = list(map(os.path.dirname, settings))

    @property
    def watched(self) -> list[str]:
        """The mounts hold for as long as these paths do not change."""
        return [f"{each}/{name}" for each in self._folders[:1] for name in ("worktrees", "lfs/tmp")]

    def worktree_mounts(self, shown: Sequence[Mount], folder: str) -> list[Mount]:
        """Git would prune a worktree whose `.git` it cannot see.

        The stand-in is no valid `.git`, or git would report all the files there as deleted.
        """
        visible = [self._user.workspace, *(m.target for m in shown if m.source == m.target)]
        mounts = []
        for worktree in linked_worktrees(self._folders):
            if not worktree.is_gone:
                path, (spelled, name) = worktree.path, os.path.split(worktree.dot_git)
                mounts += link_mounts(spelled)
                is_pointer = name == ".git" and os.path.isfile(worktree.dot_git)
                if is_pointer and not any(is_within(path, each) for each in visible):
                    mounts.append(copy_of(_NOT_SHOWN, f"{path}/.git", folder))
        return mounts

    def lfs_mounts(self, grants: Grants, config: GitConfig) -> list[Mount]:
        """Even `git status` has git-lfs store a changed file. A read's writes are thrown away."""
        if self._folders and "filter=lfs" in read_text(f"{self._user.workspace}/.gitattributes"):
            with suppress(OSError):
                os.mkdir(f"{self._folders[0]}/lfs")
        elsewhere = [
            path for path in config.lfs_storage(self._user.home) if self._user.may_show(path)
        ]
        if grants.change_git:
            return [mount for path in elsewhere for mount in reaching(path, MountKind.WRITE)]
        stores = [] if grants.rehearse_git else [f"{each}/lfs" for each in self._folders]
        return [
            Mount(MountKind.LAYER, path, path, version=stamp(f"{path}/tmp"))
            for path in [*stores, *map(os.path.realpath, elsewhere)]
            if os.path.isdir(path) and not os.path.islink(path)
        ]
