"""Build folders that the user has moved elsewhere, as with `target -> /fast/disk`.

Sandboxed code can make such a link too, and point it anywhere. So a link is followed only if it
was made while no command could change the workspace, or a folder above it.
"""

import fcntl
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from ecluse.disk.atomic import write_atomically
from ecluse.grants.user import User
from ecluse.sandbox.mounts.mount import Mount, MountKind, link_mounts
from ecluse.workspace.classes import Classes
from ecluse_classifiers.files import RealFileSystem
from ecluse_classifiers.places import is_within

#: In a workspace's state folder. Each such command holds a shared lock on it, and marks it as busy.
#: The last to end marks it as quiet.
_ACTIVITY = "activity"
_BUSY, _QUIET = b"1", b"0"
_TRUSTED = "links.json"


class _TrustedLinks(Struct):
    links: dict[str, int] = {}  # by name, when each last changed
    version: int = 1


class LinkedOutputs:
    def __init__(self, state_folders: Sequence[str]) -> None:
        """The workspace's state folder, then those of the folders above. With none, none is."""
        self._state_folders = state_folders
        self._looked_at: object = None
        self._trusted: dict[str, int] = {}

    def is_stale(self, workspace: str) -> bool:
        """Whether a link may have come or gone since the last look."""
        return bool(self._state_folders) and self._looked_at != _last_change(workspace)

    def look(self, user: User) -> bool:
        """Says whether there are other links to follow now. It blocks."""
        own, before = self._state_folders[0], self._trusted
        os.makedirs(own, 0o700, exist_ok=True)
        self._looked_at = _last_change(user.workspace)
        links = _links(user)
        self._trusted = self._vouched_for(links, Path(own, _TRUSTED)) if links else {}
        return self._trusted != before

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Encloses all the processes of a command that could make a link. Look first."""
        if not self._state_folders:
            yield
            return
        own = self._state_folders[0]
        os.makedirs(own, 0o700, exist_ok=True)
        activity = os.open(f"{own}/{_ACTIVITY}", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(activity, fcntl.LOCK_SH)
            os.write(activity, _BUSY)
            yield
        finally:
            with suppress(OSError):
                fcntl.flock(activity, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.pwrite(activity, _QUIET, 0)
            os.close(activity)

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


def _last_change(folder: str) -> int:
    with suppress(OSError):
        return os.stat(folder).st_ctime_ns
    return 0


def _quiet_since(activity: str) -> float:
    try:
        with open(activity, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if file.read() == _BUSY:  # its daemon was killed, at a time that is not known
                os.pwrite(file.fileno(), _QUIET, 0)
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
