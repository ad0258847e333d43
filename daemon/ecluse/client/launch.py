"""Starts the daemon when none runs."""

import os
import subprocess
import sys
import threading
import time

from ecluse import locations
from ecluse.api import sockets
from ecluse.client import upgrade

_PATIENCE = 30  # seconds
_MAX_LOG_BYTES = 1 << 20


def ensure_daemon() -> None:
    """Returns once a daemon listens. Raises StartError, with the daemon's words, if none will.

    One that is out of date is replaced, as soon as it has no job and no waiting request.
    """
    if _is_ready() and upgrade.why_outdated():
        upgrade.make_way(_is_ready)
    if _is_ready():
        return
    log = os.path.join(locations.state_folder(), "daemon.log")
    try:
        process, offset = _spawn(log)
    except OSError as error:
        raise sockets.StartError(f"the daemon cannot be started: {error}") from None
    deadline = time.monotonic() + _PATIENCE
    while not _is_ready():
        # If ours lost a race, the winner holds the lock and will soon listen.
        failed = process.poll() is not None and sockets.running_pid() is None
        if failed or time.monotonic() > deadline:
            with open(log, errors="replace") as file:
                file.seek(offset)
                words = file.read().strip().removeprefix("Error: ")
            raise sockets.StartError(f"the daemon did not start: {words}")
        time.sleep(0.01)
    threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie


def _is_ready() -> bool:
    return sockets.is_listening(locations.approver_socket())


def _spawn(log: str) -> tuple[subprocess.Popen[bytes], int]:
    # Each session brings its own client's ECLUSE_ORG_POLICY; this client's must not bind them all.
    environment = {name: os.environ[name] for name in os.environ if name != "ECLUSE_ORG_POLICY"}
    os.makedirs(os.path.dirname(log), 0o700, exist_ok=True)
    with open(log, "ab") as file:
        offset = file.tell() if file.tell() < _MAX_LOG_BYTES else file.truncate(0)
        process = subprocess.Popen(
            [sys.executable, "-m", "ecluse", "serve"],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            cwd="/",  # Python would import from a workspace
            env=environment,
            start_new_session=True,
        )
    return process, offset
