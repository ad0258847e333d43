"""The ban that follows from the setting `registries`."""

from collections.abc import Iterator

from ecluse.api.verdict import Decision
from ecluse.policy.model import Policy
from ecluse.policy.rules.index import Rule
from ecluse.policy.rules.match import Fact, RuleMatch
from ecluse.policy.rules.narrowing import Inspection
from ecluse_classifiers.analysis import Analysis, Flag, Resource
from ecluse_classifiers.context import Context

_ID = "registries"


def registry_matches(analysis: Analysis, context: Context, policy: Policy) -> Iterator[RuleMatch]:
    for host, fact in _hosts(analysis, context, policy.root):
        if host is None:
            rule = Rule(_ID, Decision.DENY, policy.registries[0][0], "Its registry is computed.")
            yield RuleMatch(rule, fact, certain=False)
        elif tier := policy.tier_refusing_registry(host):
            reason = f"{host} is not an allowed registry."
            yield RuleMatch(Rule(_ID, Decision.DENY, tier, reason), fact)


def _hosts(analysis: Analysis, context: Context, root: str) -> Iterator[tuple[str | None, Fact]]:
    """Those that installs are told to use: in their words, variables and files of requirements."""
    installing = {f.invocation for f in analysis.findings if f.flag is Flag.PACKAGE_INSTALL}
    if not installing:
        return
    for use in analysis.uses:
        if use.resource is Resource.HOST and use.invocation in installing and use.name:
            yield use.name, use
    installs = Inspection(analysis, context, root).installs
    for call in (analysis.invocations[index] for index in sorted(installing) if index >= 0):
        if install := installs.get(id(call)):
            yield from ((host, call) for host in dict.fromkeys(install.hosts()))
