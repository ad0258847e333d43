"""Calls that only print a program's help or version."""

import os.path
import re
import tomllib
from collections.abc import Sequence
from functools import cache

from ecluse_classifiers import programs
from ecluse_classifiers.analysis import Flag
from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.roles.sentences import sentence
from ecluse_classifiers.programs.call import ProgramCall
from ecluse_classifiers.values import Value

_is_name = re.compile(r"[a-z][\w:-]*").fullmatch
#: After one of these subcommands, the words may belong to another program.
_PASSING_ON = frozenset({"run", "exec", "x", "dlx", "ssh", "rsh", "sh", "shell", "console"})
VERSION_WORDS = frozenset({"--version", "-version", "-v", "-V", "version"})


@cache
def printing_version() -> dict[str, list[str]]:
    """For each of `VERSION_WORDS`, the programs for which versions.toml makes it a probe."""
    with open(os.path.join(os.path.dirname(programs.__file__), "versions.toml"), "rb") as file:
        return {word: names.split() for word, names in tomllib.load(file).items()}


def only_informs(ev: Evaluation, call: ProgramCall, argv: Sequence[Value]) -> bool:
    program, last = call.program, argv[-1]
    if program.help and len(argv) > 1 and _asks_for_help(call, argv[1:]):
        return True
    if len(argv) == 2 and last in VERSION_WORDS and last not in program.probes:
        return call.name in printing_version()[str(last)]
    if last not in program.probes or len(argv) != len(call.subcommands) + 2:
        return False
    asks_help = last in ("--help", "-h")
    if asks_help and Flag.RUNS_CODE in program.behaviour.flags:
        ev.flag(Flag.RUNS_CODE, sentence(Flag.RUNS_CODE, call.title))
    return asks_help or not call.subcommands


def _asks_for_help(call: ProgramCall, words: Sequence[Value]) -> bool:
    program = call.program
    if isinstance(words[0], str) and words[0] + "*" in program.help:
        names = words[1:]
    elif words[-1] in program.help:
        names = words[:-1]
        operands, own = names[len(call.subcommands) :], program.behaviour
        passes_on = program.keys.ordered or own.operands.rest_at >= 0 or Flag.RUNS_CODE in own.flags
        if operands and (passes_on or not _PASSING_ON.isdisjoint(names[:-1])):
            return False
    else:
        return False
    return all(isinstance(name, str) and _is_name(name) for name in names)
