"""What a proposed policy would change about past requests."""

import os
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, structs

from ecluse.api.verdict import Decision, Mode, Situation, Verdict
from ecluse.policy.harness.history import COMMAND, PastRequest
from ecluse.policy.judge import Judgement, judge, judge_files, judge_tool
from ecluse.policy.loading.store import PolicyStore
from ecluse.policy.model import Policy
from ecluse_classifiers.analysis import Access, Extent, Flag

# What each file request does to the first of its targets. A move also writes the last.
_ACCESSES = {
    "read": [Access.READ],
    "search": [Access.READ],
    "list": [Access.LIST],
    "write": [Access.WRITE],
    "patch": [Access.READ, Access.WRITE],
    "move": [Access.READ, Access.DELETE],
    "delete": [Access.DELETE],
}


class VerdictChange(Struct, frozen=True):
    """A change of decision, and the rule that makes it."""

    cause: str
    before: Decision
    after: Decision


def situation_of(past: PastRequest, fallback: Situation, mode: Mode | None = None) -> Situation:
    """The past workspace need not exist any more. `mode` overrides the one that was recorded."""
    workspace, cwd = fallback.workspace, fallback.cwd
    if past.workspace:
        workspace = cwd = os.path.realpath(past.workspace)
    if past.cwd:
        cwd = os.path.realpath(os.path.join(workspace, past.cwd))
    mode = mode or past.mode or fallback.mode
    return structs.replace(fallback, workspace=workspace, cwd=cwd, mode=mode)


def replay(
    history: Iterable[PastRequest],
    current: PolicyStore,
    proposed: PolicyStore,
    fallback: Situation,
    mode: Mode | None = None,
    trust_records: bool = False,
) -> dict[VerdictChange, Counter[str]]:
    """The requests under each change, commonest first. `trust_records` takes a recorded verdict
    for the one before, where there is one, in place of the current policy's."""
    changes: dict[VerdictChange, Counter[str]] = {}
    for past in history:
        situation = situation_of(past, fallback, mode)
        before, after = (
            _judge(past, situation, store.policy(situation.workspace)).verdict
            for store in (current, proposed)
        )
        if trust_records and past.verdict and mode is None:
            before = Verdict(past.verdict, "")
        if before.decision is not after.decision:
            change = VerdictChange(_cause(before, after), before.decision, after.decision)
            changes.setdefault(change, Counter())[past.command] += 1
    return dict(sorted(changes.items(), key=lambda item: -item[1].total()))


def _judge(past: PastRequest, situation: Situation, policy: Policy) -> Judgement:
    if past.tool == COMMAND:
        return judge(past.command, situation, policy)
    if past.tool not in _ACCESSES or not past.targets:
        return judge_tool(past.tool, situation, policy)
    moves_folder = past.tool == "move" and any(map(os.path.isdir, past.targets))
    extent = Extent.ALL if moves_folder or Flag.RECURSIVE_DELETE in past.flags else Extent.ONE
    accesses = [(access, past.targets[0], extent) for access in _ACCESSES[past.tool]]
    if past.tool == "move":
        accesses.append((Access.WRITE, past.targets[-1], extent))
    return judge_files(accesses, situation, policy)


def _cause(before: Verdict, after: Verdict) -> str:
    if after.rule:
        return f"{after.tier} rule {after.rule}"
    return f"without the {before.tier} rule {before.rule}" if before.rule else "the mode"
