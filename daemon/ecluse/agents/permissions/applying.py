"""What an agent's own rules make of a verdict."""

import json
import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from math import inf

from msgspec import structs

from ecluse.agents.permissions.model import AgentRule, Json, Permissions
from ecluse.api.verdict import Decision, Mode
from ecluse.policy.rules.patterns import WORKSPACE
from ecluse.sessions.operations.proposals import Proposal
from ecluse_classifiers.analysis import (
    SHELL,
    Analysis,
    Finding,
    Flag,
    Invocation,
    PathEffect,
)
from ecluse_classifiers.places import is_within

#: A rule on a command's words says nothing of the files that it is pointed at.
_NOT_WAIVED_BY_COMMAND = frozenset({Flag.SECRET, Flag.PROTECTED_PATH, Flag.OUTSIDE_WORKSPACE})
_OPAQUE = frozenset({Flag.RUNS_CODE, Flag.UNKNOWN})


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
        # The many allows on installed software rank below every rule that restricts.
        lowest = min((r.rank for r in self._on_paths if r.decision > Decision.ALLOW), default=inf)
        rules = [rule for rule in self._on_paths if rule.rank >= lowest]
        for effect in analysis.paths if rules else ():
            if effect.invocation == SHELL or not analysis.invocations[effect.invocation].script:
                found.append(_on_path(rules, effect, proposal.situation.workspace))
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
        effects, workspace, rules = proposal.analysis.paths, proposal.situation.workspace, []
        for target in finding.targets:
            meant = [each for each in effects if target in (each.path, each.named)]
            rules += [_on_path(self._on_paths, each, workspace) for each in meant] or [None]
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


def _on_path(rules: list[AgentRule], effect: PathEffect, workspace: str) -> AgentRule | None:
    is_inside = is_within(effect.path, workspace)

    def covers(rule: AgentRule) -> bool:
        # A link must neither get around a ban, nor lead an allow elsewhere.
        paths = [effect.path] if rule.decision is Decision.ALLOW else [effect.path, effect.named]
        paths += [WORKSPACE + effect.path.removeprefix(workspace)] if is_inside else []
        return not (rule.outside_only and is_inside) and any(
            effect.access in pattern.accesses and any(map(pattern.covers, paths))
            for pattern in rule.paths
        )

    return _winner(filter(covers, rules))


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
