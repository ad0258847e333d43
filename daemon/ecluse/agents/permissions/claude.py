"""Claude Code's rules on commands and paths. It applies those on whole tools itself."""

import glob
import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache

import msgspec
from msgspec import Struct

from ecluse.agents.install.documents import JsonDocument
from ecluse.agents.permissions.model import (
    AgentBan,
    AgentRule,
    Permissions,
    access_of,
    command_glob,
    host_ban,
    host_pattern,
    path_ban,
    path_patterns,
)
from ecluse.agents.permissions.sources import AgentSetup, files_in, from_file, writable
from ecluse.api.verdict import Decision
from ecluse.policy.importers.claude import path_pattern
from ecluse_classifiers.analysis import CHANGES, Access

_MANAGED = "/etc/claude-code"
_RULE = re.compile(r"(\w+)(?:\((.*)\))?", re.DOTALL)
_LISTED_RULE = re.compile(r"\w+(?:\([^)]*\))?")
_DOMAIN = re.compile(r"\s*WebFetch\(domain:([ -~]+)\)\s*")
_SHELLS = ("Bash", "Monitor")
_ACCESSES = {"Read": "read", "Edit": "write"}


class _ClaudeRules(Struct, rename="camel"):
    allow: list[str] = []
    ask: list[str] = []
    deny: list[str] = []
    additional_directories: list[str] = []


class _ClaudeFiles(Struct, rename="camel"):
    deny_read: list[str] = []
    deny_write: list[str] = []


class _ClaudeNetwork(Struct, rename="camel"):
    allowed_domains: list[str] = []
    denied_domains: list[str] = []


class _ClaudeSandbox(Struct):
    enabled: bool = False
    network: _ClaudeNetwork = msgspec.field(default_factory=_ClaudeNetwork)
    filesystem: _ClaudeFiles = msgspec.field(default_factory=_ClaudeFiles)


class _ClaudeSettings(Struct, rename="camel"):
    allow_managed_permission_rules_only: bool = False
    permissions: _ClaudeRules = msgspec.field(default_factory=_ClaudeRules)
    sandbox: _ClaudeSandbox = msgspec.field(default_factory=_ClaudeSandbox)


def read(around: AgentSetup) -> Permissions:
    home, project, process = around.home, around.project, around.process
    own = around.folder("CLAUDE_CONFIG_DIR", ".claude")
    managed = [f"{_MANAGED}/managed-settings.json"]
    managed += files_in(f"{_MANAGED}/managed-settings.d", ".json")
    found = Permissions(folders=writable(process.values("--add-dir"), home, project))
    for path in managed:
        found += from_file(path, _parse, home, own, project, True)
    may_allow = not found.is_exclusive
    found += from_file(f"{own}/settings.json", _parse, home, own, project, may_allow)
    for root in dict.fromkeys([project, around.workspace]):
        # What comes with a repository only tightens. The local file is where "always" is saved.
        found += from_file(f"{root}/.claude/settings.json", _parse, home, root, project, False)
        if os.path.exists(local := f"{root}/.claude/settings.local.json"):
            is_theirs = may_allow and not around.is_tracked(local)
            found += from_file(local, _parse, home, root, project, is_theirs)
    given = {
        "allow": process.values("--allowedTools", "--allowed-tools"),
        "deny": process.values("--disallowedTools", "--disallowed-tools"),
    }
    listed = {key: _LISTED_RULE.findall(" ".join(words)) for key, words in given.items()}
    for value in [json.dumps({"permissions": listed}), *process.values("--settings")]:
        if value.lstrip().startswith("{"):
            found += _parse_given("its options", value, home, project, project, may_allow)
        else:
            path = os.path.join(project, value)
            found += from_file(path, _parse, home, project, project, may_allow)
    return found


def _parse(
    origin: str, text: str, home: str, base: str, project: str, may_allow: bool
) -> Permissions:
    settings = msgspec.convert(JsonDocument(text).data, _ClaudeSettings)
    listed, sandbox = settings.permissions, settings.sandbox
    lists = {Decision.DENY: listed.deny, Decision.ASK: listed.ask}
    lists[Decision.ALLOW] = listed.allow if may_allow else []
    rules = (
        rule_of(decision, rule.strip(), origin, home, base)
        for decision, texts in lists.items()
        for rule in texts
    )
    folders = writable(listed.additional_directories, home, project) if may_allow else ()
    fetched = [found[1] for rule in listed.allow if (found := _DOMAIN.fullmatch(rule))]
    hosts = [*sandbox.network.allowed_domains, *fetched] if may_allow else []
    return Permissions(
        tuple(filter(None, rules)),
        folders,
        confines=sandbox.enabled,
        bans=tuple(_bans(settings, origin, home, base)),
        hosts=tuple(map(host_pattern, hosts)),
        is_exclusive=settings.allow_managed_permission_rules_only,
    )


def _bans(settings: _ClaudeSettings, origin: str, home: str, base: str) -> Iterator[AgentBan]:
    """What its own sandbox, which the client is let out of, would hold for any code."""
    sandbox = settings.sandbox
    for access, paths in (
        ("read", sandbox.filesystem.deny_read),
        ("write", sandbox.filesystem.deny_write),
    ):
        for path in paths:
            whole = path if path.startswith("~") else os.path.join(glob.escape(base), path)
            yield path_ban(f"`{path}` in {origin}", os.path.normpath(whole), (access,), home)
    for host in sandbox.network.denied_domains:
        yield host_ban(f"`{host}` in {origin}", host)
    for text in settings.permissions.deny:
        found, name = _RULE.fullmatch(text.strip()), f"`{text}` in {origin}"
        if domain := _DOMAIN.fullmatch(text):
            yield host_ban(name, domain[1])
        elif found and found[1] in _ACCESSES and (path := _path(found[2] or "", base)):
            yield path_ban(name, path, (_ACCESSES[found[1]],), home)


def _path(specifier: str, base: str) -> str:
    """Empty for a rule on the whole tool, and for an exception."""
    if not (specifier := specifier.strip()) or specifier.startswith("!"):
        return ""
    if ".." in specifier.split("/"):  # which a pattern cannot hold
        specifier = "/" + os.path.normpath(os.path.join(base, specifier.lstrip("/")))
    return path_pattern(specifier, glob.escape(base))


_parse_given = lru_cache(32)(_parse)


def rule_of(
    decision: Decision,
    text: str,
    origin: str,
    home: str,
    base: str,
    shells: tuple[str, ...] = _SHELLS,
) -> AgentRule | None:
    """Copilot's managed settings have this form too, with further names for the tools."""
    if not (found := _RULE.fullmatch(text)):
        return None
    tool, specifier, name = found[1], (found[2] or "").strip(), f"`{text}` in {origin}"
    if tool in ("Bash", "Shell"):
        pattern = re.sub(r":\*$", " *", specifier or "*")
        return AgentRule(decision, name, shells, command_glob(pattern))
    if tool not in _ACCESSES or not (path := _path(specifier, base)):
        return None
    if decision is not Decision.ALLOW:
        accesses = [Access.READ] if tool == "Read" else CHANGES
        return AgentRule(decision, name, paths=path_patterns(path, accesses, home))
    if specifier.startswith(("/", "~/")):  # the others lie in the project
        return AgentRule(decision, name, paths=path_patterns(path, access_of(tool == "Edit"), home))
    return None
