"""`ecluse-hook`: hands an agent's payload to the daemon, and prints the answer.

It runs before every tool call, so it imports only what is built into the interpreter; `socket`
and `signal` would double its time by importing `enum`.

    request   a line of three sizes; the parent, folder and arguments; the environment; the payload
    reply     a line with the seconds to wait; the text; ANSWER or FAILURE
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys
import time

from ecluse import locations

MAX_BYTES = 32 << 20
ANSWER, FAILURE = b"\1", b"\2"
#: Seconds to read the payload and reach the daemon: well below any agent's timeout.
PATIENCE = 10


class RefusalError(Exception):
    """The tool call must not go ahead."""


def relay() -> None:
    """Raises unless it has printed the daemon's whole answer."""
    started = time.monotonic()
    _signal.signal(_signal.SIGALRM, _give_up)
    _signal.setitimer(_signal.ITIMER_REAL, PATIENCE)
    request = _request()
    connection = _connect()
    connection.sendall(request)
    with open(connection.detach(), "rb") as replies:
        left = float(replies.readline().strip() or PATIENCE) - (time.monotonic() - started)
        _signal.setitimer(_signal.ITIMER_REAL, max(left, 0.001))
        reply = replies.read()
    _signal.setitimer(_signal.ITIMER_REAL, 0)
    if reply.endswith(FAILURE):
        raise RefusalError(reply[:-1].decode().strip())
    if not reply.endswith(ANSWER):
        raise RefusalError("the daemon stopped before it answered")
    sys.stdout.buffer.write(reply[:-1])
    sys.stdout.flush()


def _request() -> bytes:
    payload = b"" if os.isatty(0) else sys.stdin.buffer.read(MAX_BYTES + 1)
    if len(payload) > MAX_BYTES:
        raise RefusalError(f"a payload has at most {MAX_BYTES >> 20} MiB")
    words = b"\0".join([b"%d" % os.getppid(), os.getcwdb(), *map(os.fsencode, sys.argv[1:])])
    environment = b"\0".join(map(b"=".join, os.environb.items()))
    parts = (words, environment, payload)
    return b"%d %d %d\n" % tuple(map(len, parts)) + b"".join(parts)


def _connect() -> _socket.socket:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.connect(locations.hook_socket())
    except OSError:
        from ecluse.api.sockets import address
        from ecluse.client import ensure_daemon

        ensure_daemon()
        with address(locations.hook_socket()) as short:
            connection.connect(short)
    return connection


def _give_up(*_arguments: object) -> None:
    raise RefusalError("no decision came in time")
