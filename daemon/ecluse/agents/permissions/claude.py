"""Claude Code's rules on commands and paths. It applies those on whole tools itself."""

import glob
import json
import os
import re
from functools import lru_cache

import msgspec
from msgspec import Struct

from ecluse.agents.install.documents import JsonDocument
from ecluse.agents.permissions.model import (
    AgentRule,
    Permissions,
    access_of,
    command_glob,
    path_patterns,
)
from ecluse.agents.permissions.sources import AgentSetup, files_in, from_file, writable
from ecluse.api.verdict import Decision
from ecluse.policy.importers.claude import path_pattern
from ecluse_classifiers.analysis import CHANGES, Access

_MANAGED = "/etc/claude-code"
_RULE = re.compile(r"(\w+)(?:\((.*)\))?", re.DOTALL)
_LISTED_RULE = re.compile(r"\w+(?:\([^)]*\))?")
_SHELLS = ("Bash", "Monitor")


class _ClaudeRules(Struct, rename="camel"):
    allow: list[str] = []
    ask: list[str] = []
    deny: list[str] = []
    additional_directories: list[str] = []


class _ClaudeFiles(Struct, rename="camel"):
    deny_read: list[str] = []
    deny_write: list[str] = []


class _ClaudeSandbox(Struct):
    enabled: bool = False
    filesystem: _ClaudeFiles = msgspec.field(default_factory=_ClaudeFiles)


class _ClaudeSettings(Struct):
    permissions: _ClaudeRules = msgspec.field(default_factory=_ClaudeRules)
    sandbox: _ClaudeSandbox = msgspec.field(default_factory=_ClaudeSandbox)


def read(around: AgentSetup) -> Permissions:
    home, project, process = around.home, around.project, around.process
    own = around.folder("CLAUDE_CONFIG_DIR", ".claude")
    managed = [f"{_MANAGED}/managed-settings.json"]
    managed += files_in(f"{_MANAGED}/managed-settings.d", ".json")
    found = Permissions(folders=writable(process.values("--add-dir"), home, project))
    for path in (*managed, f"{own}/settings.json"):
        found += from_file(path, _parse, home, own, project, True)
    for root in dict.fromkeys([project, around.workspace]):
        # What comes with a repository only tightens. The local file is where "always" is saved.
        found += from_file(f"{root}/.claude/settings.json", _parse, home, root, project, False)
        if os.path.exists(local := f"{root}/.claude/settings.local.json"):
            found += from_file(local, _parse, home, root, project, not around.is_tracked(local))
    given = {
        "allow": process.values("--allowedTools", "--allowed-tools"),
        "deny": process.values("--disallowedTools", "--disallowed-tools"),
    }
    listed = {key: _LISTED_RULE.findall(" ".join(words)) for key, words in given.items()}
    for value in [json.dumps({"permissions": listed}), *process.values("--settings")]:
        if value.lstrip().startswith("{"):
            found += _parse_given("its options", value, home, project, project, True)
        else:
            found += from_file(os.path.join(project, value), _parse, home, project, project, True)
    return found


def _parse(
    origin: str, text: str, home: str, base: str, project: str, may_allow: bool
) -> Permissions:
    settings = msgspec.convert(JsonDocument(text).data, _ClaudeSettings)
    listed, files = settings.permissions, settings.sandbox.filesystem
    denied = list(listed.deny)
    if settings.sandbox.enabled:  # which the client is let out of
        for tool, paths in (("Read", files.deny_read), ("Edit", files.deny_write)):
            denied += [f"{tool}({'/' * path.startswith('/')}{path})" for path in paths]
    lists = {Decision.DENY: denied, Decision.ASK: listed.ask}
    lists[Decision.ALLOW] = listed.allow if may_allow else []
    rules = (
        _rule(decision, rule.strip(), origin, home, base)
        for decision, texts in lists.items()
        for rule in texts
    )
    folders = writable(listed.additional_directories, home, project) if may_allow else ()
    return Permissions(tuple(filter(None, rules)), folders)


_parse_given = lru_cache(32)(_parse)


def _rule(decision: Decision, text: str, origin: str, home: str, base: str) -> AgentRule | None:
    if not (found := _RULE.fullmatch(text)):
        return None
    tool, specifier, name = found[1], (found[2] or "").strip(), f"`{text}` in {origin}"
    if tool == "Bash":
        pattern = re.sub(r":\*$", " *", specifier or "*")
        return AgentRule(decision, name, _SHELLS, command_glob(pattern))
    if tool not in ("Read", "Edit") or not specifier or specifier.startswith("!"):
        return None
    if ".." in specifier.split("/"):  # which a pattern cannot hold
        specifier = "/" + os.path.normpath(os.path.join(base, specifier.lstrip("/")))
    path = path_pattern(specifier, glob.escape(base))
    if decision is not Decision.ALLOW:
        accesses = [Access.READ] if tool == "Read" else CHANGES
        return AgentRule(decision, name, paths=path_patterns(path, accesses, home))
    if specifier.startswith(("/", "~/")):  # the others lie in the project
        return AgentRule(decision, name, paths=path_patterns(path, access_of(tool == "Edit"), home))
    return None
