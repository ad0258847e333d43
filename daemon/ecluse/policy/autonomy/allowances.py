"""Gathers what the decision needs to know beyond a request's analysis and its rules."""

from ecluse.api.verdict import Mode, Situation
from ecluse.policy.autonomy.fetches import remote_reads
from ecluse.policy.autonomy.lockfiles import locked_installs
from ecluse.policy.model import Policy
from ecluse.policy.table import NO_ALLOWANCES, Allowances
from ecluse_classifiers.analysis import Analysis, Flag
from ecluse_classifiers.places import is_within

_GIT = frozenset({Flag.GIT_WRITE, Flag.GIT_COMMIT, Flag.GIT_DISCARD})
_RELEVANT = _GIT | {Flag.NETWORK, Flag.PACKAGE_INSTALL}


def allowances(analysis: Analysis, situation: Situation, policy: Policy) -> Allowances:
    """For a request that the full sandbox will hold."""
    if situation.mode is not Mode.AUTONOMOUS or (flags := analysis.flags).isdisjoint(_RELEVANT):
        return NO_ALLOWANCES
    context = policy.context(situation)
    repository = context.facts.repository(situation.cwd) if flags & _GIT else None
    installs = Flag.PACKAGE_INSTALL in flags
    return Allowances(
        remote_reads(analysis, context) if Flag.NETWORK in flags else frozenset(),
        locked_installs(analysis, context, situation.opened) if installs else frozenset(),
        git_reaches_out=bool(repository and not is_within(repository.worktree, context.workspace)),
    )
