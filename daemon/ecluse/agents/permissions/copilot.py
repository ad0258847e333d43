"""Copilot CLI's rules: its options, its settings, and the answers saved for this project."""

import re
from functools import lru_cache

import msgspec
from msgspec import Struct

from ecluse.agents.install.documents import JsonDocument
from ecluse.agents.permissions.claude import rule_of
from ecluse.agents.permissions.model import (
    AgentRule,
    Permissions,
    command_glob,
    host_ban,
    host_pattern,
    path_patterns,
)
from ecluse.agents.permissions.sources import AgentSetup, from_file, writable
from ecluse.api.verdict import Decision
from ecluse_classifiers.analysis import CHANGES, Access

_RULE = re.compile(r"([\w-]+)(?:\(([^)]*)\))?")
_URL, _DOMAIN = (re.compile(rf"\b{name}\(([^)]+)\)") for name in ("url", "Domain"))
_ANY_URL = frozenset({"--allow-all-urls", "--allow-all", "--yolo"})
_MANAGED = "/etc/github-copilot/managed-settings.json"
_SHELLS = ("bash", "powershell", "write_bash")
_WRITERS = ("create", "edit", "apply_patch", "str_replace_editor")
_READERS = ("view", "grep", "rg", "glob")


class _SavedApproval(Struct, rename="camel"):
    command_identifiers: list[str] = []


class _SavedLocation(Struct):
    tool_approvals: list[_SavedApproval] = []
    allowed_directories: list[str] = []


class _CopilotSettings(Struct, rename="camel"):
    allowed_urls: list[str] = []
    denied_urls: list[str] = []


class _ManagedRules(Struct):
    deny: list[str] = []
    ask: list[str] = []


def read(around: AgentSetup) -> Permissions:
    process, home, workspace = around.process, around.home, around.workspace
    denied, allowed = (" ".join(process.values(name)) for name in ("--deny-tool", "--allow-tool"))
    rules = _rules(Decision.DENY, denied, "--deny-tool", home)
    rules += _rules(Decision.ALLOW, allowed, "--allow-tool", home)
    folders = writable(process.values("--add-dir"), home, around.project)
    found = Permissions(rules, folders, confines=True, sees_only_urls=True) + _urls(
        "its options",
        [*_URL.findall(allowed), *" ".join(process.values("--allow-url")).replace(",", " ").split()]
        + ["*"] * (not _ANY_URL.isdisjoint(process.arguments)),
        [*_URL.findall(denied), *" ".join(process.values("--deny-url")).replace(",", " ").split()],
    )
    own = [around.folder("COPILOT_HOME", ".copilot"), *process.values("--config-dir")][-1]
    found += from_file(f"{own}/permissions-config.json", _parse_saved, workspace, home)
    found += from_file(f"{own}/settings.json", _parse_settings, True)
    for name in ("settings.json", "settings.local.json"):
        found += from_file(f"{workspace}/.github/copilot/{name}", _parse_settings, False)
    return found + from_file(_MANAGED, _parse_managed, workspace, home)


def _urls(origin: str, allowed: list[str], denied: list[str]) -> Permissions:
    """A sandbox sees only hosts, so a rule on some of a host's pages is read the stricter way."""
    whole = (url for url in allowed if not url.rpartition("://")[2].partition("/")[2].strip("*"))
    bans = tuple(host_ban(f"`{url}` in {origin}", url) for url in denied)
    return Permissions(bans=bans, hosts=tuple(map(host_pattern, whole)))


def _parse_settings(path: str, text: str, may_allow: bool) -> Permissions:
    settings = msgspec.convert(JsonDocument(text).data, _CopilotSettings)
    return _urls(path, settings.allowed_urls if may_allow else [], settings.denied_urls)


def _parse_managed(path: str, text: str, workspace: str, home: str) -> Permissions:
    listed = msgspec.convert(JsonDocument(text).data.get("permissions", {}), _ManagedRules)
    rules = (
        rule_of(decision, re.sub(r"^Write\(", "Edit(", rule), path, home, workspace, _SHELLS)
        for decision, texts in ((Decision.DENY, listed.deny), (Decision.ASK, listed.ask))
        for rule in texts
    )
    denied = _DOMAIN.findall(" ".join(listed.deny))
    return Permissions(tuple(filter(None, rules))) + _urls(path, [], denied)


def _parse_saved(path: str, text: str, workspace: str, home: str) -> Permissions:
    """A saved command is meant word for word, unless it ends in `:*`."""
    locations = msgspec.convert(JsonDocument(text).data.get("locations", {}), dict[str, object])
    here = msgspec.convert(locations.get(workspace, {}), _SavedLocation)
    rules = (
        AgentRule(Decision.ALLOW, f"`{name}` in {path}", _SHELLS, command_glob(glob))
        for each in here.tool_approvals
        for name in each.command_identifiers
        if "*" not in name.removesuffix(":*") and (glob := name.replace(":*", " *"))
    )
    return Permissions(tuple(rules), writable(here.allowed_directories, home, workspace))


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
