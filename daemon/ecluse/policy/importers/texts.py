"""Turns a pattern on a command's text into rules on its meaning that match at least as much."""

import itertools
import math
import re
import shlex

from msgspec import structs

from ecluse.policy.loading.schema import RuleEntry
from ecluse.policy.rules.patterns import PatternError, glob_fits, split_command
from ecluse.policy.targets.context import entry_of
from ecluse.policy.targets.resolving import named_targets
from ecluse_classifiers.programs import BUILT_IN

_MOST_COMMANDS = 50
_REDIRECT = re.compile(r"[^<>|&;]*>>? *(?!/dev/)([/~][^\s<>|&;]*)")
_PIPE = re.compile(r"(?<!\|)\|&?(?!\|)")


def restrictions(pattern: str) -> list[RuleEntry]:
    """`*` is any text, and a final ` *` may be nothing. Raises PatternError."""
    if opened := re.fullmatch(r"""[^'"]*(['"])[^'"]*\*""", pattern):  # `python -c 'import os*`
        pattern += opened[1]
    try:
        split_command(pattern)
    except PatternError:
        if redirect := _REDIRECT.fullmatch(pattern):
            return [RuleEntry(path=redirect[1], access="write")]
        if len(stages := _PIPE.split(pattern)) < 2:
            raise
        return _piped(stages[-2], stages[-1])
    return _simple(pattern.strip())


def _piped(feeder: str, fed: str) -> list[RuleEntry]:
    """Whatever else the feeder's words say is dropped, which only widens the rule."""
    program = split_command(feeder.strip().lstrip(":") or "*")[0]
    entries = _simple(re.sub(r":+\s*\*$", " *", fed.strip()) or "*")
    return [structs.replace(entry, input_from=program) for entry in entries]


def _simple(pattern: str) -> list[RuleEntry]:
    prefix = pattern.removesuffix(" *").strip()
    words = split_command(prefix)
    as_text = RuleEntry(command=pattern, exact=True)
    if "--" in words:  # which is no part of a command's meaning
        return [as_text]
    if "*" not in pattern and _is_bare(words):
        return [as_text]
    if "*" not in prefix or prefix == "*":
        return [RuleEntry(command=prefix)]
    if commands := _with_real_options(words):
        return [RuleEntry(command=commands[0] if len(commands) == 1 else tuple(commands))]
    if "*" not in words[0] and named_targets(BUILT_IN.read(words), BUILT_IN):
        return [as_text, RuleEntry(command=prefix)]  # so that it follows the target
    return [as_text]


def _is_bare(words: list[str]) -> bool:
    """A denial of `env` or `git stash` alone is none of `env A=1 make` or `git stash list`."""
    named = BUILT_IN.read(words)
    return not named.options and len(named.words) <= named.subcommands


def _with_real_options(words: list[str]) -> list[str]:
    """`git commit -*-amend*` as `git commit --amend`, which no commit message can trip.

    Empty unless each wildcard is a whole word, or is in an option of a known program.
    """
    plain = [word for word in words if "*" not in word]
    entry = entry_of(BUILT_IN.read(plain), BUILT_IN) if "*" not in words[0] else None
    wild = [word for word in words if "*" in word and word != "*"]
    if entry is None or entry.keys.open or not wild or any(word[0] != "-" for word in wild):
        return []
    choices = []
    for word in (each for each in words if each != "*"):
        known = entry.options.items() if "*" in word else ()
        fitting = {option.name for spelling, option in known if glob_fits(word, spelling)}
        # `-rf*` names a cluster of short options.
        cluster = word.rstrip("*")
        if re.fullmatch(r"-\w{2,}", cluster) and all(f"-{c}" in entry.options for c in cluster[1:]):
            fitting.add(cluster)
        choices.append(sorted(fitting) if "*" in word else [word])
    if math.prod(map(len, choices)) > _MOST_COMMANDS:
        return []
    return [shlex.join(each) for each in itertools.product(*choices)]
