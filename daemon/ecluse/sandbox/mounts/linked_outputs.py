"""Build folders that the user has moved elsewhere, as with `target -> /fast/disk`.

Sandboxed code can make such a link too, and point it anywhere. So a link is followed only if it
was made while no sandbox was open on the workspace, or on a folder above it.
"""

import fcntl
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from ecluse.disk.atomic import write_atomically
from ecluse.grants.user import User
from ecluse.sandbox.mounts.mount import Mount, MountKind, link_mounts
from ecluse.workspace.classes import Classes
from ecluse_classifiers.files import RealFileSystem
from ecluse_classifiers.places import is_within

#: In a workspace's state folder. Each sandbox holds a shared lock on it, and the last empties it.
_ACTIVITY = "activity"
_TRUSTED = "links.json"


class _TrustedLinks(Struct):
    links: dict[str, int] = {}  # by name, when each last changed
    version: int = 1


class LinkedOutputs:
    """All of this blocks."""

    def __init__(self, state_folders: Sequence[str]) -> None:
        """The workspace's state folder, then those of the folders above. With none, none is."""
        self._state_folders = state_folders
        self._activity: int | None = None
        self._trusted: dict[str, int] = {}

    def open(self, user: User) -> None:
        """Call it before the session's first command."""
        if self._activity is not None or not self._state_folders:
            return
        own = self._state_folders[0]
        os.makedirs(own, 0o700, exist_ok=True)
        if links := _links(user):
            self._trusted = self._vouched_for(links, Path(own, _TRUSTED))
        self._activity = os.open(f"{own}/{_ACTIVITY}", os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(self._activity, fcntl.LOCK_SH)
        os.write(self._activity, b"1")

    def close(self) -> None:
        """Call it when the session has no process left."""
        if self._activity is not None:
            with suppress(OSError):
                fcntl.flock(self._activity, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.truncate(self._activity, 0)
            os.close(self._activity)
            self._activity = None

    def mounts(self, user: User, kind: MountKind) -> list[Mount]:
        mounts = []
        for name, link in _links(user).items() if self._trusted else ():
            path = f"{user.workspace}/{name}"
            real, further = os.path.realpath(path), link_mounts(path)[1:]
            is_direct = not any(is_within(each.target, user.workspace) for each in further)
            if self._trusted.get(name) == link.st_ctime_ns and is_direct and _is_output(real, user):
                mounts += [*further, Mount(kind, real, real)]
        return mounts

    def _vouched_for(self, links: dict[str, os.stat_result], record: Path) -> dict[str, int]:
        known = _TrustedLinks()
        with suppress(OSError, msgspec.DecodeError):
            known = msgspec.json.decode(record.read_bytes(), type=_TrustedLinks)
        quiet = max(_quiet_since(f"{folder}/{_ACTIVITY}") for folder in self._state_folders)
        trusted = {
            name: link.st_ctime_ns
            for name, link in links.items()
            if known.links.get(name) == link.st_ctime_ns
            or quiet == -math.inf
            or quiet < link.st_ctime_ns == link.st_mtime_ns  # made since, not only renamed
        }
        if trusted != known.links:
            write_atomically(str(record), msgspec.json.encode(_TrustedLinks(trusted)))
        return trusted


def _quiet_since(activity: str) -> float:
    try:
        with open(activity, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if file.read():  # its daemon was killed, at a time that is not known
                file.truncate(0)
            return os.fstat(file.fileno()).st_mtime_ns
    except FileNotFoundError:
        return -math.inf
    except OSError:
        return math.inf


def _links(user: User) -> dict[str, os.stat_result]:
    """A link that git tracks is the choice of whoever wrote the repository."""
    named = {
        f"{user.workspace}/{name}": name
        for name in RealFileSystem().entries(user.workspace) or ()
        if name in user.places.rebuildable
    }
    links = list(filter(os.path.islink, named))
    tracked = Classes(user.workspace, user.places, ()).tracked(links)
    return {named[path]: os.lstat(path) for path in links if path not in tracked}


def _is_output(real: str, user: User) -> bool:
    """Not a project, and none of the places where programs keep their settings."""
    top = real.removeprefix(f"{user.home}/").partition("/")[0]
    return (
        os.path.isdir(real)
        and os.stat(real).st_uid == os.geteuid()
        and user.may_show(real)
        and (top == ".cache" or not top.startswith("."))
        and not os.path.lexists(f"{real}/.git")
        and not user.places.is_secret(real, "/")
        and not user.places.is_protected(real, "/")
    )
