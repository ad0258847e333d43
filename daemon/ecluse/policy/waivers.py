"""Which findings the allow rules take away."""

from collections.abc import Iterable

from ecluse.policy.rules.index import Rule
from ecluse.policy.rules.match import Fact, RuleMatch
from ecluse.policy.rules.patterns import is_installed
from ecluse_classifiers.analysis import (
    SHELL,
    Analysis,
    Finding,
    Flag,
    Invocation,
    PathEffect,
    Resource,
    Use,
)


class Waivers:
    """A rule covers what it matched and what that starts, and never the rest of a command."""

    def __init__(self, analysis: Analysis, allows: Iterable[RuleMatch]) -> None:
        self._analysis = analysis
        self._rules: dict[int, list[Rule]] = {}
        for match in allows:
            self._rules.setdefault(id(match.fact), []).append(match.rule)
        calls = analysis.invocations
        self._launched = {
            call.parent: index
            for index, call in enumerate(calls)
            if call.parent != SHELL and _merely_launches(calls[call.parent], call)
        }
        self._targets: dict[tuple[int, str | None], list[PathEffect | Use]] = {}
        for effect in analysis.paths:
            for name in {effect.path, effect.named}:
                self._targets.setdefault((effect.invocation, name), []).append(effect)
        for use in analysis.uses:
            if use.resource is Resource.HOST:
                self._targets.setdefault((use.invocation, use.name), []).append(use)

    def lineage(self, invocation: int) -> list[int]:
        """An invocation, and those that start it."""
        line = []
        while invocation != SHELL:
            line.append(invocation)
            invocation = self._analysis.invocations[invocation].parent
        return line

    def rules_over(self, invocation: int) -> list[Rule]:
        calls = self._analysis.invocations
        return [rule for index in self.lineage(invocation) for rule in self._on(calls[index])]

    def rule_waiving(self, finding: Finding) -> Rule | None:
        rules = self._on(finding) + self.rules_over(finding.invocation) + self._on_targets(finding)
        invocation = finding.invocation
        while finding.flag is Flag.RUNS_CODE and invocation in self._launched:
            invocation = self._launched[invocation]
            rules += self._on(self._analysis.invocations[invocation])
        waiving = (rule for rule in rules if finding.flag in rule.waives)
        return min(waiving, key=lambda rule: rule.id, default=None)

    def _on_targets(self, finding: Finding) -> list[Rule]:
        """Rules on paths and hosts, if between them they allow all that is done to each target."""
        if (finding.invocation, None) in self._targets:  # a computed host
            return []
        rules = []
        for target in finding.targets:
            facts = self._targets.get((finding.invocation, target), [])
            found = [[rule for rule in self._on(f) if finding.flag in rule.waives] for f in facts]
            if not found or not all(found):
                return []
            rules += found[0]
        return rules

    def _on(self, fact: Fact) -> list[Rule]:
        return self._rules.get(id(fact), [])


def _merely_launches(parent: Invocation, child: Invocation) -> bool:
    """Whether the parent adds nothing of its own, as in `uv run pytest` or `python -m pytest`."""
    own = len(parent.argv) - len(child.argv)
    is_same_program = own == 0 and parent.program == child.argv[0]
    return (
        child.script == parent.script
        and is_installed(parent.argv[0] or "./")
        and (is_same_program or own == 1 + parent.subcommands or parent.argv[1:own] == ("-m",))
        and parent.argv[own + 1 :] == child.argv[1:]
    )
