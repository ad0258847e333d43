"""A session's own network: a loopback interface and nothing else."""

import os
import socket
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress

from ecluse.sandbox.model import SandboxError
from ecluse.sandbox.network.connections import Attempt
from ecluse.sandbox.process.children import Child, in_namespace, readable, required

_SOCKETS_AT_ONCE = 8  # a process must be started to make any


class NetworkNamespace:
    """A descriptor keeps the namespace alive, so an idle session costs no process."""

    #: Answers a `connect` that is not settled at once. Whoever opens the network sets this.
    on_connect: Callable[[Attempt], Awaitable[int]]

    def __init__(self, namespace: int) -> None:
        self.namespace = namespace
        self._spare: dict[int, list[int]] = defaultdict(list)

    @classmethod
    async def create(cls) -> "NetworkNamespace":
        # Where AppArmor restricts user namespaces, bubblewrap is allowed them and Python is not.
        unshare = [required("bwrap"), "--unshare-user", "--unshare-net", "--ro-bind", "/", "/"]
        child = Child([*unshare, required("bash"), "--norc", "-c", "echo -n $$ >&0; read"])
        try:
            await readable(child.channel.fileno())
            if pid := child.channel.recv(64):
                return cls(os.open(f"/proc/{int(pid)}/ns/net", os.O_RDONLY))
        finally:
            failure = await child.end()
        raise SandboxError(f"cannot make a private network: {failure}")

    async def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        """An unbound TCP socket in this network."""
        spare = self._spare[family]
        if not spare:
            try:
                spare += await in_namespace(
                    self.namespace, "sockets", int(family), _SOCKETS_AT_ONCE
                )
            except SandboxError as error:
                raise OSError(f"cannot make a socket in the sandbox: {error}") from error
        return socket.socket(fileno=spare.pop())

    def processes(self) -> Iterator[int]:
        own = os.fstat(self.namespace)
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if os.path.samestat(own, os.stat(f"/proc/{name}/ns/net")):
                    yield int(name)

    def close(self) -> None:
        for descriptors in [[self.namespace], *self._spare.values()]:
            for descriptor in descriptors:
                os.close(descriptor)
        self._spare.clear()
