"""Tells a session's own Unix sockets from those of programs outside it.

No namespace keeps these apart: whoever sees the file can connect, even on a read-only mount.
"""

import fcntl
import os
import stat
import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from ecluse.api.jobs import Blocked, Obstacle
from ecluse.disk.nofollow import open_parent
from ecluse.sandbox.network.peers import borrow_socket, datagram_socket_names, named_unix_sockets

_OPEN_ITS_FILE = 0x89E0  # SIOCUNIXFILE
_MOST_KNOWN = 32


class OwnSockets:
    def __init__(self, processes: Callable[[], Iterable[int]], tmp: str) -> None:
        """`tmp` is where the session's /tmp really is."""
        self._processes = processes
        self._tmp = tmp
        self._lock = threading.Lock()
        #: Each file is kept open, so that its inode number cannot pass to another.
        self._known: dict[tuple[int, int], int] = {}

    def holds(self, file: int) -> bool:
        """Whether connecting to the open file reaches nothing outside the session. It blocks."""
        status = os.fstat(file)
        if not stat.S_ISSOCK(status.st_mode) or self._is_in_tmp(file, status):
            return True
        with self._lock:
            key = status.st_dev, status.st_ino
            if key not in self._known and self._is_bound_here(status):
                self._known[key] = os.dup(file)
                if len(self._known) > _MOST_KNOWN:
                    os.close(self._known.pop(next(iter(self._known))))
            return key in self._known

    def close(self) -> None:
        with self._lock:
            while self._known:
                os.close(self._known.popitem()[1])

    def _is_in_tmp(self, file: int, status: os.stat_result) -> bool:
        real = self._tmp + os.readlink(f"/proc/self/fd/{file}").removeprefix("/tmp")
        with suppress(OSError), open_parent(real) as (folder, name):
            return os.path.samestat(status, os.lstat(name, dir_fd=folder))
        return False

    def _is_bound_here(self, status: os.stat_result) -> bool:
        for pid, descriptor in named_unix_sockets(self._processes()):
            with suppress(OSError), borrow_socket(pid, descriptor) as bound:
                file = fcntl.ioctl(bound, _OPEN_ITS_FILE)
                try:
                    if os.path.samestat(status, os.fstat(file)):
                        return True
                finally:
                    os.close(file)
        return False


def foreign_socket(path: str) -> Blocked:
    grant = f"socket:{path}"
    message = f"{path} leads to a program outside the sandbox. Ask with the grant {grant}."
    return Blocked(Obstacle.NETWORK, path, message, grant)


def datagram_refusal(is_shown: Callable[[str], bool], granted: Collection[str]) -> Blocked | None:
    """Why a command may not make a datagram socket, with which it could send to any that it sees.

    Sending needs no `connect`, and its address cannot be checked. The kernel does not say where a
    socket lies that was bound by a relative name, so that one could be anywhere.
    """
    for name in datagram_socket_names():
        if not os.path.isabs(name) or name.startswith("/proc/"):
            if os.path.basename(name) not in map(os.path.basename, granted):
                message = (
                    f"A program outside the sandbox has the datagram socket {name}, which may lie "
                    "in the workspace. Ask with the grant socket:PATH, for its whole path."
                )
                return Blocked(Obstacle.NETWORK, name, message)
            continue
        path = os.path.realpath(name)
        if path not in granted and is_shown(path) and os.path.exists(path):
            return foreign_socket(path)
    return None
