"""Makes a sandboxed process's `connect` call for it.

If the call went ahead after a look at its arguments, another thread could change them in between.
"""

import errno
import ipaddress
import os
import select
import socket
import struct
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from ecluse.sandbox.inside.kernel import call
from ecluse.sandbox.network.peers import Endpoint, borrow_socket

_FAMILY = struct.Struct("H")
_TCP_SYN_SENT, _TCP_CLOSE = 2, 7
_NOBODY_THERE = (errno.ECONNREFUSED, errno.ENETUNREACH, errno.EADDRNOTAVAIL)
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
        self.pid = held.pid
        self._held = held
        self._socket = borrow_socket(held.pid, held.descriptor)
        self._file = -1
        self._address = held.address
        self.error = 0
        self.is_pending = True  # until it has been tried, which `finish` may have to wait for
        self.endpoint: Endpoint | None = None  # wanted by TCP, and not in the sandbox's network
        self.foreign_socket = ""  # the path of a Unix socket that is not the session's own

    @property
    def is_settled(self) -> bool:
        """Whether `error` is the call's answer, as it is for most once they have begun."""
        return not (self.is_pending or self.endpoint or self.foreign_socket)

    def begin(self) -> None:
        """Connects within the sandbox, as far as that goes without waiting."""
        if self._socket.family == socket.AF_UNIX:
            if path := _path_in(self._address):
                self._file = self._held.open_path(path)
        elif self._socket.proto == socket.IPPROTO_TCP:
            self._start_handshake()
        elif self._socket.type == socket.SOCK_DGRAM:
            self.error, self.is_pending = self._connect(self._address), False

    def finish(self, is_own: Callable[[int], bool]) -> None:
        """Does the rest, and blocks. `is_own` judges the file of a Unix socket."""
        if self._file >= 0 and is_own(self._file):
            self.connect_to_file()
        elif self._file >= 0:
            self.error = errno.EACCES
            self.foreign_socket = os.readlink(f"/proc/self/fd/{self._file}")
        elif self._socket.proto != socket.IPPROTO_TCP:
            self.error = self._connect(self._address)
        else:
            self._end_handshake()
        self.is_pending = False

    def is_for(self, path: str) -> bool:
        with suppress(OSError):
            return os.path.samestat(os.fstat(self._file), os.stat(path))
        return False

    def connect_to_file(self) -> None:
        self.error = self._connect(_FAMILY.pack(socket.AF_UNIX) + b"/proc/self/fd/%d" % self._file)

    def redirect(self, port: int) -> None:
        """Begins again, with a port of the sandbox's loopback."""
        self._connect(_FAMILY.pack(socket.AF_UNSPEC))  # which forgets the first try
        self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if self._socket.family == socket.AF_INET:
            number = socket.inet_aton("127.0.0.1") + bytes(8)
        else:
            with suppress(OSError):
                self._socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            number = bytes(4) + ipaddress.IPv6Address("::ffff:127.0.0.1").packed + bytes(4)
        self._address = _FAMILY.pack(self._socket.family) + port.to_bytes(2) + number
        self._start_handshake()

    def comes_from(self, source: Endpoint) -> bool:
        number, port = self._socket.getsockname()[:2]
        return (number.removeprefix("::ffff:"), port) == source

    def close(self) -> None:
        self._socket.close()
        if self._file >= 0:
            os.close(self._file)

    def _connect(self, address: bytes) -> int:
        try:
            return call("connect", self._socket.fileno(), address, len(address))
        except OSError as error:
            return error.errno or errno.EIO

    def _start_handshake(self) -> None:
        """On loopback it is over when the call returns, unless the server's queue is full."""
        descriptor = self._socket.fileno()
        is_blocking = os.get_blocking(descriptor)
        os.set_blocking(descriptor, False)
        self.error = self._connect(self._address)
        os.set_blocking(descriptor, is_blocking)
        is_begun = self.error in (errno.EINPROGRESS, errno.EALREADY)
        self.is_pending = is_begun and self._state() == _TCP_SYN_SENT
        if not self.is_pending:
            self._end_handshake(patience=0)

    def _end_handshake(self, patience: int = _HANDSHAKE_MS) -> None:
        if self.error in (errno.EINPROGRESS, errno.EALREADY):
            if os.get_blocking(self._socket.fileno()):
                self.error = self._connect(self._address)  # which waits for the one under way
            elif patience:
                handshake = select.poll()
                handshake.register(self._socket, select.POLLOUT)
                handshake.poll(patience)
        has_failed = self.error == errno.EINPROGRESS and self._state() == _TCP_CLOSE
        if has_failed or self.error in _NOBODY_THERE:
            self.endpoint = _endpoint_in(self._address)

    def _state(self) -> int:
        return self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0]


def _path_in(address: bytes) -> str:
    """Empty for an abstract name, which only the sandbox's own network knows."""
    is_unix = address.startswith(_FAMILY.pack(socket.AF_UNIX))
    return os.fsdecode(address[_FAMILY.size :].partition(b"\0")[0]) if is_unix else ""


def _endpoint_in(address: bytes) -> Endpoint:
    is_ipv4 = address.startswith(_FAMILY.pack(socket.AF_INET))
    number = ipaddress.ip_address(address[4:8] if is_ipv4 else address[8:24])
    return str(getattr(number, "ipv4_mapped", None) or number), int.from_bytes(address[2:4])
