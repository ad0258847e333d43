"""The ways in which a rule names a command, a path or a host."""

import operator
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from enum import Enum
from fnmatch import fnmatchcase
from itertools import takewhile

from ecluse.policy.targets.model import NamedTargets
from ecluse.text.terminal import visible
from ecluse_classifiers.addresses import Address, parse_address
from ecluse_classifiers.analysis import SHELL, Access, Invocation
from ecluse_classifiers.globs import alternatives, matched_lengths

#: Stands for the workspace in path patterns and in the paths that they are matched against.
WORKSPACE = "workspace"

_MOST_CHOICES = 100
_OPERATORS = frozenset("();<>|&")
# What word processors and input methods make of dashes, quotes and letters.
_TYPOGRAPHY = re.compile(r"(?:^|\s)[\u2010-\u2015\u2212\u2018\u201c\uff01-\uff5e]")
_WILDCARDS = re.compile(r"\[[^/]+?\]|[*?]")
_WHOLE_TOKENS = re.compile(r"(?<![\w*])\w++(?!\*)")
_PROGRAM_FOLDER = re.compile(r"/(?!tmp/).*\bs?bin|(.*/)?(\.?venv/bin|node_modules/\.bin)")

#: Splits a path or a host into the tokens that rules are indexed by.
tokens_of = re.compile(r"\w+").findall


class PatternError(ValueError):
    """A pattern is malformed; the message says how."""


class Fit(Enum):
    NO = "no"
    MAYBE = "maybe"  # it depends on something that is computed at run time
    YES = "yes"


def tool_invocation(name: str) -> Invocation:
    """A client's tool as an invocation. No program's name holds a slash, so none is mistaken."""
    return Invocation(f"tool/{name}", (), frozenset(), (name,))


def is_installed(called: str) -> bool:
    """Whether a program is called by name, or in a folder where PATH would find it."""
    folder = os.path.dirname(called)
    return not folder or _PROGRAM_FOLDER.fullmatch(folder) is not None


def require_visible(text: str) -> None:
    """Text that was pasted from a web page may look right and yet match nothing."""
    if (shown := visible(text)) != text:
        raise PatternError(f"`{shown}` holds a character that cannot be seen; type it anew")


def place_pattern(text: str) -> str:
    """A secret or protected path as `Places` takes it: a name or folder, at any depth."""
    require_visible(text)
    pattern = text.strip().removeprefix("./").removeprefix("**/").removesuffix("/**")
    if re.search(r"^\$|\{", pattern) or {"", ".", "..", "**"} & {*pattern.strip("/").split("/")}:
        raise PatternError("give a name or a folder, as in `*.vault`, `deploy/keys` or `~/.corp`")
    return pattern


def split_command(text: str) -> list[str]:
    """The words of one simple command."""
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
        plain = words == shlex.split(text) if _OPERATORS.intersection(text) else True
    except ValueError as error:
        raise PatternError(f"the command cannot be read: {str(error).lower()}") from None
    if not plain or "\n" in text.strip() or any(w and _OPERATORS.issuperset(w) for w in words):
        raise PatternError("a rule names one command, with no pipe, list or redirect")
    if not words or not words[0]:
        raise PatternError("the command is empty")
    if found := _TYPOGRAPHY.search(text):
        raise PatternError(f"`{found[0].strip()}` is not the plain character that it looks like")
    if "=" in words[0] or "$" in words[0]:
        raise PatternError("a rule's command starts with a program, not with a variable")
    return words


def _fits(pattern: str | None, word: str | None) -> bool:
    """Whether a word is the pattern, in which only `*` is special."""
    if pattern is None or word is None:
        return False
    if "*" in pattern:
        return glob_fits(pattern, word)
    if "/" in pattern or "/" in word:
        return os.path.normpath(pattern) == os.path.normpath(word)
    return pattern == word


def glob_fits(pattern: str, text: str) -> bool:
    """Only `*` is special."""
    return fnmatchcase(text, pattern.replace("[", "[[]").replace("?", "[?]"))


def globs_overlap(one: str, other: str) -> bool:
    """Whether some name fits both."""
    if "*" not in one or "*" not in other:
        return glob_fits(one, other) or glob_fits(other, one)
    starts = sorted((each.partition("*")[0] for each in (one, other)), key=len)
    ends = sorted((each.rpartition("*")[2] for each in (one, other)), key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])


