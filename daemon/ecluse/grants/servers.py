"""The server that a client such as psql will connect to, from its options and variables."""

import os
import re
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from string import Template

from msgspec import Struct

from ecluse.grants.knowledge import Protocol, protocols
from ecluse_classifiers.addresses import Address, parse_address
from ecluse_classifiers.analysis import Analysis, Invocation, Resource

_PORT = re.compile(r"[0-9]{1,5}")


class Server(Struct, frozen=True):
    addresses: tuple[Address, ...]
    sockets: tuple[str, ...]
    login: str


def is_socket(path: str) -> bool:
    with suppress(OSError, ValueError):
        return stat.S_ISSOCK(os.stat(path).st_mode)
    return False


def reached_by(analysis: Analysis, environment: Mapping[str, str], cwd: str) -> dict[int, Server]:
    """For each invocation of a client that servers.toml describes."""
    used = [use.name or "" for use in analysis.uses if use.resource is Resource.VARIABLE]
    values = [environment.get(name, "") for name in used]
    hosts: dict[int, list[str]] = {}
    for use in analysis.uses:
        if use.resource is Resource.HOST and use.name:
            hosts.setdefault(use.invocation, []).append(use.name)
    found = {}
    for index in {finding.invocation for finding in analysis.findings if finding.invocation >= 0}:
        call = analysis.invocations[index]
        if protocol := protocols().get(call.program or ""):
            urls = [url for url in values if url.partition("://")[0] in protocol.schemes]
            named = hosts.get(index) or (urls if None in call.argv else [])
            found[index] = _server(call, protocol, named, environment, cwd)
    return found


def needs_own_network(analysis: Analysis, environment: Mapping[str, str], cwd: str) -> bool:
    """Whether a database's client goes where only the full sandbox can lead it."""
    return any(
        server.sockets or not all(address.is_loopback for address in server.addresses)
        for index, server in reached_by(analysis, environment, cwd).items()
        if protocols()[analysis.invocations[index].program or ""].port
    )


def _server(
    call: Invocation, protocol: Protocol, hosts: list[str], variables: Mapping[str, str], cwd: str
) -> Server:
    port = _port(call, protocol, variables)
    places = [
        value for value in _values(call, protocol.socket_options) if _is_path(value, protocol)
    ]
    if not (hosts or places) and (preset := variables.get(protocol.host_variable)):
        hosts, places = ([], [preset]) if preset.startswith("/") else ([preset], [])
    is_local = hosts == ["localhost"] or not (hosts or places)
    name = Template(protocol.socket_name).substitute(port=port)
    paths = [os.path.join(cwd, place, name) for place in places or protocol.sockets * is_local]
    sockets = tuple(filter(is_socket, map(os.path.normpath, paths)))
    hosts = hosts or ([] if places or sockets or not port else ["localhost"])
    parsed = filter(None, map(parse_address, hosts))
    addresses = tuple(Address(each.host, each.port or port or None) for each in parsed)
    return Server(addresses, sockets, protocol.login)


def _is_path(value: str, protocol: Protocol) -> bool:
    """An option that names a socket's folder may name a host instead."""
    return value.startswith("/") or not protocol.socket_name


def _port(call: Invocation, protocol: Protocol, variables: Mapping[str, str]) -> int:
    words = " ".join(word or "" for word in call.argv)
    given = [
        *_values(call, protocol.port_options),
        *(call.words[-1:] if protocol.port_is_last else re.findall(r"\bport=(\d+)", words)),
        variables.get(protocol.port_variable),
    ]
    ports = (int(text) for text in given if text and _PORT.fullmatch(text))
    return next((port for port in ports if 0 < port < 1 << 16), protocol.port)


def _values(call: Invocation, options: Iterable[str]) -> list[str]:
    split = (option.partition("=") for option in sorted(call.options))
    return [value for name, _, value in split if value and name in options]
