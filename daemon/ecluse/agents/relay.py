"""`ecluse-hook`: hands an agent's payload to the daemon, and prints the answer.

It runs before every tool call, so it imports only what is built into the interpreter; `socket`
and `signal` would double its time by importing `enum`.

    request   a line of three sizes; the parent, folder and arguments; the environment; the payload
    reply     a line with the seconds to wait; lines that start with NOTICE, to be printed at once;
              the text; ANSWER or FAILURE
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys
import time

from ecluse import locations
from ecluse.build import Build

MAX_BYTES = 32 << 20
ANSWER, FAILURE, NOTICE = b"\1", b"\2", b"\3"
#: Seconds to read the payload and reach the daemon: well below any agent's timeout.
PATIENCE = 10
_LONGEST_ADDRESS = 100


class RefusalError(Exception):
    """The tool call must not go ahead."""


def relay() -> None:
    """Raises unless it has printed the daemon's whole answer, or only had an event to report."""
    if "--event" not in sys.argv:
        return _exchange(may_start=True)
    try:  # noqa: SIM105 (contextlib is slow to import)
        _exchange(may_start=False)
    except Exception:  # a failure here would block the person's prompt, and guard nothing
        pass
    return None


def request(arguments: list[str], payload: bytes, with_environment: bool = True) -> bytes:
    words = b"\0".join([b"%d" % os.getppid(), os.getcwdb(), *map(os.fsencode, arguments)])
    variables = os.environb.items() if with_environment else ()
    parts = (words, b"\0".join(map(b"=".join, variables)), payload)
    return b"%d %d %d\n" % tuple(map(len, parts)) + b"".join(parts)


def connect(may_start: bool) -> _socket.socket:
    """Raises OSError or StartError if no daemon can be reached."""
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        if not may_start or Build().is_ours:
            _connect(connection)
            return connection
    except OSError:
        if not may_start:
            raise
    from ecluse.client.launch import ensure_daemon

    ensure_daemon()  # which also replaces one that is out of date
    _connect(connection)
    return connection


def _connect(connection: _socket.socket) -> None:
    path = locations.hook_socket()
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        return connection.connect(path)
    from ecluse.api.sockets import address

    with address(path) as short:
        return connection.connect(short)


def _exchange(may_start: bool) -> None:
    started = time.monotonic()
    _signal.signal(_signal.SIGALRM, _give_up)
    _signal.setitimer(_signal.ITIMER_REAL, PATIENCE)
    payload = b"" if os.isatty(0) else sys.stdin.buffer.read(MAX_BYTES + 1)
    if len(payload) > MAX_BYTES:
        raise RefusalError(f"a payload has at most {MAX_BYTES >> 20} MiB")
    connection = connect(may_start)
    connection.sendall(request(sys.argv[1:], payload))
    with open(connection.detach(), "rb") as replies:
        left = float(replies.readline().strip() or PATIENCE) - (time.monotonic() - started)
        _signal.setitimer(_signal.ITIMER_REAL, max(left, 0.001))
        while (line := replies.readline()).startswith(NOTICE):
            os.write(1, line[1:])
        reply = line + replies.read()
    _signal.setitimer(_signal.ITIMER_REAL, 0)
    if reply.endswith(FAILURE):
        raise RefusalError(reply[:-1].decode().strip())
    if not reply.endswith(ANSWER):
        raise RefusalError("the daemon stopped before it answered")
    sys.stdout.buffer.write(reply[:-1])
    sys.stdout.flush()


def _give_up(*_arguments: object) -> None:
    raise RefusalError("no decision came in time")