class CommandPattern:
    """A program, with subcommands, operands and options, compared by meaning."""

    def __init__(
        self,
        named: Invocation,
        targets: NamedTargets | None = None,
        overriding: frozenset[str] = frozenset(),
    ) -> None:
        """`targets` are still to be tried on what it matches. It allows no `overriding` option."""
        self.named = named
        self.targets = targets
        self._overriding = overriding
        self.program = named.program or ""

    @property
    def tokens(self) -> list[str]:
        """Words and options that every matching invocation has."""
        parts = [*self.named.words, *sorted(self.named.options)]
        return [part for part in parts if part and "*" not in part and "/" not in part]

    def restricts(self, invocation: Invocation) -> Fit:
        """For bans and asks, which read widely: other operands may stand between the named ones."""
        if not self._has_program(invocation):
            return Fit.NO
        named, words = self.named.words, invocation.words
        fixed = min(len(named), max(self.named.subcommands, invocation.subcommands))
        rest = iter(words[fixed:])
        has_words = _starts_with(words, named[:fixed]) and all(
            any(_fits(pattern, word) for word in rest) for pattern in named[fixed:]
        )
        missing = self._missing_options(invocation)
        if has_words and not missing:
            return Fit.YES
        if None in words:  # it may expand to any number of words and options
            known = min(fixed, words.index(None))
            return Fit.MAYBE if _starts_with(words, named[:known]) else Fit.NO
        only_values = all(option.partition("=")[0] in invocation.options for option in missing)
        return Fit.MAYBE if has_words and only_values and None in invocation.argv else Fit.NO

    def allows(self, invocation: Invocation) -> bool:
        """For allow rules, which cover no file that merely has the program's name."""
        return self.names(invocation) and self._is_same_file(invocation.argv[0] or "")

    def names(self, invocation: Invocation) -> bool:
        """Read narrowly: the named words come first, and are known."""
        return (
            self._has_program(invocation)
            and _starts_with(invocation.words, self.named.words)
            and not self._missing_options(invocation)
            and not self._is_overridden(invocation)
        )

    def _is_overridden(self, invocation: Invocation) -> bool:
        """Whether an option that the rule names is, or may be, given again with another value."""
        named, given = self.named, invocation.options
        if not named.options:
            return False
        valued = {option.partition("=")[0] for option in named.options if "=" in option}
        others = (o for o in given - named.options if "=" in o and o.partition("=")[0] in valued)
        if any(not any(_fits(own, other) for own in named.options) for other in others):
            return True
        if not self._overriding.isdisjoint(given):
            return True
        # Of an option that no entry lists, only the spelling is known.
        own, theirs = (
            Counter(word.partition("=")[0] for word in call.argv if word and word[0] == "-")
            for call in (named, invocation)
        )
        is_repeated = any(theirs[name] > own[name] for name in own if name != "--")
        return is_repeated or (bool(valued) and None in invocation.argv)

    def lacks_operands_of(self, invocation: Invocation) -> bool:
        """Whether it lists operands, with no final `*`, and the invocation has further ones."""
        named = self.named
        is_open = named.argv[-1] == "*"
        return not is_open and named.subcommands < len(named.words) < len(invocation.words)

    def _has_program(self, invocation: Invocation) -> bool:
        program = invocation.program or ""
        return ("/" in program) == ("/" in self.program) and _fits(self.program, invocation.program)

    def _is_same_file(self, called: str) -> bool:
        named = self.named.argv[0] or ""
        if "/" in named:
            return "/" in called and _fits(os.path.normpath(named), os.path.normpath(called))
        return is_installed(called)

    def _missing_options(self, invocation: Invocation) -> list[str]:
        given = invocation.options
        return [o for o in self.named.options - given if not any(_fits(o, g) for g in given)]


