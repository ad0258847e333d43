"""Puts the hook and the MCP server into an agent's settings, and takes them out."""

import os
import re
import shlex
import sys
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import resources
from typing import Any

import msgspec
from msgspec import Struct

from ecluse.agents.install.documents import Document, JsonDocument, Route, TomlDocument, find
from ecluse.agents.install.edits import Edit, program, read, reporting

#: The seconds that `agents.toml` has each agent wait for the hook.
TIMEOUT = 600
_HOOK = re.compile(r"(?<![\w.-])ecluse-hook['\"]?(\s|$)")


class Place(Struct, frozen=True):
    paths: tuple[str, ...]
    entries: dict[str, dict[str, Any]]
    at: str = "hooks"
    base: dict[str, Any] = {}
    tolerates: tuple[str, ...] = ()
    if_folder_exists: bool = False

    @property
    def path(self) -> str:
        usable = (p for p in self.paths if all(map(os.environ.get, re.findall(r"\$(\w+)", p))))
        return os.path.abspath(os.path.expanduser(os.path.expandvars(next(usable))))


class Agent(Struct, frozen=True):
    name: str
    note: str
    hooks: Place
    servers: tuple[Place, ...]
    hook_options: tuple[str, ...] = ()
    off: dict[str, bool] = {}  # settings that turn all hooks off


class KnownAgents(Struct, frozen=True):
    profiles: dict[str, tuple[str, ...]]
    agents: dict[str, Agent]


@cache
def known() -> KnownAgents:
    text = resources.files(__package__).joinpath("agents.toml").read_text()
    return msgspec.convert(tomllib.loads(text), KnownAgents)


def hook_command(key: str, options: Sequence[str]) -> str:
    # Through Python: a `#!` line breaks on a space, a project's PYTHONPATH must not replace our
    # code, and if the script is gone Python exits 2, which refuses.
    start = [sys.executable, "-E", program("ecluse-hook"), key, "--timeout", str(TIMEOUT)]
    return shlex.join([*start, *known().agents[key].hook_options, *options])


def installing(agent: Agent, hook: str, mcp_options: Sequence[str] | None) -> list[Edit]:
    files = _Files()
    with files.editing(agent.hooks) as document:
        for key, value in agent.off.items():
            if find(document.data, tuple(key.split("."))) == value:
                raise ValueError(f"`{key}` turns every hook off; remove that first")
        _put_hooks(document, agent.hooks, hook)
    for place in agent.servers if mcp_options else ():
        if not place.if_folder_exists or os.path.isdir(os.path.dirname(place.path)):
            with files.editing(place) as document:
                _put_server(document, place, mcp_options or ())
    return files.edits()


def uninstalling(agent: Agent) -> list[Edit]:
    files = _Files()
    if os.path.exists(agent.hooks.path):
        with files.editing(agent.hooks) as document:
            _remove_hooks(document, agent.hooks)
            if document.data == agent.hooks.base and agent.hooks.path.endswith("/ecluse.json"):
                files.delete(agent.hooks)
    for place in agent.servers:
        if os.path.exists(place.path):
            with files.editing(place) as document:
                if find(document.data, (place.at, "ecluse")) is not None:
                    _prune(document, place, (place.at, "ecluse"))
    return files.edits()


class _Files:
    """The settings as they will be. Two places may share a file."""

    def __init__(self) -> None:
        self._old: dict[str, bytes | None] = {}
        self._new: dict[str, bytes | None] = {}

    @contextmanager
    def editing(self, place: Place) -> Iterator[Document]:
        path = place.path
        data = self._new.get(path, self._old.setdefault(path, read(path))) or b""
        with reporting(path):
            kind = TomlDocument if path.endswith(".toml") else JsonDocument
            document: Document = kind(data.decode("utf-8-sig"))
            before = document.text
            yield document
        if document.text != before and self._new.get(path, b"") is not None:
            # Without a byte order mark, which not every agent can read.
            self._new[path] = document.text.encode()

    def delete(self, place: Place) -> None:
        self._new[place.path] = None

    def edits(self) -> list[Edit]:
        return [Edit(path, self._old[path], new) for path, new in self._new.items()]


def _put_hooks(document: Document, place: Place, hook: str) -> None:
    entries = _filled(place.entries, "{hook}", hook)
    _make_usable(document, place)
    is_there = all(entries[key] in _listed(document, (place.at, key)) for key in entries)
    if not is_there or len(_our_hooks(document, place)) > len(entries):
        _remove_hooks(document, place)
        for event, entry in entries.items():
            document.put((place.at, event, len(_listed(document, (place.at, event)))), entry)


def _put_server(document: Document, place: Place, options: Sequence[str]) -> None:
    """Key by key, so that what the user has added to the entry stays."""
    _make_usable(document, place)
    entry = _filled(place.entries["ecluse"], "{mcp}", program("ecluse"))
    for key, value in (entry | {"args": ["mcp", *options, *entry.get("args", ())]}).items():
        if find(document.data, (place.at, "ecluse", key)) != value:
            document.put((place.at, "ecluse", key), value)


def _make_usable(document: Document, place: Place) -> None:
    for liberty, line in document.liberties() if isinstance(document, JsonDocument) else ():
        if liberty not in place.tolerates:
            raise ValueError(f"line {line} has a {liberty}, so the agent would not read the file")
    for key, value in place.base.items():
        if key not in document.data:
            document.put((key,), value)


def _remove_hooks(document: Document, place: Place) -> None:
    for route in reversed(_our_hooks(document, place)):
        _prune(document, place, route)


def _our_hooks(document: Document, place: Place) -> list[Route]:
    """Each handler that runs `ecluse-hook`, or its whole group if it is alone in that."""
    found: list[Route] = []
    for event in place.entries:
        for index, entry in enumerate(_listed(document, (place.at, event))):
            route = (place.at, event, index)
            handlers = _listed(document, (*route, "hooks"))
            ours = [(*route, "hooks", i) for i, each in enumerate(handlers) if _is_ours(each)]
            found += [route] if _is_ours(entry) or len(ours) == len(handlers) > 0 else ours
    return found


def _is_ours(handler: object) -> bool:
    commands = map(handler.get, ("command", "bash", "exec")) if isinstance(handler, dict) else ()
    return any(isinstance(each, str) and _HOOK.search(each) for each in commands)


def _listed(document: Document, route: Route) -> list[Any]:
    find(document.data, (*route, 0))  # which objects to anything but a list
    return find(document.data, route) or []


def _prune(document: Document, place: Place, route: Route) -> None:
    """Removes it, and what held nothing else, not even a comment."""
    document.remove(route)
    parent = route[:-1]
    if parent and parent[-1] not in place.base and document.is_empty(parent):
        _prune(document, place, parent)


def _filled(template: Any, blank: str, value: str) -> Any:
    if isinstance(template, dict):
        return {key: _filled(each, blank, value) for key, each in template.items()}
    if isinstance(template, list):
        return [_filled(each, blank, value) for each in template]
    return value if template == blank else template
