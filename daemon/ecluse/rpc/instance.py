"""One daemon for each user: its private folder, its lock, and the addresses of its sockets."""

import fcntl
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote

from ecluse import locations

_MAX_ADDRESS_BYTES = 100  # `sun_path` holds 108 on Linux, and 104 elsewhere
_LOCK_TRIES = 10


class StartError(Exception):
    """The daemon cannot start. The message names the cause."""


@contextmanager
def claim() -> Iterator[None]:
    """Makes this process the user's daemon. The kernel drops the lock however the process ends."""
    folder = locations.socket_folder()
    try:
        _make_private(folder)
        descriptor = os.open(_pid_file(), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError as error:
        raise StartError(f"the socket folder {folder} cannot be used: {error}") from None
    with open(descriptor, "r+b", buffering=0) as file:
        _lock(descriptor)
        file.truncate()
        file.write(b"%d\n" % os.getpid())
        _remove_sockets()
        _leave_signpost(folder)
        try:
            yield
        finally:
            if running_pid() == os.getpid():  # else the folder was replaced, and is another's
                _remove_sockets()
            file.truncate(0)


def running_pid() -> int | None:
    """The daemon's process id: None if none runs, and 0 while one is just starting or ending."""
    try:
        with open(_pid_file(), "rb") as file:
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


def _pid_file() -> str:
    return os.path.join(locations.socket_folder(), "daemon.pid")


def _make_private(folder: str) -> None:
    for each in (locations.state_folder(), folder):
        os.makedirs(each, 0o700, exist_ok=True)
        if os.stat(each).st_uid != os.geteuid():
            raise PermissionError(f"{each} belongs to another user")
        os.chmod(each, 0o700)


def _leave_signpost(folder: str) -> None:
    """For clients that lack XDG_RUNTIME_DIR, as the MCP servers of most agents do."""
    with suppress(FileNotFoundError):
        os.unlink(locations.signpost())
    with suppress(OSError):
        os.symlink(folder, locations.signpost())


def _lock(descriptor: int) -> None:
    # `running_pid` holds the lock for an instant, so one failure proves nothing.
    for _ in range(_LOCK_TRIES):
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
    raise StartError(f"a daemon is already running (process {running_pid()})")


def _remove_sockets() -> None:
    for path in (locations.agent_socket(), locations.approver_socket(), locations.hook_socket()):
        with suppress(FileNotFoundError):
            os.unlink(path)
