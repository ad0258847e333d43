"""Judges a command as Ecluse would run it, for `ecluse check` and for every session alike."""

from collections.abc import Callable, Sequence

from ecluse.api.jobs import Level
from ecluse.api.verdict import Situation
from ecluse.policy.judge import Judgement, judge
from ecluse.policy.model import Policy
from ecluse_classifiers.analysis import Analysis


def needed_at(level: Level) -> tuple[str, ...]:
    """The extra grants without which no command can run on this machine."""
    return ("unconfined",) if level is Level.NONE else ()


def judge_command(
    command: str,
    situation: Situation,
    policy: Policy,
    extra: Sequence[str] = (),
    settle: Callable[[Analysis], Analysis] | None = None,
) -> Judgement:
    """`extra` names the grants that it asks for."""
    if not extra:
        return judge(command, situation, policy, settle=settle)
    from ecluse.grants.extra import analyse_extra  # a cold check seldom needs its tables

    return judge(
        command, situation, policy, analyse_extra(extra, policy.context(situation)), settle
    )
