"""Puts the hook and the MCP server into an agent's settings, and takes them out."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from typing import Any

from msgspec import Struct

from ecluse import locations
from ecluse.agents.install.documents import Document, JsonDocument, Route, find, open_document
from ecluse.agents.install.edits import Edit, program, read, reporting
from ecluse.agents.install.known import Agent, Place, known
from ecluse.agents.install.originals import Originals, empty_routes

#: The seconds that `agents.toml` has each agent wait for the hook.
TIMEOUT = 600
_HOOK = re.compile(r"(?<![\w.-])ecluse-hook['\"]?(\s|$)")
_LISTED = re.compile(r"/ecluse/(shell'? |sessions/\*/tmp/)")
_MANAGED_CLIENT = "/etc/ecluse/shell"


class SettingsScope(Struct, frozen=True):
    """Whose settings: this user's, or with `managed` those of the machine whose top is `root`."""

    managed: bool = False
    root: str = "/"

    @property
    def client(self) -> str:
        """Where the agent finds the client. Only a person may change a file in either folder."""
        return _MANAGED_CLIENT if self.managed else os.path.join(locations.state_folder(), "shell")

    @property
    def scratch(self) -> str:
        """As Claude Code writes paths, where `//` is the top."""
        state = "~/.local/state/ecluse" if self.managed else f"/{locations.state_folder()}"
        return f"{state}/sessions/*/tmp"

    def rooted(self, path: str) -> str:
        return os.path.join(self.root, path.lstrip("/"))

    def path(self, place: Place) -> str:
        return self.rooted(place.managed) if self.managed else place.path


def hook_command(key: str, options: Sequence[str]) -> str:
    agent = known().agents[key]
    # Through Python: a `#!` line breaks on a space, a project's PYTHONPATH must not replace our
    # code, and if the script is gone Python exits 2, which refuses.
    start = [sys.executable, "-E", program("ecluse-hook"), key, "--timeout", str(TIMEOUT)]
    reports = ["--reports"] if not agent.hooks or agent.hooks.reports else []
    return shlex.join([*start, *agent.hook_options, *reports, *options])


def installing(
    agent: Agent, scope: SettingsScope, hook: str, wraps: bool, mcp_options: Sequence[str] | None
) -> list[Edit]:
    """With `wraps`, the agent's shell is to run the client."""
    files, client = _Files(scope), scope.client if wraps else ""
    if wraps:
        files.write(scope.rooted(client), _launcher(), mode=0o755)
    if agent.hooks:
        with files.editing(scope.path(agent.hooks)) as document:
            _put_hooks(document, agent.hooks, hook)
            _put_in_lists(document, agent.hooks, scope if wraps else None)
    for place in agent.files:
        is_needed = wraps or not place.for_shell
        files.write(scope.path(place), _from_templates(place, hook, client) if is_needed else None)
    for path, key in agent.pinned.items() if scope.managed else ():
        with files.editing(scope.rooted(path)) as document:
            if find(document.data, route := tuple(key.split("."))) is not True:
                document.put(route, True)
    for place in agent.servers if mcp_options else ():
        if not place.if_folder_exists or os.path.isdir(os.path.dirname(place.path)):
            with files.editing(place.path) as document:
                _put_server(document, place, mcp_options or ())
    if not (mcp_options or scope.managed):  # Codex would not start with one that cannot
        _remove_servers(agent, files)
    return files.edits()


def uninstalling(agent: Agent, scope: SettingsScope) -> list[Edit]:
    files = _Files(scope)
    if agent.hooks and os.path.exists(path := scope.path(agent.hooks)):
        with files.editing(path) as document:
            _remove_hooks(document, agent.hooks)
            _put_in_lists(document, agent.hooks, None)
        if document.data == agent.hooks.base and path.endswith("/ecluse.json"):
            files.write(path, None)
    for place in agent.files:
        files.write(scope.path(place), None)
    if not scope.managed:
        _remove_servers(agent, files)
    return files.edits()


def _remove_servers(agent: Agent, files: "_Files") -> None:
    for place in agent.servers:
        if b"ecluse" in (read(place.path) or b""):
            with files.editing(place.path) as document:
                if find(document.data, (place.at, "ecluse")) is not None:
                    _prune(document, place, (place.at, "ecluse"))


def installed_hook(agent: Agent, scope: SettingsScope) -> str:
    """The line of the agent's settings that calls the hook, if there is one."""
    if scope.managed and not agent.main_place.managed:
        return ""
    text = (read(scope.path(agent.main_place)) or b"").decode(errors="replace")
    return next((line for line in text.splitlines() if re.search(r"ecluse-hook'? \w", line)), "")


