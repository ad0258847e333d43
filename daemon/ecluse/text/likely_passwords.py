"""Passwords that no entry points out, found by their shape and their place in a command.

No catalogue knows every program that takes one, but programs share their habits.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ecluse_classifiers.analysis import Access, Analysis, Flag, Invocation

_MAX_WORDS = 64
#: The programs that may take a login have one of these, and builds and git's local work have none.
_MAY_LOG_IN = frozenset(
    {Flag.SECRET, Flag.NETWORK, Flag.UNKNOWN, Flag.SYSTEM_CHANGE, Flag.PACKAGE_INSTALL}
)
_USER_OPTIONS = frozenset({"-u", "-U", "-D", "--user", "--username"})
_PASSWORD_OPTIONS = frozenset({"-p", "-P", "-w"})
_TOKEN_OPTIONS = _PASSWORD_OPTIONS | {"-a", "-A", "-k", "-t", "-u", "-U", "/p"}
_introduces = re.compile(
    r"""(?ix) (?:[\w.-]{0,40}[._-])?
    (?: login | o?auth | authorization | bearer | (?:auth)?token | secrets? | key | pw
      | cred(?:ential)?s? | (?:require|ssh)?pass(?:word|wd|phrase)? | add.?user | env )
    (?:\.[\w.]{1,40})?"""
).fullmatch
_assignments = re.compile(r"(?<![\w.-])[A-Za-z_]\w{1,40}=\S+").findall
_parts = re.compile(r"""[^\s=:,%"'()]+""").findall
_is_file_or_host = re.compile(r"[\w.@+-]+\.[a-z]\w{0,7}").fullmatch


def likely_passwords(command: str, analysis: Analysis) -> Iterator[str]:
    flags: defaultdict[int, set[Flag]] = defaultdict(set)
    secrets: set[str] = set()
    for finding in analysis.findings:
        flags[finding.invocation].add(finding.flag)
        if finding.flag is Flag.SECRET:
            secrets.update(finding.targets)
    if secrets and any(e.access is Access.WRITE and e.path in secrets for e in analysis.paths):
        yield from filter(_looks_generated, _parts(command))
    for assignment in _assignments(command) if "=" in command else ():
        yield from _after_a_telling_word([assignment])
    for index, found in flags.items():
        # A person must see the name of what is destroyed.
        if index >= 0 and Flag.REMOTE_DESTROY not in found:
            yield from _given_to(index, analysis.invocations, found)


def _given_to(index: int, invocations: Sequence[Invocation], flags: set[Flag]) -> Iterator[str]:
    words, is_told = _words(invocations[index]), Flag.SECRET in flags
    yield from _after_a_telling_word(words, is_told)
    if not _MAY_LOG_IN.isdisjoint(flags):
        yield from _after_a_short_option(words)
    is_fed = 0 <= invocations[index].fed_from < index
    if is_fed and invocations[index - 1].program in ("echo", "printf"):
        is_told = is_told or any(map(_introduces, words))
        printed = " ".join(_words(invocations[index - 1])).replace("\\n", " ")
        yield from filter(_looks_generated, _parts(printed) if is_told else ())


def _words(invocation: Invocation) -> list[str]:
    return [word or "" for word in invocation.argv[1:_MAX_WORDS]]


def _after_a_telling_word(words: Sequence[str], is_told: bool = False) -> Iterator[str]:
    """As in `wandb login X` and `-o user=me,pass=X`. A long option says what its own value is."""
    for before, word in zip(["", *words], words, strict=False):
        parts = _parts(word) if word.count(" ") < 2 and "\n" not in word else []
        if before.startswith("-") and _introduces(before):
            is_told_here = True
        else:
            is_other = word.startswith("--") or (before.startswith("--") and before != "--value")
            is_told_here = is_told and not is_other
        for part in parts:
            if is_told_here and _looks_generated(part):
                yield part
            is_told_here = is_told_here or bool(_introduces(part))
        is_told = is_told or (" " not in word and any(map(_introduces, parts[:1])))


def _after_a_short_option(words: Sequence[str]) -> Iterator[str]:
    has_user = not _USER_OPTIONS.isdisjoint(words)
    for word, following in zip(words, [*words[1:], ""], strict=False):
        option, attached = word[:2], word[2:].removeprefix(":")
        if word in _USER_OPTIONS:
            option, attached = "-u", ""
        value = attached or following
        if option not in _TOKEN_OPTIONS or " " in value or (attached and option[1] not in "pP"):
            continue
        if has_user and option in _PASSWORD_OPTIONS and not attached and _is_password(value):
            yield value
        else:  # a user's name may have the password after it
            yield from filter(_looks_generated, _parts(value)[option in _USER_OPTIONS :])


def _is_password(word: str) -> bool:
    """One word that mixes letters with digits or signs, and is no option, path or host."""
    is_mixed = re.fullmatch(r"(?=.*[A-Za-z])(?=.*[\d!@#^*+])[^\s/$`-][^\s/$`]{5,511}", word[:600])
    return is_mixed is not None and not _is_file_or_host(word)


def _looks_generated(word: str) -> bool:
    """Names that people choose are in one case, or else short of digits."""
    if len(word) < 8 or not _is_password(word):
        return False
    is_long_run = re.search(r"[A-Za-z0-9]{20}", word) is not None
    return is_long_run or not (word.islower() or word.isupper())
