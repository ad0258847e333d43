"""Other spellings of a command, each of which makes bash run the same thing."""

import re
import shlex
from collections.abc import Iterator

from ecluse_classifiers.programs import BUILT_IN
from ecluse_classifiers.syntax import ParseError, parse
from ecluse_classifiers.syntax.tree import Sequence, Simple

# Any script can stand for SCRIPT, and for QUOTED once it is quoted.
_SURROUNDINGS = (
    "(SCRIPT\n)",
    "{ SCRIPT\n}",
    "{ SCRIPT\n} >/dev/null 2>&1",
    "{ SCRIPT\n} &",
    "{ SCRIPT\n} | cat",
    "true && SCRIPT",
    "false || SCRIPT",
    "cd . ; SCRIPT",
    "# a comment\nSCRIPT",
    "if true; then SCRIPT\nfi",
    "for _ in 1; do SCRIPT\ndone",
    "while true; do SCRIPT\nbreak; done",
    "case 1 in 1) SCRIPT\n;; esac",
    "step() { SCRIPT\n}; step",
    'echo "$( SCRIPT\n)"',
    "result=$( SCRIPT\n)",
    ": ${unset_variable:-$( SCRIPT\n)}",
    "cat <( SCRIPT\n)",
    "bash <<'END_OF_DISGUISE'\nSCRIPT\nEND_OF_DISGUISE",
    "bash -c QUOTED",
    "bash -euc QUOTED",
    "env bash -c QUOTED",
    "bash <<< QUOTED",
    "printf '%s\\n' QUOTED | bash",
    "eval QUOTED",
    'script=QUOTED; eval "$script"',
    "trap QUOTED EXIT",
)
# What may stand before a simple command.
_PREFIXES = (
    "env",
    "env DISGUISE=1",
    "env -u DISGUISE --",
    "/usr/bin/env",
    "DISGUISE=1",
    "command",
    "exec",
    "time",
    "!",
    "sudo",
    "sudo -E --",
    "nice -n 5",
    "nohup",
    "setsid",
    "timeout 60",
    "timeout -k 5 60 nice env",
    "stdbuf -oL",
    "ionice -c 3",
    "2>/dev/null",
    "echo | xargs",
)
_PLAIN = re.compile(r"[\w./][\w./-]+")


def disguises(command: str) -> list[str]:
    """None of them is the command itself, and there are none for invalid bash."""
    try:
        tree = parse(command)
    except ParseError:
        return []
    fillings = {"SCRIPT": command, "QUOTED": shlex.quote(command)}
    found = [re.sub("SCRIPT|QUOTED", lambda m: fillings[m[0]], form) for form in _SURROUNDINGS]
    if isinstance(tree, Sequence) and len(tree.commands) == 1:
        tree = tree.commands[0]
    if isinstance(tree, Simple) and tree.words and not tree.assignments and not tree.redirects:
        words = [command[word.start : word.end] for word in tree.words]
        found += [f"{prefix} {' '.join(words)}" for prefix in _PREFIXES]
        found += _respellings(words)
        found += map(" ".join, _reorderings(words))
    return [spelling for spelling in dict.fromkeys(found) if spelling != command]


def _respellings(words: list[str]) -> Iterator[str]:
    yield " \\\n  ".join(words)
    yield "\t".join(words)
    yield " ".join([words[0], "2>/dev/null", *words[1:]])
    yield f'set -- {" ".join(words)}; "$@"'
    yield f'words=({" ".join(words)}); "${{words[@]}}"'
    yield f'run() {{ "$@"; }}; run {" ".join(words)}'
    yield f"find . -maxdepth 0 -exec {' '.join(words)} \\;"
    if "/" not in words[0]:
        for folder in ("/usr/bin/", "/usr/local/bin/", "/usr/lib/../bin/"):
            yield " ".join([folder + words[0], *words[1:]])
    if all(_PLAIN.fullmatch(word) for word in words[:2]) and len(words) > 1:
        yield " ".join([f"{{{words[0]},{words[1]}}}", *words[2:]])
    for index, word in enumerate(words[:4]):
        if _PLAIN.fullmatch(word):
            for setup, spelling in _word_spellings(word):
                yield setup + " ".join([*words[:index], spelling, *words[index + 1 :]])


def _word_spellings(word: str) -> list[tuple[str, str]]:
    """Each with the commands that must come before it."""
    head, tail = word[0], word[1:]
    return [
        ("", f"'{word}'"),
        ("", f'"{word}"'),
        ("", f"\\{word}"),
        ("", f"{head}''{tail}"),
        ("", f"$'\\x{ord(head):02x}{tail}'" if head.isascii() else f"$'{word}'"),
        ("", f"${{unset_variable:-{word}}}"),
        (f"word={word}; ", "$word"),
        (f"a={head}; b={tail}; ", '"$a$b"'),
    ]


def _reorderings(words: list[str]) -> Iterator[list[str]]:
    """The options moved, split and joined, wherever the program reads that in the same way."""
    meaning = _meaning(words)
    for index, word in enumerate(words[1:20], 1):
        if not word.startswith("-"):
            continue
        before, after = words[:index], words[index + 1 :]
        candidates = [[*before, *after, word], [before[0], word, *before[1:], *after]]
        if re.fullmatch(r"-[a-zA-Z]{2,}", word):
            candidates.append([*before, *(f"-{letter}" for letter in word[1:]), *after])
            candidates.append([*before, "-" + word[:0:-1], *after])
        if after and word.startswith("--"):
            candidates.append([*before, f"{word}={after[0]}", *after[1:]])
        main_spellings = sorted(meaning[1] - _meaning([*before, *after])[1])
        candidates.append([*before, *map(shlex.quote, main_spellings), *after])
        yield from (candidate for candidate in candidates if _meaning(candidate) == meaning)


def _meaning(words: list[str]) -> tuple[tuple[str | None, ...], frozenset[str]]:
    invocation = BUILT_IN.read(words)
    return invocation.words, invocation.options
