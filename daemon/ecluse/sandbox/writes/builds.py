"""Tells a build, which ends by itself, from code that may run on while the person works."""

from pathlib import Path

import msgspec
from msgspec import Struct

from ecluse_classifiers.analysis import SHELL, Analysis, Flag, Invocation

_CODE = frozenset({Flag.RUNS_CODE, Flag.UNKNOWN, Flag.UNPARSED})


class _Builds(Struct, frozen=True, forbid_unknown_fields=True):
    """builds.toml describes each key."""

    ending: frozenset[str]
    runners: frozenset[str]
    targets: frozenset[str]
    watching: frozenset[str]
    waiting: frozenset[str]


_BUILDS = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=_Builds)


def may_run_on(analysis: Analysis) -> bool:
    calls = analysis.invocations
    if any(call.program in _BUILDS.waiting for call in calls):
        return True
    running = {each.invocation for each in analysis.findings if each.flag in _CODE}
    if not running:
        return False
    words = (word.partition("=")[0] for call in calls for word in call.argv if word)
    if not _BUILDS.watching.isdisjoint(words):
        return True
    children: dict[int, list[int]] = {}
    for index, call in enumerate(calls):
        children.setdefault(call.parent, []).append(index)

    def ends(index: int) -> bool:
        """A wrapper, such as `uv run`, ends if what it starts does."""
        if index != SHELL and _is_build(calls[index]):
            return True
        below = children.get(index, [])
        is_wrapper = index != SHELL and any(_wraps(calls[index], calls[each]) for each in below)
        return (index not in running or is_wrapper) and all(map(ends, below))

    return not ends(SHELL)


def _wraps(outer: Invocation, inner: Invocation) -> bool:
    return not inner.script and (outer.program == inner.program or inner.program in outer.argv)


def _is_build(call: Invocation) -> bool:
    for count in range(2):
        start = " ".join(map(str, (call.program, *call.words[:count])))
        if start in _BUILDS.ending:
            return True
        if start in _BUILDS.runners:
            return all(
                each in _BUILDS.targets or str(each).isdigit() for each in call.words[count:]
            )
    return False
