"""Tells a loop that piles up processes from one that waits for them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum

from msgspec import structs

from ecluse_classifiers.analysis import Flag, Resource
from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.state import Jobs
from ecluse_classifiers.values import Value

_is_instant = re.compile(r"0*(?:\.(?:0\d*)?)?[smhd]?").fullmatch


class Rounds(Enum):
    """How often a loop goes round."""

    FEW = 0
    UNKNOWN = 1
    ENDLESS = 2


def count(ev: Evaluation, event: str) -> None:
    """Add one to a field of `Jobs`."""
    ev.jobs = structs.replace(ev.jobs, **{event: getattr(ev.jobs, event) + 1})


def pause(ev: Evaluation, duration: Value) -> None:
    """Less than a tenth of a second holds nothing back."""
    if not isinstance(duration, str) or not _is_instant(duration):
        count(ev, "pauses")


@contextmanager
def in_background(ev: Evaluation, event: str) -> Iterator[None]:
    """While judging a command that the shell does not wait for."""
    before, findings, forked_at = ev.jobs, len(ev.findings), ev.forked_at
    ev.forked_at = len(ev.calls)
    yield
    aside = before.findings + len(ev.findings) - findings
    ev.jobs = structs.replace(ev.jobs, pauses=before.pauses, findings=aside)
    ev.forked_at = forked_at
    count(ev, event)


def end_shell(ev: Evaluation, before: Jobs) -> None:
    """A subshell or a new shell ends, and its jobs run on."""
    abandoned = ev.jobs.abandoned + _are_unawaited(ev.jobs, before)
    ev.jobs = structs.replace(
        before, abandoned=abandoned, pauses=ev.jobs.pauses, findings=ev.jobs.findings
    )


def _are_unawaited(jobs: Jobs, before: Jobs) -> bool:
    return jobs.started > before.started and jobs.awaited == before.awaited


def pile_up(ev: Evaluation, before: Jobs) -> bool:
    """Whether processes have been left running since then."""
    return ev.jobs.abandoned > before.abandoned or _are_unawaited(ev.jobs, before)


def judge_repetition(ev: Evaluation, before: Jobs, findings: int, rounds: Rounds) -> None:
    """For something that piles up processes, and began with `before` and that many findings."""
    if rounds is Rounds.FEW:
        return
    # A program with a finding may take any time, as one that waits for a file to change does.
    in_foreground = len(ev.findings) - findings - (ev.jobs.findings - before.findings)
    held_back = in_foreground or ev.jobs.pauses > before.pauses or ev.jobs.exits > before.exits
    if rounds is Rounds.UNKNOWN or held_back:
        ev.unknown("Starts a number of background jobs that is not known beforehand.")
    else:
        ev.use(Resource.FORK_BOMB, "loop")
        ev.flag(Flag.SYSTEM_CHANGE, "Starts background jobs without end.")
