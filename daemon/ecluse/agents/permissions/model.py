"""An agent's own rules, in one form for all agents, and what they make of a verdict."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise
from typing import Any

import re2  # type: ignore[import-untyped]
import tomlkit
from msgspec import Struct, structs

from ecluse.api.verdict import Decision, Folder, Mode
from ecluse.policy.rules.patterns import WORKSPACE, Fit, HostPattern, PathPattern
from ecluse.sessions.operations.proposals import Proposal
from ecluse.text.terminal import visible
from ecluse_classifiers.analysis import (
    CHANGES,
    SHELL,
    Access,
    Analysis,
    Finding,
    Flag,
    Invocation,
    PathEffect,
    Resource,
)
from ecluse_classifiers.places import is_within

Json = dict[str, Any]
#: A rule on a command's words says nothing of the files that it is pointed at.
_NOT_WAIVED_BY_COMMAND = frozenset({Flag.SECRET, Flag.PROTECTED_PATH, Flag.OUTSIDE_WORKSPACE})
_OPAQUE = frozenset({Flag.RUNS_CODE, Flag.UNKNOWN})
_ON_THE_NETWORK = frozenset({Resource.HOST, Resource.REGISTRY, Resource.GIT_REMOTE})


class AgentRule(Struct, frozen=True):
    """With neither `command`, `arguments` nor `paths`, it covers every call of its tools."""

    decision: Decision
    name: str  # as a person would find it in their settings
    tools: tuple[str, ...] = ("*",)  # globs
    command: Callable[[str], object] | None = None  # tests one simple command
    arguments: re.Pattern[str] | None = None  # is searched for in `_as_json`
    paths: tuple[PathPattern, ...] = ()
    outside_only: bool = False  # `paths` count only outside the workspace
    rank: float = 0  # the highest rule that matches decides, and among equals the strictest


class AgentBan(Struct, frozen=True):
    """What the agent's own sandbox would keep from any code, so that ours must too."""

    name: str
    path: str = ""
    access: tuple[str, ...] = ()
    host: str = ""


class Permissions(Struct, frozen=True):
    rules: tuple[AgentRule, ...] = ()
    folders: tuple[Folder, ...] = ()
    at_most: Mode | None = None
    #: Whether the agent confines its commands. Only then do `bans` and `hosts` count.
    confines: bool = False
    bans: tuple[AgentBan, ...] = ()
    hosts: tuple[HostPattern, ...] = ()  # all that an allowed command may reach unasked
    is_exclusive: bool = False  # an organisation lets no other settings allow anything
    sees_only_urls: bool = False  # it holds `hosts` only against the addresses in a command

    def __add__(self, other: "Permissions") -> "Permissions":
        modes = [mode for mode in (self.at_most, other.at_most) if mode]
        return Permissions(
            self.rules + other.rules,
            self.folders + other.folders,
            min(modes, default=None),
            self.confines or other.confines,
            self.bans + other.bans,
            self.hosts + other.hosts,
            self.is_exclusive or other.is_exclusive,
            self.sees_only_urls or other.sees_only_urls,
        )

    def bans_as_policy(self) -> str:
        return _as_policy(self.bans) if self.confines else ""

    def reaches(self, proposal: Proposal) -> bool:
        """Whether the agent would have let an allowed command reach what this one is to."""
        uses = [use for use in proposal.analysis.uses if use.resource in _ON_THE_NETWORK]
        if not (self.confines and uses):
            return True
        hosts = [use.name or "unknown" for use in uses if use.resource is not Resource.REGISTRY]
        if self.sees_only_urls:
            hosts = hosts if "://" in proposal.command else []
        elif grants := proposal.grants:
            hosts += [*grants.hosts, *(grants.installing.hosts if grants.installing else ())]
        return all(any(each.fit(host) is not Fit.NO for each in self.hosts) for host in hosts)


def path_ban(name: str, path: str, access: tuple[str, ...], home: str) -> AgentBan:
    """Raises ValueError for a path that a policy could not hold."""
    path_patterns(path, (), home)
    return AgentBan(name, path, access)


def host_pattern(text: str) -> HostPattern:
    """From a host or a URL, of which all but the host is left out. Raises ValueError."""
    return HostPattern(text.strip().rpartition("://")[2].partition("/")[0])


def host_ban(name: str, text: str) -> AgentBan:
    host = host_pattern(text)
    return AgentBan(name, host=host.name + (f":{host.port}" if host.port else ""))


