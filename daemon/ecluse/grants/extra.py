"""The extra grants that a request names, such as `host:example.com` or `write:/srv/data`.

They become an analysis, so that they are judged, shown and granted as the command's own effects.
"""

import os
import re
from collections.abc import Sequence

from msgspec import structs

from ecluse.grants import devices
from ecluse.grants.knowledge import is_grantable, logins, system, tools
from ecluse.grants.model import FORMS
from ecluse.grants.outside import SCRATCH
from ecluse.grants.servers import is_socket
from ecluse.grants.user import OWN_FOLDERS
from ecluse_classifiers import analyse_accesses
from ecluse_classifiers.addresses import as_url, parse_address
from ecluse_classifiers.analysis import Access, Analysis, Extent, Finding, Flag, Resource, Use
from ecluse_classifiers.context import Context
from ecluse_classifiers.files import Kind

_MOST_GRANTS, _LONGEST = 100, 8192
_PUBLISH = "publish:"
_ACCESSES = {"read": Access.READ, "write": Access.WRITE}


class GrantError(ValueError):
    """An extra grant cannot be understood; the message says why."""


def analyse_extra(names: Sequence[str], context: Context) -> Analysis:
    if len(names) > _MOST_GRANTS or any(len(name) > _LONGEST for name in names):
        raise GrantError(f"give at most {_MOST_GRANTS} extra grants, of {_LONGEST} characters")
    parts = [_analyse(name.strip(), context) for name in names]
    return Analysis(
        findings=tuple(finding for part in parts for finding in part.findings),
        paths=tuple(effect for part in parts for effect in part.paths),
        uses=tuple(use for part in parts for use in part.uses),
    )


def published_ports(analysis: Analysis) -> tuple[int, ...]:
    """No command publishes a port by itself, so only the finding of an extra grant names one."""
    findings = [each for each in analysis.findings if each.span == (0, 0)]
    named = [target for each in findings for target in each.targets if target.startswith(_PUBLISH)]
    return tuple(sorted({int(target.removeprefix(_PUBLISH)) for target in named}))


def _analyse(name: str, context: Context) -> Analysis:
    kind, _, value = name.partition(":")
    kind, value = kind.lower(), value.strip()
    if "\0" in value:
        raise GrantError(f"the grant {name!r} holds a NUL byte")
    match kind, value:
        case "git", "":
            return _asks(Flag.GIT_WRITE, "to change the git repository")
        case "unconfined", "":
            return _asks(Flag.PRIVILEGE, "to run unconfined", Resource.MACHINE, "bash")
        case _, "":
            pass
        case "read" | "write", _:
            return _path(_ACCESSES[kind], _absolute(value, context), context)
        case "socket", _:
            return _socket(_absolute(value, context), context)
        case "device", _:
            return _devices(value, context)
        case "host" | "port" | "publish" | "remote", _:
            return _network(kind, value)
        case "registry" | "credentials" | "variable", _:
            return _named(kind, value)
    raise GrantError(f"{name!r} is not a grant; use {FORMS}")


def _absolute(value: str, context: Context) -> str:
    if value == "~" or value.startswith("~/"):
        value = context.places.home + value[1:]
    return os.path.normpath(os.path.join(context.cwd, value))


def _path(access: Access, path: str, context: Context) -> Analysis:
    real = os.path.realpath(path)
    if context.sandboxed and real in (*OWN_FOLDERS, SCRATCH):
        raise GrantError(f"the sandbox has its own {real}; name something in it, or use unconfined")
    if context.sandboxed and re.match(r"/proc/\d", real):
        raise GrantError(f"the sandbox cannot show {path}; use unconfined")
    if context.sandboxed and context.files.kind(real) is Kind.DISK:
        raise GrantError(f"{path} is a disk, which no sandbox is given; use unconfined")
    return analyse_accesses([(access, path, Extent.ONE)], context)


def _socket(path: str, context: Context) -> Analysis:
    if not is_socket(path):
        raise GrantError(f"there is no socket at {path}; start the program that makes it first")
    reading = _path(Access.READ, path, context)
    asks = _asks(Flag.NETWORK, f"to talk to the program behind {path}", None, path)
    return structs.replace(reading, findings=asks.findings + reading.findings)


def _devices(value: str, context: Context) -> Analysis:
    found = devices.called(value)
    if not found:
        groups = ", ".join(system().device_groups)
        raise GrantError(f"this machine has no device {value!r}; give a path in /dev, or {groups}")
    return analyse_accesses([(Access.WRITE, path, Extent.ONE) for path in found], context)


def _network(kind: str, value: str) -> Analysis:
    if kind in ("port", "publish"):
        if not re.fullmatch(r"[0-9]{1,5}", value) or not 0 < int(value) < 1 << 16:
            raise GrantError(f"{value!r} is not a port: use a number from 1 to 65535")
        port = int(value)
        if kind == "publish":
            return _asks(Flag.NETWORK, f"to publish port {port}", None, f"{_PUBLISH}{port}")
        return _asks(
            Flag.NETWORK, f"for this machine's port {port}", Resource.HOST, f"localhost:{port}"
        )
    address = parse_address(as_url(value) if kind == "remote" else value)
    if address is None or not re.fullmatch(r"(\*\.)?[\w.:-]+", address.host):
        raise GrantError(f"{value!r} does not name a host")
    if kind == "remote":
        return _asks(Flag.NETWORK, f"to log in to {address}", Resource.GIT_REMOTE, value)
    return _asks(Flag.NETWORK, f"to reach {address}", Resource.HOST, str(address))


def _named(kind: str, value: str) -> Analysis:
    if kind == "variable":
        if not re.fullmatch(r"\w+", value):
            raise GrantError(f"{value!r} is not the name of a variable")
        if not is_grantable(value):
            raise GrantError(f"the sandbox sets or leaves out {value} itself; use unconfined")
        return _asks(Flag.SECRET, f"for the variable {value}", Resource.VARIABLE, value)
    value = value.lower()
    known = (
        [name for name, tool in tools().items() if tool.hosts] if kind == "registry" else logins()
    )
    if value not in known:
        raise GrantError(f"{kind}:{value} is not known; use one of {', '.join(known)}")
    if kind == "registry":
        return _asks(Flag.PACKAGE_INSTALL, f"to install from {value}", Resource.REGISTRY, value)
    return _asks(Flag.NETWORK, f"for your {value} login", Resource.CREDENTIALS, value)


def _asks(flag: Flag, what: str, resource: Resource | None = None, name: str = "") -> Analysis:
    finding = Finding(flag, (0, 0), f"The request asks {what}.", (name,) if name else ())
    return Analysis(findings=(finding,), uses=(Use(resource, name),) if resource else ())
