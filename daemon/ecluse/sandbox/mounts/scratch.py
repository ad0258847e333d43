"""A session's own /tmp, home and shared memory, and the mount points in them."""

import os
import shutil
import stat
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from ecluse.disk.nofollow import open_parent
from ecluse.disk.paths import between
from ecluse.sandbox.mounts.mount import Mount, MountKind
from ecluse.sandbox.mounts.view import EMPTY, mount_at, own, parents_first
from ecluse_classifiers.places import is_within


class Scratch:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.tmp, self.home, self.shared_memory = (f"{folder}/{n}" for n in ("tmp", "home", "shm"))
        self._users: Counter[str] = Counter()
        #: The mount points that were made here. A file or a link comes with its time of change.
        self._made: dict[str, int | None] = {}

    def create(self) -> None:
        os.makedirs(self.folder, 0o700, exist_ok=True)
        for path in (self.tmp, self.home, self.shared_memory):
            os.makedirs(path, 0o700, exist_ok=True)
            os.chmod(path, 0o700)  # a command may have changed it

    def is_as_new(self) -> bool:
        """Whether it holds its mount points, as they were made, and nothing else."""
        folders = [self.tmp, self.home, self.shared_memory]
        try:
            for path, changed in self._made.items():
                found = os.lstat(path)
                if changed != (None if stat.S_ISDIR(found.st_mode) else found.st_ctime_ns):
                    return False
                if changed is None:
                    folders.append(path)
            for folder in folders:
                with os.scandir(folder) as found_there:
                    if any(each.path not in self._made for each in found_there):
                        return False
        except OSError:
            return False
        return True

    def sources(self, home: str) -> dict[str, str]:
        """The folder here that stands for each in the sandbox."""
        sources = {"/tmp": self.tmp, "/var/tmp": self.tmp, "/dev/shm": self.shared_memory}
        return ({home: self.home} if home else {}) | sources

    def mounts(self, home: str) -> list[Mount]:
        sources = self.sources(home)
        return [Mount(MountKind.WRITE, source, target) for target, source in sources.items()]

    def seals(self, mounts: Sequence[Mount]) -> list[Mount]:
        """Read-only folders on the way to a mount, so that a write next to it fails, not strays."""
        layers = [mount.target for mount in mounts if mount.kind is MountKind.LAYER]
        seals = []
        for mount, base in self._on_scratch(mounts):
            top = [mount.target, *between(base.target, mount.target)][-1]
            for_tools = "/." in top or any(is_within(layer, top) for layer in layers)
            is_sealed = base.source == self.tmp or (base.source == self.home and not for_tools)
            if is_sealed and top != mount.target:
                seals.append(own(EMPTY, top))
        return seals

    def hold(self, mounts: Sequence[Mount]) -> tuple[list[str], list[Mount]]:
        """Makes the mount points here, so that no symlink of a command's can mislead bubblewrap.

        Gives what to release afterwards, and the mounts that rest on them.
        """
        self.create()
        held, resting = [], []
        for mount, base in self._on_scratch(mounts):
            point = base.source + mount.target.removeprefix(base.target)
            for folder in reversed(list(between(base.source, point))):
                held.append(self._make(folder, is_folder=True))
            is_file = os.path.isabs(mount.source) and not os.path.isdir(mount.source)
            link = mount.source if mount.kind is MountKind.LINK else ""
            held.append(self._make(point, not is_file and not link, link))
            resting.append(mount)
        self._users.update(held)
        return held, resting

    def link_into_home(self, mounts: Iterable[Mount], home: str) -> None:
        """Where nothing can be mounted, tools still find their files below the private home."""
        links = [
            Mount(MountKind.LINK, mount.source, mount.target)
            for mount in mounts
            if is_within(os.path.dirname(mount.target), home)
            # A cache that cannot be written is worse than an empty one.
            and not (mount.kind is MountKind.LAYER and is_within(mount.target, f"{home}/.cache"))
        ]
        self.hold(parents_first([Mount(MountKind.WRITE, self.home, home), *links]))

    def release(self, held: Sequence[str]) -> None:
        """A mount point that stayed would look like the granted file, emptied."""
        self._users.subtract(held)
        for path in reversed(held):
            if not self._users[path] and path in self._made:
                del self._made[path]
                with suppress(OSError), open_parent(path) as (parent, name):
                    is_folder = os.path.isdir(path) and not os.path.islink(path)
                    (os.rmdir if is_folder else os.unlink)(name, dir_fd=parent)

    def _on_scratch(self, mounts: Sequence[Mount]) -> Iterable[tuple[Mount, Mount]]:
        """Each mount that rests on a stand-in folder which commands write to, with that folder."""
        for index, mount in enumerate(mounts):
            base = mount_at(mounts[:index], mount.target)
            if base is not None and base.kind is MountKind.WRITE and base.source != base.target:
                yield mount, base

    def _make(self, path: str, is_folder: bool, link: str = "") -> str:
        with open_parent(path) as (parent, name):
            if os.path.lexists(path):
                found = os.readlink(path) if os.path.islink(path) else ""
                if found == link and (link or os.path.isdir(path) == is_folder):
                    return path
                os.rename(
                    name, f"{name}.{os.urandom(4).hex()}", src_dir_fd=parent, dst_dir_fd=parent
                )
            if link:
                os.symlink(link, name, dir_fd=parent)
            elif is_folder:
                os.mkdir(name, 0o700, dir_fd=parent)  # gpg warns of a home that is more open
            else:
                os.mknod(name, dir_fd=parent)
        if is_within(path, self.home) or is_within(path, self.tmp):  # others outlast the session
            self._made[path] = None if is_folder else os.lstat(path).st_ctime_ns
        return path


def remove_tree(folder: str) -> None:
    """Removes a folder that commands wrote to, whatever modes they left."""
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.islink(folder) or not os.path.lexists(folder):
        return
    with suppress(OSError):
        os.chmod(folder, 0o700)
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
