"""Messages, with descriptors, on a SOCK_SEQPACKET socket between the daemon and its own code."""

import marshal
import os
import socket
from array import array
from collections.abc import Sequence

TYPE_CHECKING = False  # importing `typing` would add a quarter to the start of each process here
if TYPE_CHECKING:
    from typing import Any

Message = tuple["Any", ...]

_LARGEST_PACKET = 32 * 1024
_MOST_DESCRIPTORS = 32
_IN_LAST_DESCRIPTOR = b"\0"


def pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def memory_file(data: bytes) -> int:
    descriptor = os.memfd_create("ecluse")
    os.pwrite(descriptor, data, 0)
    return descriptor


def contents(descriptor: int) -> bytes:
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0)


def send(channel: socket.socket, message: Message, descriptors: Sequence[int] = ()) -> None:
    data = marshal.dumps(message)
    if len(data) <= _LARGEST_PACKET:
        socket.send_fds(channel, [data], descriptors)
        return
    overflow = memory_file(data)
    try:
        socket.send_fds(channel, [_IN_LAST_DESCRIPTOR], [*descriptors, overflow])
    finally:
        os.close(overflow)


def receive(channel: socket.socket) -> tuple[Message, list[int]]:
    """The next message. It is empty once the other side has gone."""
    room = socket.CMSG_SPACE(_MOST_DESCRIPTORS * 4)
    try:
        # socket.recv_fds drops its flags before Python 3.13.
        data, control, _, _ = channel.recvmsg(_LARGEST_PACKET, room, socket.MSG_CMSG_CLOEXEC)
    except ConnectionResetError:
        return (), []
    descriptors = [number for _, _, packed in control for number in array("i", packed)]
    if data == _IN_LAST_DESCRIPTOR:
        data = contents(descriptors[-1])
        os.close(descriptors.pop())
    return (marshal.loads(data) if data else ()), descriptors
