"""Compares what bash did with what the analysis said that it may do."""

import re

from msgspec import Struct

from ecluse_classifiers import analyse
from ecluse_classifiers.analysis import Access, Extent, Flag
from ecluse_classifiers.context import Context
from ecluse_classifiers.places import Places, is_within
from ecluse_classifiers.programs import BUILT_IN

_STAND_INS = """
version = 1

["p|q|r|no"]
open = true
operands = "text*"

[put]
open = true
operands = "write*"
"""
_PROGRAMS = BUILT_IN.extended([("stand-ins.toml", _STAND_INS)])


class Outcome(Struct):
    """`undecided` is the flag that excuses the analysis, if it has one."""

    undecided: Flag | None = None
    observed: int = 0
    misses: list[str] = []


class Comparison:
    def __init__(self, sandbox):
        self._sandbox = sandbox
        places = Places(sandbox.home)
        workspace = sandbox.workspace
        self._context = Context(
            workspace,
            workspace,
            places,
            sandboxed=False,
            programs=_PROGRAMS,
            zsh=sandbox.shell == "zsh",
        )

    def judge(self, script):
        analysis = analyse(script, self._context)
        for flag in (Flag.UNPARSED, Flag.UNKNOWN):
            if flag in analysis.flags:
                return Outcome(flag)
        seen = self._sandbox.run(script)
        return Outcome(None, len(seen.ran) + len(seen.wrote), misses(analysis, seen))


def misses(analysis, seen):
    expected = [_argv_pattern(invocation) for invocation in analysis.invocations]
    ran = [argv for argv in set(seen.ran) if not any(p.fullmatch(_joined(argv)) for p in expected)]
    writes = [effect for effect in analysis.paths if effect.access is Access.WRITE]
    wrote = [path for path in seen.wrote if not any(_covers(effect, path) for effect in writes)]
    return [f"ran {list(argv)}" for argv in sorted(ran)] + [f"wrote {path}" for path in wrote]


def _joined(argv):
    return "".join(f"{word}\0" for word in argv)


def _argv_pattern(invocation):
    """A computed argument stands for any number of words. The program has to be named."""
    words = [invocation.program or "", *invocation.argv[1:]]
    pieces = ["(?:.*\0)?" if word is None else re.escape(f"{word}\0") for word in words]
    return re.compile("".join(pieces), re.DOTALL)


def _covers(effect, path):
    return path == effect.path or (effect.extent is not Extent.ONE and is_within(path, effect.path))