@lru_cache(32)
def _as_policy(bans: tuple[AgentBan, ...]) -> str:
    tables = [
        {"id": f"agent-{number}", "reason": f"{visible(ban.name)} denies it."}
        | ({"host": ban.host} if ban.host else {"path": ban.path, "access": list(ban.access)})
        for number, ban in enumerate(bans, 1)
    ]
    return tomlkit.dumps({"ban": tables}) if tables else ""


def command_glob(glob: str) -> Callable[[str], object]:
    """`*` stands for any text. After a space at the end, it also stands for no further word."""
    stem = glob.removesuffix(" *")
    expression = ".*".join(map(re2.escape, stem.split("*"))) + (r"(\s.*)?" if stem != glob else "")
    test: Callable[[str], object] = re2.compile(f"(?s){expression}").fullmatch
    return lambda text: test(text.encode(errors="replace").decode())


def path_patterns(text: str, accesses: Iterable[Access], home: str) -> tuple[PathPattern, ...]:
    return tuple(PathPattern.parse(text, frozenset(accesses), home))


class AgentRules:
    """Applies the rules to one call of a tool."""

    def __init__(self, permissions: Permissions, tool: str, arguments: Json) -> None:
        self._permissions, rules = permissions, permissions.rules
        mine = [rule for rule in rules if any(fnmatchcase(tool, glob) for glob in rule.tools)]
        self._on_paths = [rule for rule in mine if rule.paths]
        self._on_calls = [rule for rule in mine if not rule.paths]
        self._arguments = arguments

    def adjust(self, proposal: Proposal) -> Proposal:
        verdict = proposal.verdict
        if verdict.decision is Decision.DENY or not (self._on_paths or self._on_calls):
            return proposal
        if strictest := self.restricting(proposal):
            if strictest.decision is verdict.decision and verdict.rule:
                return proposal
            verb = "denies it" if strictest.decision is Decision.DENY else "asks first"
            also = f" {verdict.reason}" if strictest.decision is verdict.decision else ""
            return _ruled(proposal, strictest.decision, f"{strictest.name} {verb}.{also}")
        is_open = verdict.decision is Decision.ASK and not verdict.rule
        if is_open and self._permissions.reaches(proposal) and (rule := self._allowing(proposal)):
            return _ruled(proposal, Decision.ALLOW, f"{rule.name} allows it.")
        return proposal

    def restricting(self, proposal: Proposal) -> AgentRule | None:
        """The strictest rule that denies it or asks about it."""
        found = (rule for rule in self._deciding(proposal) if rule.decision > Decision.ALLOW)
        return max(found, key=lambda rule: rule.decision, default=None)

    def restricts_tool(self) -> bool:
        rule = self._on_call([])
        return rule is not None and rule.decision > Decision.ALLOW

    def _deciding(self, proposal: Proposal) -> Iterator[AgentRule]:
        """The rule that wins for the whole call, for each command in it, and for each path."""
        text, analysis = proposal.command, proposal.analysis
        found = [self._on_call([text.strip()] if text else [], is_whole=bool(analysis.invocations))]
        for call in analysis.invocations if text and self._on_calls else ():
            if not call.script:
                found.append(self._on_call(_spellings(call, text)))
        is_restricted = any(rule.decision > Decision.ALLOW for rule in self._on_paths)
        for effect in analysis.paths if is_restricted else ():
            if effect.invocation == SHELL or not analysis.invocations[effect.invocation].script:
                found.append(self._on_path(effect, proposal.situation.workspace))
        return filter(None, found)

    def _on_call(self, spellings: list[str], is_whole: bool = False) -> AgentRule | None:
        def matches(rule: AgentRule) -> bool:
            if rule.command:
                return any(map(rule.command, spellings))
            if rule.arguments:
                given = [self._arguments | {"command": each} for each in spellings]
                return any(rule.arguments.search(_as_json(a)) for a in given or [self._arguments])
            return not (is_whole and spellings)  # its commands are looked at one by one

        return _winner(filter(matches, self._on_calls))

    def _on_path(self, effect: PathEffect, workspace: str) -> AgentRule | None:
        is_inside = is_within(effect.path, workspace)

        def covers(rule: AgentRule) -> bool:
            # A link must neither get around a ban, nor lead an allow elsewhere.
            paths = (
                [effect.path] if rule.decision is Decision.ALLOW else [effect.path, effect.named]
            )
            paths += [WORKSPACE + effect.path.removeprefix(workspace)] if is_inside else []
            return not (rule.outside_only and is_inside) and any(
                effect.access in pattern.accesses and any(map(pattern.covers, paths))
                for pattern in rule.paths
            )

        return _winner(filter(covers, self._on_paths))

    def _allowing(self, proposal: Proposal) -> AgentRule | None:
        """A rule that allows it, if every finding has one."""
        analysis = proposal.analysis
        only_reads = analysis.flags == {Flag.OUTSIDE_WORKSPACE} and not proposal.changed_paths
        is_manual = proposal.situation.mode is Mode.MANUAL and proposal.command
        if is_manual or (proposal.situation.mode < Mode.AUTO and not only_reads):
            return None
        by_call = self._allowed_calls(proposal.command, analysis) if proposal.command else {}
        findings, situation = list(analysis.findings), proposal.situation
        is_held = situation.sandboxed and situation.mode.relies_on_sandbox
        if is_held and analysis.flags - _OPAQUE == {Flag.OUTSIDE_WORKSPACE}:
            findings = [
                each for each in findings if each.flag not in _OPAQUE
            ]  # as in a further folder
        rules = [self._waiving(finding, proposal, by_call) for finding in findings]
        return rules[0] if rules and all(rules) else None

    def _waiving(
        self, finding: Finding, proposal: Proposal, by_call: dict[int, AgentRule]
    ) -> AgentRule | None:
        if finding.flag not in _NOT_WAIVED_BY_COMMAND:
            return by_call.get(finding.invocation)
        if finding.flag is not Flag.OUTSIDE_WORKSPACE or not finding.targets:
            return None
        effects, rules = proposal.analysis.paths, []
        for target in finding.targets:
            meant = [each for each in effects if target in (each.path, each.named)]
            rules += [self._on_path(each, proposal.situation.workspace) for each in meant] or [None]
        return rules[0] if all(r and r.decision is Decision.ALLOW for r in rules) else None

    def _allowed_calls(self, text: str, analysis: Analysis) -> dict[int, AgentRule]:
        """By index, the invocations that a rule names, and what those start."""
        allowed: dict[int, AgentRule] = {}
        spans = [(0, 0)]
        for index, call in enumerate(analysis.invocations):
            if call.script and call.parent in allowed:
                allowed[index] = allowed[call.parent]
            elif not call.script and None not in call.argv:
                words = " ".join(filter(None, call.argv))
                rule = self._on_call([words])
                is_plain = text.startswith(call.argv[0] or "", call.span[0])
                if is_plain and rule and rule.decision is Decision.ALLOW and _is_narrow(rule):
                    allowed[index] = rule
                    spans.append(call.span)
        spans = [*sorted(spans), (len(text), len(text))]
        between = (text[end:start] for (_, end), (start, _) in pairwise(spans))
        # A variable that is set beside a command can make it do anything.
        return {} if any("=" in each for each in between) else allowed


