"""Finding the daemon: whether one runs, and the addresses of its sockets."""

import fcntl
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote

from ecluse import locations

_MAX_ADDRESS_BYTES = 100  # `sun_path` holds 108 on Linux, and 104 elsewhere


class StartError(Exception):
    """The daemon cannot start. The message names the cause."""


def running_pid() -> int | None:
    """The daemon's process id: None if none runs, and 0 while one is just starting or ending."""
    try:
        with open(pid_file(), "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read() or 0)
    except OSError:
        pass
    return None


def is_listening(path: str) -> bool:
    with suppress(OSError), address(path) as short, socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        probe.connect(short)
        return True
    return False


@contextmanager
def address(path: str, *, pinned: bool = False) -> Iterator[str]:
    """A name for the socket that is short enough to bind or connect to, while the block lasts.

    A `pinned` name stays with the folder that is there now, even if another takes its place.
    """
    if len(os.fsencode(path)) <= _MAX_ADDRESS_BYTES and not (pinned and sys.platform == "linux"):
        yield path
        return
    folder = os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)


def target(address: str) -> str:
    """The address as gRPC takes it, which is a URI."""
    return f"unix:{quote(os.fsencode(address))}"


def pid_file() -> str:
    return os.path.join(locations.socket_folder(), "daemon.pid")
