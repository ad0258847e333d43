"""What a project's files suggest that it needs as standing grants."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from ecluse.grants.user import read_text
from ecluse.text.known_values import values_in_file
from ecluse_classifiers.addresses import parse_address
from ecluse_classifiers.context import Context
from ecluse_classifiers.files import Kind, walk
from ecluse_classifiers.places import Names

_DEPTH = 3  # deeper files belong to examples and fixtures
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?[^}]*\}|\$(\w+)")
# `[address:]published:target[/tcp]`. With a target alone, the port is not known beforehand.
_PUBLISHED = re.compile(r"(?:.+:)?(\d{1,5}):\d+(?:/tcp)?")


class _Signs(Struct, frozen=True, forbid_unknown_fields=True):
    dotenv_files: list[str]
    compose_files: list[str]
    profiles: dict[str, list[str]]
    registries: dict[str, list[str]]


class Discovered(Struct, frozen=True):
    """Each grant, with the file that suggests it."""

    profiles: dict[str, str]
    dotenv_files: dict[str, str]
    ports: dict[str, str]
    registries: dict[str, str]
    problems: list[str]


def discover(context: Context) -> Discovered:
    signs = msgspec.toml.decode(Path(__file__).with_name("projects.toml").read_bytes(), type=_Signs)
    files, problems = _files(context), list[str]()

    def named(patterns: list[str]) -> list[str]:
        names = Names(patterns)
        return [path for path in files if os.path.basename(path) in names]

    def shown(path: str) -> str:
        return os.path.relpath(path, context.workspace)

    def by_sign(kind: str, table: dict[str, list[str]]) -> dict[str, str]:
        return {f"{kind}:{name}": shown(f[0]) for name in table if (f := named(table[name]))}

    dotenv = list(filter(context.facts.is_secret, named(signs.dotenv_files)))
    ports: dict[str, str] = {}
    for path in named(signs.compose_files):
        try:
            ports = {f"port:{port}": shown(path) for port in _published_ports(path)} | ports
        except ValueError as error:
            problems.append(f"{shown(path)} was left out: {error}")
    for path in dotenv:
        ports = {f"port:{port}": shown(path) for port in _local_ports(path)} | ports
    return Discovered(
        by_sign("profile", signs.profiles),
        {f"read:{shown(path)}": shown(path) for path in dotenv},
        dict(sorted(ports.items(), key=lambda item: int(item[0].removeprefix("port:")))),
        by_sign("registry", signs.registries),
        problems,
    )


def _files(context: Context) -> list[str]:
    """From the top down. Folders that git ignores are not the project's own."""
    facts, top = context.facts, context.workspace

    def enters(folder: str) -> bool:
        is_deep = folder[len(top) :].count("/") > _DEPTH
        return not (is_deep or os.path.basename(folder)[0] == "." or facts.is_rebuildable(folder))

    listed = dict(walk(top, context.files.entries, enters))
    ignored = facts.ignored([folder for folder in listed if folder != top])
    return [
        f"{folder}/{name}"
        for folder in sorted(listed.keys() - set(ignored), key=lambda f: (f.count("/"), f))
        for name, kind in sorted(listed[folder].items())
        if kind is Kind.FILE
    ]


def _published_ports(path: str) -> Iterator[int]:
    import yaml  # slow to import

    try:
        # This loader keeps `22:22` as text, and passes over Compose's own tags.
        document = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    variables = dict(values_in_file(read_text(f"{os.path.dirname(path)}/.env")))
    services = _member(document, "services")
    for service in services.values() if isinstance(services, dict) else ():
        entries = _member(service, "ports")
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict):
                entry = f"{entry.get('published')}:0/{entry.get('protocol', 'tcp')}"
            text = _VARIABLE.sub(lambda m: variables.get(m[1] or m[3]) or m[2] or "", str(entry))
            if (found := _PUBLISHED.fullmatch(text)) and 0 < int(found[1]) < 1 << 16:
                yield int(found[1])


def _member(table: object, key: str) -> object:
    return table.get(key) if isinstance(table, dict) else None


def _local_ports(path: str) -> Iterator[int]:
    """Of the services on this machine that a dotenv file names. A web address is more often the
    project's own server, which needs no grant."""
    for _, value in values_in_file(read_text(path)):
        address = parse_address(value) if re.match(r"(?!https?:|wss?:)[\w+]+://", value) else None
        if address and address.is_loopback and address.port:
            yield address.port
