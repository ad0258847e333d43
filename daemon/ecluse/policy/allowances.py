"""Gathers what the decision needs to know beyond a request's analysis and its rules."""

from ecluse.api.verdict import Mode, Situation
from ecluse.policy.fetches import remote_reads
from ecluse.policy.model import Policy
from ecluse.policy.table import NO_ALLOWANCES, Allowances
from ecluse_classifiers.analysis import Analysis


def allowances(analysis: Analysis, situation: Situation, policy: Policy) -> Allowances:
    """For a request that the full sandbox will hold."""
    if situation.mode is not Mode.AUTONOMOUS or not analysis.uses:
        return NO_ALLOWANCES
    return Allowances(remote_reads(analysis, policy.context(situation)))
