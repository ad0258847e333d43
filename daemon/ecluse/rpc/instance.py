"""One daemon for each user: its private folder and its lock."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata

from ecluse import build, locations
from ecluse.api.sockets import StartError, pid_file, running_pid

_LOCK_TRIES = 10


@contextmanager
def claim() -> Iterator[None]:
    """Makes this process the user's daemon. The kernel drops the lock however the process ends."""
    folder = locations.socket_folder()
    try:
        _make_private(folder)
        descriptor = os.open(pid_file(), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError as error:
        raise StartError(f"the socket folder {folder} cannot be used: {error}") from None
    with open(descriptor, "r+b", buffering=0) as file:
        _lock(descriptor)
        file.truncate()
        file.write(b"%d\n" % os.getpid())
        _remove_sockets()
        _record_build()
        _leave_signpost(folder)
        try:
            yield
        finally:
            if running_pid() == os.getpid():  # else the folder was replaced, and is another's
                _remove_sockets()
                build.forget()
            file.truncate(0)


def _record_build() -> None:
    installed = metadata.distribution("ecluse")
    named = (each for each in installed.files or () if each.name == "METADATA")
    build.record(installed.version, str(next((each.locate() for each in named), "")))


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
