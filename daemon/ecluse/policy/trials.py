"""What the rules with `enforce = false` would have done."""

from collections.abc import Iterable

from ecluse.api.verdict import Decision, Mode, Verdict
from ecluse.policy.decide import decide
from ecluse.policy.model import Policy
from ecluse.policy.rules.index import Rule
from ecluse.policy.rules.match import RuleMatch
from ecluse.policy.table import RequestKind
from ecluse_classifiers.analysis import Analysis
from ecluse_classifiers.context import Context


def trial_matches(analysis: Analysis, context: Context, policy: Policy) -> list[RuleMatch]:
    matcher = policy.trial_matcher
    found = matcher.matches(analysis, context) if matcher else ()
    return [match.placed_in(analysis) for match in found]


def trial_verdicts(
    analysis: Analysis, matches: Iterable[RuleMatch], mode: Mode, confined: bool
) -> tuple[Verdict, ...]:
    """The verdict that each rule would have given, were it enforced and the only one."""
    by_rule: dict[tuple[str, str], list[RuleMatch]] = {}
    for match in matches:
        by_rule.setdefault(_identity(match.rule), []).append(match)
    verdicts = (
        decide(analysis, found, mode, RequestKind.COMMAND, confined) for found in by_rule.values()
    )
    return tuple(each for each in verdicts if each.rule and each.decision is not Decision.ALLOW)


def _identity(rule: Rule) -> tuple[str, str]:
    return rule.file, rule.id
