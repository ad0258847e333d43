"""Finds the commands of a sed script that read, write or run something. It follows GNU sed."""

import re
from collections.abc import Callable, Iterator

from ecluse_classifiers.languages import Deed
from ecluse_classifiers.values import UNKNOWN

_PRINTS_LINES = re.compile(r"(?>(?:\d+(?:,(?:\+?\d+|\$))?p[; ]*+)+)").fullmatch
_GAP = re.compile(r"[\s;]*+").match
_BLANKS = re.compile(r"[ \t]*+").match
_LINE_NUMBER = re.compile(r"[+~]?[ \t]*+\d+(?:[ \t]*+~[ \t]*+\d*)?|\$").match
_REST_OF_LINE = re.compile(r"[ \t]*+([^\n]*)").match
_TEXT = re.compile(r"[ \t]*+((?>(?:\\.?|[^\\\n])*))", re.S).match
_LABEL = re.compile(r"[ \t]*+[^\s;#}]*").match
_COUNT = re.compile(r"[ \t]*+\d*").match
_ADDRESS_FLAGS = re.compile(r"[IM \t]*+").match
_SUBSTITUTE_FLAGS = re.compile(r"[gpiImMe\d \t]*+").match
_BRACKET = re.compile(r"\[\^?\]?(?>(?:\[:\w*:\]|\[=.=\]|\[\..\.\]|[^\]\n])*)\]").match
_PLAIN = frozenset("{}=dDgGhHnNpPxzF")
_FILE_ROLES = {"r": "read", "R": "read", "w": "write", "W": "write"}


class _Invalid(Exception):
    pass


class _SedReader:
    def __init__(self, script: str) -> None:
        self.script = script
        self.position = 0

    def skip(self, match: Callable[[str, int], re.Match[str] | None]) -> str:
        """Move past a match, and return its text or that of its group."""
        found = match(self.script, self.position)
        if found is None:
            return ""
        self.position = found.end()
        return found[found.re.groups]

    def take(self) -> str:
        if self.position >= len(self.script):
            raise _Invalid
        self.position += 1
        return self.script[self.position - 1]

    def takes(self, characters: str) -> bool:
        taken = self.script[self.position : self.position + 1] in tuple(characters)
        self.position += taken
        return taken

    def delimited(self, delimiter: str, is_regex: bool) -> None:
        while (character := self.take()) != delimiter:
            if character == "\\":
                self.take()
            elif character == "[" and is_regex:
                self.position -= 1
                if not self.skip(_BRACKET):
                    raise _Invalid

    def address(self) -> None:
        self.skip(_BLANKS)
        if self.takes("/\\"):
            self.delimited("/" if self.script[self.position - 1] == "/" else self.take(), True)
            self.skip(_ADDRESS_FLAGS)
        else:
            self.skip(_LINE_NUMBER)
        self.skip(_BLANKS)

    def command(self) -> Iterator[Deed]:
        self.address()
        if self.takes(","):
            self.address()
        while self.takes("!"):
            self.skip(_BLANKS)
        letter = self.take()
        if letter in "sy":
            yield from self.substitution(letter)
        elif letter in _FILE_ROLES:
            yield _FILE_ROLES[letter], self.file_name()
        elif letter == "e":
            yield "runs-code+shell", self.skip(_TEXT) or UNKNOWN
        elif letter in _OPERANDS:
            self.skip(_OPERANDS[letter])
        elif letter not in _PLAIN:
            raise _Invalid

    def substitution(self, letter: str) -> Iterator[Deed]:
        delimiter = self.take()
        self.delimited(delimiter, letter == "s")
        self.delimited(delimiter, False)
        if letter == "s" and "e" in self.skip(_SUBSTITUTE_FLAGS):
            yield "shell", UNKNOWN
        if letter == "s" and self.takes("w"):
            yield "write", self.file_name()

    def file_name(self) -> str:
        name = self.skip(_REST_OF_LINE)
        return "./-" if name == "-" else name


_OPERANDS = {
    "#": _REST_OF_LINE,
    **dict.fromkeys("aic", _TEXT),
    **dict.fromkeys(":btTv", _LABEL),
    **dict.fromkeys("lLqQ", _COUNT),
}


def read_sed(script: str) -> Iterator[Deed]:
    if _PRINTS_LINES(script):
        return
    reader = _SedReader(script)
    try:
        reader.skip(_GAP)
        while reader.position < len(script):
            yield from reader.command()
            reader.skip(_GAP)
    except _Invalid:
        yield "unknown", script


_INSERTED = re.compile(
    r"""s(?P<mark>[^\w\s])(?:\\.|(?!(?P=mark)).){0,999}(?P=mark)(?:\\\d)?
    (?P<replacement>(?:\\.|(?!(?P=mark)).){0,4096})
    |(?:^|[\d$/])[aic](?:\\\n?|\ )(?P<line>.+)""",
    re.M | re.X,
)


def inserted_by(script: str) -> list[str]:
    """The replacements and the new lines that a script is likely to hold."""
    found = _INSERTED.finditer(script[:16_384])
    return [each["replacement"] or each["line"] or "" for each in found]