class ExactPattern(CommandPattern):
    """A command word for word, in which `*` stands for any text, spaces included."""

    @property
    def tokens(self) -> list[str]:
        return [word for word in self._leading_words() if word]

    def _leading_words(self) -> Iterator[str | None]:
        return takewhile(lambda word: "*" not in (word or ""), self.named.argv[1:])

    def restricts(self, invocation: Invocation) -> Fit:
        argv = invocation.argv
        by_name = (os.path.basename(argv[0] or ""), *argv[1:])
        if self._spells(argv, " ") or self._spells(by_name, " "):
            return Fit.YES
        if None not in argv or not self._has_program(invocation):
            return Fit.NO
        known = argv[1 : argv.index(None)]
        return Fit.MAYBE if all(map(operator.eq, self._leading_words(), known)) else Fit.NO

    def allows(self, invocation: Invocation) -> bool:
        is_spelt = invocation.parent == SHELL and self._spells(invocation.argv, "\0")
        return is_spelt and not self._is_overridden(invocation)

    def _spells(self, argv: tuple[str | None, ...], separator: str) -> bool:
        named = [word or "" for word in self.named.argv]
        text = separator.join("\1" if word is None else word for word in argv)
        if named[-1] == "*" and glob_fits(separator.join(named[:-1]), text):
            return True
        return glob_fits(separator.join(named), text)


def _starts_with(words: tuple[str | None, ...], patterns: tuple[str | None, ...]) -> bool:
    return len(words) >= len(patterns) and all(map(_fits, patterns, words))


class PathPattern:
    """A glob that starts with `/` or with WORKSPACE. A folder stands for all that is below it."""

    def __init__(self, glob: str, accesses: frozenset[Access]) -> None:
        self.glob = glob
        self.accesses = accesses
        self._parts = glob.rstrip("/").replace("[^", "[!").split("/")
        wildcard = _WILDCARDS.search(glob)
        self.is_literal = wildcard is None
        #: The folder or file that every match lies within.
        self.stem = glob[: glob.rindex("/", 0, wildcard.start())] or "/" if wildcard else glob

    @classmethod
    def parse(cls, text: str, accesses: frozenset[Access], home: str) -> Iterator["PathPattern"]:
        """A pattern for each choice in braces, and another where it leads through a symlink."""
        if (choices := alternatives(text, _MOST_CHOICES)) is None:
            raise PatternError(f"braces may give at most {_MOST_CHOICES} paths")
        for choice in choices:
            pattern = cls(_anchored(choice, home), accesses)
            yield pattern
            if pattern.stem[0] == "/" and (real := os.path.realpath(pattern.stem)) != pattern.stem:
                yield cls(real + pattern.glob.removeprefix(pattern.stem), accesses)

    @property
    def tokens(self) -> list[str]:
        return _WHOLE_TOKENS.findall(_WILDCARDS.sub("*", self.glob))

    @property
    def last_name(self) -> str:
        """A pattern that the name of each path at which it begins to match fits, in any case."""
        return re.sub(r"\[[^/]+?\]", "?", os.path.basename(self.glob)) or "*"

    def covers(self, path: str) -> bool:
        return bool(matched_lengths(self._parts, path.split("/")))


def _anchored(text: str, home: str) -> str:
    """Anchor a pattern as .gitignore does: a bare name may be anywhere."""
    if not text or "\0" in text:
        raise PatternError("the path is empty or holds a NUL")
    if text.startswith(("$", "!")) or re.match(r"~[^/]", text):
        raise PatternError("a path starts with `/`, `~/` or a name in the workspace")
    if text.startswith("~"):
        text = home + text[1:]
    elif text.startswith("**/") or ("/" not in text.rstrip("/") and text not in (".", "..", "**")):
        text = "/**/" + text.removeprefix("**/")
    elif not text.startswith("/"):
        text = f"{WORKSPACE}/{text}"
    if ".." in text.split("/"):
        raise PatternError("a path cannot hold `..`; start it with `/` or `~/`")
    return os.path.normpath(re.sub(r"^/+", "/", text)).removesuffix("/**") or "/"


class HostPattern:
    """A host's name, in which `*` stands for any text, and perhaps a port."""

    def __init__(self, text: str) -> None:
        found = None if re.search(r"[/@?#]|^:|:$|[^ -~]", text) else parse_address(text)
        if found is None:
            raise PatternError("a host is a name such as `*.example.com` or `example.com:443`")
        self.name, self.port = found.host, found.port

    @property
    def tokens(self) -> list[str]:
        return _WHOLE_TOKENS.findall(self.name)

    def fit(self, host: str) -> Fit:
        found = parse_address(host) or Address(host.lower())
        if not fnmatchcase(found.host, self.name):
            return Fit.NO
        return Fit.YES if self.port in (None, found.port) else Fit.NO if found.port else Fit.MAYBE