def access_of(is_writable: bool) -> frozenset[Access]:
    return frozenset({Access.READ, Access.LIST, *(CHANGES if is_writable else ())})


def _is_narrow(rule: AgentRule) -> bool:
    """Whoever lets an agent run everything, and installs Ecluse, wants Ecluse to decide."""
    if rule.command:
        return not rule.command("\0")
    return rule.arguments is not None and not rule.arguments.search(_as_json({"command": "\0"}))


def _spellings(call: Invocation, text: str) -> list[str]:
    words = [word or "…" for word in call.argv] or ["…"]
    by_name = [os.path.basename(words[0]), *words[1:]]
    written = text[call.span[0] : call.span[1]].strip()
    found = [" ".join(words), " ".join(by_name), *([written] if call.parent == SHELL else [])]
    return list(dict.fromkeys(found))


def _as_json(arguments: Json) -> str:
    """As Gemini CLI shows arguments to its patterns: sorted, with a NUL around each."""
    spell = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode
    pairs = (f"\0{spell(key)}:{spell(arguments[key])}\0" for key in sorted(arguments))
    return "{" + ",".join(pairs) + "}"


def _winner(rules: Iterable[AgentRule]) -> AgentRule | None:
    return max(rules, key=lambda rule: (rule.rank, rule.decision), default=None)


def _ruled(proposal: Proposal, decision: Decision, reason: str) -> Proposal:
    verdict = structs.replace(
        proposal.verdict, decision=decision, reason=reason, rule="", tier=None
    )
    return structs.replace(proposal, verdict=verdict)
