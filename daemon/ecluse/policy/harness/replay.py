"""What a proposed policy would change about past commands."""

import os
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from ecluse.policy.harness.history import Past
from ecluse.policy.judge import judge
from ecluse.policy.store import PolicyStore
from ecluse.policy.verdict import Decision, Mode, Situation, Verdict


class Change(Struct, frozen=True):
    """A change of decision, and the rule that makes it."""

    cause: str
    before: Decision
    after: Decision


def situation_of(past: Past, fallback: Situation, mode: Mode | None = None) -> Situation:
    """The past workspace need not exist any more. `mode` overrides the one that was recorded."""
    workspace, cwd = fallback.workspace, fallback.cwd
    if past.workspace:
        workspace = cwd = os.path.realpath(past.workspace)
    if past.cwd:
        cwd = os.path.realpath(os.path.join(workspace, past.cwd))
    return Situation(workspace, cwd, mode or past.mode or fallback.mode, True, fallback.profile)


def replay(
    history: Iterable[Past],
    current: PolicyStore,
    proposed: PolicyStore,
    fallback: Situation,
    mode: Mode | None = None,
    trust_records: bool = False,
) -> dict[Change, Counter[str]]:
    """The commands under each change, commonest first. `trust_records` takes a recorded verdict
    for the one before, where there is one, in place of the current policy's."""
    changes: dict[Change, Counter[str]] = {}
    for past in history:
        situation = situation_of(past, fallback, mode)
        before, after = (
            judge(past.command, situation, store.policy(situation.workspace)).verdict
            for store in (current, proposed)
        )
        if trust_records and past.verdict and mode is None:
            before = Verdict(past.verdict, "")
        if before.decision is not after.decision:
            change = Change(_cause(before, after), before.decision, after.decision)
            changes.setdefault(change, Counter())[past.command] += 1
    return dict(sorted(changes.items(), key=lambda item: -item[1].total()))


def _cause(before: Verdict, after: Verdict) -> str:
    if after.rule:
        return f"{after.tier} rule {after.rule}"
    return f"without the {before.tier} rule {before.rule}" if before.rule else "the mode"
