"""The extra grants that a request names, such as `host:example.com` or `write:/srv/data`.

They become an analysis, so that they are judged, shown and granted as the command's own effects.
"""

import os
import re
from collections.abc import Sequence

from ecluse.grants.knowledge import logins, tools
from ecluse_classifiers import analyse_accesses
from ecluse_classifiers.addresses import as_url, parse_address
from ecluse_classifiers.analysis import Access, Analysis, Extent, Finding, Flag, Resource, Use
from ecluse_classifiers.context import Context

FORMS = (
    "read:PATH, write:PATH, host:NAME[:PORT], port:N, publish:N, registry:NAME, remote:URL, "
    "credentials:TOOL, variable:NAME, git or unconfined"
)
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
            return _path(_ACCESSES[kind], value, context)
        case "host" | "port" | "publish" | "remote", _:
            return _network(kind, value)
        case "registry" | "credentials" | "variable", _:
            return _named(kind, value)
    raise GrantError(f"{name!r} is not a grant; use {FORMS}")


def _path(access: Access, value: str, context: Context) -> Analysis:
    if value == "~" or value.startswith("~/"):
        value = context.places.home + value[1:]
    path = os.path.normpath(os.path.join(context.cwd, value))
    return analyse_accesses([(access, path, Extent.ONE)], context)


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
