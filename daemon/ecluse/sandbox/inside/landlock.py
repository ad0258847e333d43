"""Confines this process and its children with Landlock, where there are no namespaces."""

import os
import stat
import struct
from collections.abc import Iterable, Sequence

from . import seccomp
from .kernel import PR_SET_NO_NEW_PRIVS, call, prctl, syscall

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_TRUNCATE, _CONTROL_DEVICE, _CONNECT_UNIX = 1 << 14, 1 << 15, 1 << 16
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _CONTROL_DEVICE | _CONNECT_UNIX

LIST = _READ_FOLDER
READ = _EXECUTE | _READ_FILE | _READ_FOLDER | _CONNECT_UNIX
WRITE = ~_MAKE_DEVICES

#: The first version of Landlock that can restrict each of these.
_SINCE_TRUNCATE, _SINCE_PORTS, _SINCE_SCOPES, _SINCE_UNIX_SOCKETS = 3, 4, 6, 9
#: How many rights on files there are, from each version on.
_RIGHTS = {1: 13, 2: 14, _SINCE_TRUNCATE: 15, 5: 16, _SINCE_UNIX_SOCKETS: 17}
_BIND_TCP, _CONNECT_TCP = 1, 2
_ABSTRACT_SOCKETS_AND_SIGNALS = 3
_PATH_RULE, _PORT_RULE = 1, 2
_CAPABILITIES_VERSION = 0x20080522

#: The TCP ports to connect to and to listen on. None leaves the network open.
Ports = tuple[Sequence[int], Sequence[int]] | None


def version() -> int:
    """Zero where there is no Landlock."""
    try:
        return syscall("landlock_create_ruleset", None, 0, 1)
    except OSError:
        return 0


def restrict(paths: Iterable[tuple[str, int]], ports: Ports) -> list[seccomp.Rule]:
    """Allows only these rights below these paths. Gives the filter rules that fill its gaps."""
    abi = version()
    handled = (1 << max(count for since, count in _RIGHTS.items() if since <= abi)) - 1
    network = _BIND_TCP | _CONNECT_TCP if ports is not None and abi >= _SINCE_PORTS else 0
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if abi >= _SINCE_SCOPES else 0
    attributes = struct.pack("QQQ", handled, network, scopes)
    ruleset = syscall("landlock_create_ruleset", attributes, len(attributes), 0)
    for path, rights in paths:
        _allow_path(ruleset, path, rights & handled)
    if network and ports is not None:
        for right, numbers in zip((_CONNECT_TCP, _BIND_TCP), ports, strict=True):
            for port in numbers:
                syscall("landlock_add_rule", ruleset, _PORT_RULE, struct.pack("QQ", right, port), 0)
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    call("capset", struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24))
    syscall("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)
    return _gaps(abi, ports)


def _allow_path(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return  # what cannot be reached needs no right
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= _ON_FILES
    if rights:
        syscall("landlock_add_rule", ruleset, _PATH_RULE, struct.pack("=Qi", rights, descriptor), 0)
    os.close(descriptor)


def _gaps(abi: int, ports: Ports) -> list[seccomp.Rule]:
    rules = seccomp.shield([os.getpid(), os.getppid()])
    if abi < _SINCE_TRUNCATE:
        rules += seccomp.refuse("truncate")
    if abi < _SINCE_UNIX_SOCKETS:
        rules += seccomp.no_unix_sockets()
    if ports is not None:
        connect, listen = ports
        rules += seccomp.only_tcp() if connect or listen else seccomp.no_network()
        if connect and not listen:
            rules += seccomp.refuse("listen")  # it would pick a port without `bind`
    return rules
