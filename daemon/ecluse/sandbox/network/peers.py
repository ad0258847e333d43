"""Whose a socket is, as /proc tells it.

A session's commands share one loopback network. A password for the proxy could be passed on or
found in a log; the process that holds the other end of a connection cannot be faked.
"""

import ipaddress
import os
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from ecluse.sandbox.inside.kernel import call

Endpoint = tuple[str, int]

_LISTENING, _DATAGRAMS = "0A", "0002"
_MAPPED_PREFIX = bytes(10) + b"\xff\xff"
# The kernel can skip a row of the table while other connections come and go.
_READINGS = 3
_PIDFD_GETFD = 438  # on every architecture


def holds_connection(pids: Iterable[int], source: Endpoint, destination: Endpoint) -> bool:
    """Whether one of the processes has made the connection."""
    sockets = {inode: pid for pid in pids for inode, _ in _sockets_of(pid)}
    ends = set(zip(_spellings(source), _spellings(destination), strict=True))
    for _ in range(_READINGS):
        # Any of the processes shows the table of their network, unless it has just ended.
        living = (path for pid in sockets.values() if os.path.exists(path := f"/proc/{pid}/net"))
        for row in _rows(next(living, "")):
            if (row[1], row[2]) in ends:
                return row[9] in sockets
    return False


def listening_ports() -> set[int]:
    """The ports that programs on the host listen on."""
    return {int(row[1][-4:], 16) for row in _rows("/proc/net") if row[3] == _LISTENING}


def ports_of(pids: Iterable[int]) -> set[int]:
    """The ports that these processes, all in one network, listen on."""
    sockets = {inode: pid for pid in pids for inode, _ in _sockets_of(pid)}
    living = (path for pid in sockets.values() if os.path.exists(path := f"/proc/{pid}/net"))
    rows = _rows(next(living, ""))
    return {int(row[1][-4:], 16) for row in rows if row[3] == _LISTENING and row[9] in sockets}


def named_unix_sockets(pids: Iterable[int]) -> Iterator[tuple[int, int]]:
    """Each process and descriptor that holds a Unix socket with a name in its own network."""
    for pid in pids:
        if sockets := list(_sockets_of(pid)):
            rows = _rows(f"/proc/{pid}/net", ["unix"])
            named = {row[6] for row in rows if len(row) > 7}
            yield from ((pid, descriptor) for inode, descriptor in sockets if inode in named)


def datagram_socket_names() -> list[str]:
    """The paths to which the host's Unix datagram sockets were bound, as they were spelled."""
    rows = _rows("/proc/net", ["unix"])
    names = (" ".join(row[7:]) for row in rows if len(row) > 7 and row[4] == _DATAGRAMS)
    return [name for name in names if not name.startswith("@")]


def process_of(thread: int) -> int:
    with open(f"/proc/{thread}/status", "rb") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(b"Tgid:"))


def borrow_socket(thread: int, descriptor: int) -> socket.socket:
    """The same open socket as a process has under that descriptor."""
    try:
        process = os.pidfd_open(thread)
    except OSError:  # it takes only a process's first thread
        process = os.pidfd_open(process_of(thread))
    try:
        copy = call("syscall", _PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)
    try:
        return socket.socket(fileno=copy)
    except OSError:
        os.close(copy)
        raise


def _sockets_of(pid: int) -> Iterator[tuple[str, int]]:
    """The inode and the descriptor of each."""
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                target = os.readlink(f"/proc/{pid}/fd/{descriptor}")
                if target.startswith("socket:["):
                    yield target[len("socket:[") : -1], int(descriptor)


def _rows(folder: str, tables: Iterable[str] = ("tcp", "tcp6")) -> Iterator[list[str]]:
    """Lazily, since the kernel walks all of its connection table for each file."""
    for table in tables if folder else ():
        with suppress(OSError), open(f"{folder}/{table}", errors="replace") as file:
            yield from map(str.split, islice(file, 1, None))


def _spellings(endpoint: Endpoint) -> Iterator[str]:
    """An IPv4 endpoint as the tables print it, also for an IPv6 socket such as Java's."""
    packed = ipaddress.IPv4Address(endpoint[0]).packed
    for address in (packed, _MAPPED_PREFIX + packed):
        words = [address[start : start + 4] for start in range(0, len(address), 4)]
        digits = "".join(f"{int.from_bytes(word, sys.byteorder):08X}" for word in words)
        yield f"{digits}:{endpoint[1]:04X}"
