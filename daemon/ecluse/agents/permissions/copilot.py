"""Copilot CLI's rules: its options, and the answers that it has saved for this project."""

import re
from functools import lru_cache

import msgspec
from msgspec import Struct

from ecluse.agents.install.documents import JsonDocument
from ecluse.agents.permissions.model import AgentRule, Permissions, command_glob, path_patterns
from ecluse.agents.permissions.sources import AgentSetup, from_file, writable
from ecluse.api.verdict import Decision
from ecluse_classifiers.analysis import CHANGES, Access

_RULE = re.compile(r"([\w-]+)(?:\(([^)]*)\))?")
_SHELLS = ("bash", "powershell", "write_bash")
_WRITERS = ("create", "edit", "apply_patch", "str_replace_editor")
_READERS = ("view", "grep", "rg", "glob")


class _SavedApproval(Struct, rename="camel"):
    command_identifiers: list[str] = []


class _SavedLocation(Struct):
    tool_approvals: list[_SavedApproval] = []
    allowed_directories: list[str] = []


def read(around: AgentSetup) -> Permissions:
    process, home = around.process, around.home
    denied, allowed = (" ".join(process.values(name)) for name in ("--deny-tool", "--allow-tool"))
    rules = _rules(Decision.DENY, denied, "--deny-tool", home)
    rules += _rules(Decision.ALLOW, allowed, "--allow-tool", home)
    saved = f"{around.folder('COPILOT_HOME', '.copilot')}/permissions-config.json"
    given = Permissions(rules, writable(process.values("--add-dir"), home, around.project))
    return given + from_file(saved, _parse_saved, around.workspace, home)


def _parse_saved(path: str, text: str, workspace: str, home: str) -> Permissions:
    locations = msgspec.convert(JsonDocument(text).data.get("locations", {}), dict[str, object])
    here = msgspec.convert(locations.get(workspace, {}), _SavedLocation)
    commands = [name for each in here.tool_approvals for name in each.command_identifiers]
    rules = _rules(Decision.ALLOW, " ".join(f"shell({name})" for name in commands), path, home)
    return Permissions(rules, writable(here.allowed_directories, home, workspace))


@lru_cache(64)
def _rules(decision: Decision, text: str, origin: str, home: str) -> tuple[AgentRule, ...]:
    rules = []
    for found in _RULE.finditer(text):
        kind, argument, name = found[1], found[2] or "", f"`{found[0]}` in {origin}"
        if kind == "shell":
            test = command_glob(f"{argument.removesuffix(':*')} *") if argument else None
            rules.append(AgentRule(decision, name, _SHELLS, test))
        elif decision is Decision.DENY and kind in ("write", "read"):
            anchored = argument if argument.startswith(("/", "~")) else f"**/{argument}"
            accesses = CHANGES if kind == "write" else set(Access) - CHANGES
            paths = path_patterns(anchored, accesses, home) if argument else ()
            rules.append(
                AgentRule(decision, name, _WRITERS if kind == "write" else _READERS, paths=paths)
            )
        elif decision is Decision.DENY:  # a tool of an MCP server
            rules.append(AgentRule(decision, name, (f"{kind}-{argument or '*'}",)))
    return tuple(rules)
