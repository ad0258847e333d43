"""Makes a sandboxed process's `connect` call for it. All of this blocks.

If the call went ahead after a look at its arguments, another thread could change them in between.
"""

import errno
import ipaddress
import os
import select
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack, suppress

from msgspec import Struct

from ecluse.sandbox.inside.kernel import call
from ecluse.sandbox.network.peers import Endpoint, borrow_socket

_FAMILY = struct.Struct("H")
_TCP_CLOSE = 7
_HANDSHAKE_MS = 50  # on loopback it is over at once, unless the machine is busy


class ConnectCall(Struct, frozen=True):
    """A call that waits for its answer."""

    pid: int
    descriptor: int
    address: bytes
    #: Gives an O_PATH descriptor of what a path leads to for that process.
    open_path: Callable[[str], int]


class Attempt:
    """The process's own socket, and what became of the call. Close it when it is answered."""

    def __init__(self, held: ConnectCall) -> None:
        self._held = held
        self._open = ExitStack()
        self._file = -1
        self.error = 0
        self.endpoint: Endpoint | None = None  # wanted by TCP, and not in the sandbox's network
        self.foreign_socket = ""  # the path of a Unix socket that is not the session's own

    def make(self, is_own: Callable[[int], bool]) -> None:
        """Connects within the sandbox. `is_own` judges the file of a Unix socket."""
        held = self._held
        self._socket = self._open.enter_context(borrow_socket(held.pid, held.descriptor))
        if self._socket.family == socket.AF_UNIX and (path := _path_in(held.address)):
            self._file = held.open_path(path)
            self._open.callback(os.close, self._file)
            if is_own(self._file):
                self.connect_to_file()
            else:
                self.error = errno.EACCES
                self.foreign_socket = os.readlink(f"/proc/self/fd/{self._file}")
            return
        self.error = self._connect(held.address)
        if self._socket.proto == socket.IPPROTO_TCP and self._found_nobody():
            self.endpoint = _endpoint_in(held.address)

    def is_for(self, path: str) -> bool:
        with suppress(OSError):
            return os.path.samestat(os.fstat(self._file), os.stat(path))
        return False

    def connect_to_file(self) -> None:
        self.error = self._connect(_FAMILY.pack(socket.AF_UNIX) + b"/proc/self/fd/%d" % self._file)

    def redirect(self, port: int) -> None:
        """Connects to a port of the sandbox's loopback instead."""
        self._connect(_FAMILY.pack(socket.AF_UNSPEC))  # which forgets the first try
        self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if self._socket.family == socket.AF_INET:
            number = socket.inet_aton("127.0.0.1") + bytes(8)
        else:
            with suppress(OSError):
                self._socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            number = bytes(4) + ipaddress.IPv6Address("::ffff:127.0.0.1").packed + bytes(4)
        self.error = self._connect(_FAMILY.pack(self._socket.family) + port.to_bytes(2) + number)

    def comes_from(self, source: Endpoint) -> bool:
        number, port = self._socket.getsockname()[:2]
        return (number.removeprefix("::ffff:"), port) == source

    def close(self) -> None:
        self._open.close()

    def _connect(self, address: bytes) -> int:
        try:
            return call("connect", self._socket.fileno(), address, len(address))
        except OSError as error:
            return error.errno or errno.EIO

    def _found_nobody(self) -> bool:
        if self.error != errno.EINPROGRESS:
            return self.error in (errno.ECONNREFUSED, errno.ENETUNREACH, errno.EADDRNOTAVAIL)
        handshake = select.poll()
        handshake.register(self._socket, select.POLLOUT)
        handshake.poll(_HANDSHAKE_MS)
        return self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == _TCP_CLOSE


def _path_in(address: bytes) -> str:
    """Empty for an abstract name, which only the sandbox's own network knows."""
    is_unix = address.startswith(_FAMILY.pack(socket.AF_UNIX))
    return os.fsdecode(address[_FAMILY.size :].partition(b"\0")[0]) if is_unix else ""


def _endpoint_in(address: bytes) -> Endpoint:
    is_ipv4 = address.startswith(_FAMILY.pack(socket.AF_INET))
    number = ipaddress.ip_address(address[4:8] if is_ipv4 else address[8:24])
    return str(getattr(number, "ipv4_mapped", None) or number), int.from_bytes(address[2:4])
