"""Gemini CLI's policy files and settings. The rule of the highest rank decides."""

import os
import re
import tomllib
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

import msgspec
from msgspec import Struct

from ecluse.agents.install.documents import JsonDocument, find
from ecluse.agents.permissions.model import AgentRule, Permissions, command_glob
from ecluse.agents.permissions.sources import AgentSetup, files_in, from_file, writable
from ecluse.api.verdict import Decision

_SYSTEM = "/etc/gemini-cli"
#: Its rules are about the client, and stop every command that is not rewritten.
_OURS = "ecluse.toml"
_WORKSPACE, _USER, _ADMIN = 3, 4, 5
_DECISIONS = {"allow": Decision.ALLOW, "ask_user": Decision.ASK, "deny": Decision.DENY}
_SHELL = "run_shell_command"
#: The lists under `tools` in its settings, with Gemini's own ranks for them.
_LISTS = {
    "exclude": (Decision.DENY, 4.4),
    "confirmationRequired": (Decision.ASK, 4.35),
    "allowed": (Decision.ALLOW, 4.3),
    "core": (Decision.ALLOW, 4.25),
}


class _GeminiRule(Struct, rename="camel"):
    decision: Literal["allow", "ask_user", "deny"]
    tool_name: str | list[str] = "*"
    priority: int = 0
    command_prefix: str | list[str] = []
    command_regex: str = ""
    args_pattern: str = ""
    mcp_name: str = ""
    tool_annotations: dict[str, object] = {}
    subagent: str = ""
    modes: list[str] = []
    interactive: bool | None = None


def read(around: AgentSetup) -> Permissions:
    own, home = f"{around.folder('GEMINI_CLI_HOME', '')}/.gemini", around.home
    project, process = around.project, around.process

    def given(option: str) -> list[str]:
        return [part for value in process.values(option) for part in value.split(",")]

    found = Permissions(
        _listed("allowed", tuple(given("--allowed-tools")), "its options"),
        writable(given("--include-directories"), home, project),
    )
    system = around.environment.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH", f"{_SYSTEM}/settings.json")
    for path in (system, f"{own}/settings.json"):
        found += from_file(path, _parse_settings, home, project, True)
    found += from_file(f"{project}/.gemini/settings.json", _parse_settings, home, project, False)
    places = {
        _WORKSPACE: [f"{project}/.gemini/policies"],
        _USER: given("--policy") or [f"{own}/policies"],
        _ADMIN: [f"{_SYSTEM}/policies", *given("--admin-policy")],
    }
    for tier, names in places.items():
        for place in (os.path.join(project, name) for name in names):
            for path in (place, *files_in(place, ".toml")):
                if os.path.basename(path) != _OURS:
                    found += from_file(path, _parse_policy, tier, process.is_headless)
    return found


def _parse_settings(path: str, text: str, home: str, project: str, may_allow: bool) -> Permissions:
    settings = JsonDocument(text).data

    def listed(*route: str) -> list[str]:
        return msgspec.convert(find(settings, route) or [], list[str])

    keys = [key for key in _LISTS if may_allow or key != "allowed"]
    rules = [rule for key in keys for rule in _listed(key, tuple(listed("tools", key)), path)]
    if listed("tools", "core"):
        name = f"The list `tools.core` in {path}"
        rules.append(AgentRule(Decision.DENY, name, (_SHELL,), rank=_LISTS["core"][1] - 0.01))
    folders = listed("context", "includeDirectories") if may_allow else []
    return Permissions(tuple(rules), writable(folders, home, project))


@lru_cache(64)
def _listed(key: str, entries: tuple[str, ...], origin: str) -> tuple[AgentRule, ...]:
    decision, rank = _LISTS[key]
    rules = []
    for entry in entries:
        tool, _, prefix = entry.removesuffix(")").partition("(")
        tools = (_SHELL if tool == "ShellTool" else tool,)
        test = command_glob(f"{prefix} *") if prefix else None
        rules.append(AgentRule(decision, f"`{entry}` in {origin}", tools, test, rank=rank))
    return tuple(rules)


def _parse_policy(path: str, text: str, tier: int, is_headless: bool) -> Permissions:
    rules = msgspec.convert(tomllib.loads(text).get("rule", []), list[_GeminiRule])
    found = (
        each
        for number, rule in enumerate(rules, 1)
        if _applies(rule, tier, is_headless)
        for each in _rules(rule, f"Rule {number} in {path}", tier + rule.priority / 1000)
    )
    return Permissions(tuple(found))


def _applies(rule: _GeminiRule, tier: int, is_headless: bool) -> bool:
    """The hook is told neither the mode nor the sub-agent, so in doubt the stricter holds."""
    if rule.interactive is is_headless or rule.tool_annotations or rule.modes == ["plan"]:
        return False
    is_certain = (
        tier > _WORKSPACE and not rule.subagent and "default" in (rule.modes or ["default"])
    )
    return rule.decision != "allow" or is_certain


def _rules(rule: _GeminiRule, name: str, rank: float) -> Iterator[AgentRule]:
    decision = _DECISIONS[rule.decision]
    tools = tuple(f"mcp_{rule.mcp_name}_{t}" if rule.mcp_name else t for t in _many(rule.tool_name))
    if prefixes := _many(rule.command_prefix):
        for prefix in prefixes:
            yield AgentRule(decision, name, tools, command_glob(f"{prefix} *"), rank=rank)
        return
    pattern = f'\0"command":"(?:{rule.command_regex})' if rule.command_regex else rule.args_pattern
    try:
        expression = re.compile(pattern) if pattern else None
    except re.error:  # JavaScript's syntax is a little wider
        if decision is not Decision.ALLOW:
            yield AgentRule(
                decision, f"{name}, whose pattern Ecluse cannot read,", tools, rank=rank
            )
    else:
        yield AgentRule(decision, name, tools, arguments=expression, rank=rank)


def _many(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value