def _launcher() -> str:
    """Isolated, since it runs outside the sandbox with whatever PYTHONPATH the project has."""
    package = os.path.dirname(os.path.dirname(locations.__file__))
    start = "from ecluse.agents.shell.client import redeem; redeem()"
    code = f"import sys; sys.path.append({package!r}); {start}"
    about = "# Written by `ecluse install`. Runs the command that a ticket stands for."
    if re.fullmatch(r"\S{1,120}", sys.executable, re.ASCII):  # what a `#!` line can hold
        return f"#!{sys.executable} -IS\n{about}\n{code}\n"
    return f'#!/bin/sh\n{about}\nexec {shlex.join([sys.executable, "-IS", "-c", code])} "$@"\n'


def _from_templates(place: Place, hook: str, client: str) -> str:
    folder, quoted = (
        resources.files(__package__).joinpath("templates"),
        client and shlex.quote(client),
    )
    text = "".join(folder.joinpath(name).read_text() for name in place.templates)
    values = {"hook": hook, "client": client, "quoted client": quoted}
    values |= {f"client {verb}": f"{quoted} {verb}" for verb in ("run", "ask")}
    # A JSON string is also one in JavaScript, Starlark and TOML.
    return re.sub(r'"\{([\w ]+)\}"', lambda at: json.dumps(values[at[1]], ensure_ascii=False), text)


class _Files:
    """The settings as they will be. Two places may share a file."""

    def __init__(self, scope: SettingsScope) -> None:
        self._mode = 0o644 if scope.managed else 0o600
        self._edits: dict[str, Edit] = {}
        self._originals = None if scope.managed else Originals()

    @contextmanager
    def editing(self, path: str) -> Iterator[Document]:
        data = (self._edits[path].new if path in self._edits else read(path)) or b""
        with reporting(path):
            document = open_document(path, data)
            before, empty = document.text, set(empty_routes(document.data) if data else ())
            document.kept = self._originals.empty_in(path) if self._originals else set()
            yield document
        if document.text != before:
            is_gone = document.text.strip() == "{}" and not (
                () in document.kept or os.path.islink(path)
            )
            # With no byte order mark, which some agents choke on.
            self.write(path, None if is_gone else document.text)
            if self._originals:
                self._originals.note(path, empty, set(empty_routes(document.data)))

    def write(self, path: str, text: str | None, mode: int = 0) -> None:
        old = self._edits[path].old if path in self._edits else read(path)
        self._edits[path] = Edit(path, old, os.fsencode(text) if text else None, mode or self._mode)

    def edits(self) -> list[Edit]:
        edits = [*self._edits.values(), *([self._originals.edit()] if self._originals else ())]
        return [edit for edit in edits if edit.old != edit.new]


def _put_hooks(document: Document, place: Place, hook: str) -> None:
    entries = _filled(place.entries, "{hook}", hook)
    for event, name in place.reports.items():
        entries[event] = _filled(place.report, "{hook}", f"{hook} --event {name}")
    _make_usable(document, place)
    is_there = all(entries[key] in _listed(document, (place.at, key)) for key in entries)
    if not is_there or len(_our_hooks(document, place)) > len(entries):
        _remove_hooks(document, place)
        for event, entry in entries.items():
            document.put((place.at, event, len(_listed(document, (place.at, event)))), entry)


def _put_in_lists(document: Document, place: Place, scope: SettingsScope | None) -> None:
    """Without a scope, it only takes ours out."""
    values = {"client": shlex.quote(scope.client), "scratch": scope.scratch} if scope else {}
    for key, templates in place.lists.items():
        route = tuple(key.split("."))
        wanted = [template.format_map(values) for template in templates] if scope else []
        for index, entry in reversed(list(enumerate(_listed(document, route)))):
            if entry not in wanted and _LISTED.search(str(entry)):
                _prune(document, place, (*route, index))
        for entry in wanted:
            if entry not in (listed := _listed(document, route)):
                document.put((*route, len(listed)), entry)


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
    for event in (*place.entries, *place.reports):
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
    is_kept = not parent or parent[-1] in place.base or parent in document.kept
    if not is_kept and document.is_empty(parent):
        _prune(document, place, parent)


def _filled(template: Any, blank: str, value: str) -> Any:
    if isinstance(template, dict):
        return {key: _filled(each, blank, value) for key, each in template.items()}
    if isinstance(template, list):
        return [_filled(each, blank, value) for each in template]
    return value if template == blank else template
