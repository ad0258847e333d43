"""Reads the options and subcommands that a program's help or manual lists."""

import re
from collections import defaultdict
from enum import Enum


class Arity(Enum):
    SWITCH = "a switch"
    VALUE = "an option with a value"
    OPTIONAL = "an option whose value is optional"


_DECORATION = re.compile(r"\x1b\[[\d;]*m|\x1b\]8;[^\x1b\a]*(?:\x1b\\|\a)|.\x08")
_SPELLING = re.compile(r"(--(?:\[no-?\])?\w[\w.+-]*|-[A-Za-z][\w-]+|-[^\s,=\[<-])(.*)")
_BETWEEN_SPELLINGS = re.compile(r"(?:, ?| ?\| ?| or | / |(?<=\w)/| +)(?=--?[\w\[?#@])")
_TYPES = "string|strings|stringArray|stringToString|int|ints|int32|int64|uint|float|duration|list"
_VALUE = re.compile(rf"=\S.*| ?<[^>]+>.*| (?:[A-Z][A-Z\d_:=,.\[\]|/-]+|{{.*}}|{_TYPES})(?: .*)?")
_HEADING = re.compile(r"(?i)[\w ()/-]{0,40}commands[\w ()/-]{0,40}:?|the commands are:")
_SUBCOMMAND = re.compile(r"(?:\t| {2,6})([a-z][\w-]*(?:, [a-z][\w-]*)*)[*:]?(?:\s{2,}|\t)\S.*")


class Help:
    def __init__(self, text):
        self.text = _DECORATION.sub("", text).replace("\N{HYPHEN}", "-")
        #: Each arity that a spelling is shown with. A line that is unclear gives all three.
        self.arities = defaultdict(set)
        #: The spellings that stand on one line with it.
        self.synonyms = defaultdict(set)
        #: The line that first shows it.
        self.lines = {}
        #: Each subcommand's spellings.
        self.subcommands = []
        self.short_help = False  # `-h` is said to print the help
        lines = self.text.splitlines()
        for line in lines:
            self._read_option(line)
        self._read_subcommands(lines)

    def _read_option(self, line):
        # Some pad the short spelling to line up the long ones.
        line = re.sub(r"^(-\w,?)\s+(?=--\w)", r"\1 ", line.strip())
        head, *description = re.split(r"\s{2,}|\t", line, maxsplit=1)
        parts = [_SPELLING.fullmatch(part) for part in _BETWEEN_SPELLINGS.split(head)]
        if not all(parts) or any(part[2].count(" ") > 2 for part in parts[:-1]):
            return
        if re.search(r"(?<![,|]) -\S* -|^--?\w\w\S*(?<![,|]) -|, or -", head):
            return  # a list of different options
        shown = [(re.sub(r"\[no-?\]", "", part[1]), _arities(part[2])) for part in parts]
        names = {name for name, _ in shown}
        if "-h" in names and ("--help" in names or re.search(r"(?i)\b(help|usage)\b", line)):
            self.short_help = True
        if any(name.endswith(".") for name in names):
            return  # the end of a sentence
        marked = set().union(*(arities for _, arities in shown if arities != {Arity.SWITCH}))
        if description and re.match(r"[<=\[]|[A-Z_]{3,}\b", description[0]):
            marked |= set(Arity)  # the value may have a column of its own
        if re.search(r"=[a-z-]+(?:,|$)", head):
            marked |= {Arity.SWITCH}  # `-p, --style=slash` may be a switch that picks that value
        for name, arities in shown:
            if arities == {Arity.SWITCH} and marked:
                # A value is often shown on one spelling only, and not all take an optional one.
                arities = marked if marked == {Arity.VALUE} else marked | arities
            self.arities[name] |= arities
            if self.arities[name] >= {Arity.SWITCH, Arity.VALUE} and name.startswith("--"):
                self.arities[name].add(Arity.OPTIONAL)
            self.synonyms[name] |= names
            self.lines.setdefault(name, " ".join(line.split())[:100])

    def _read_subcommands(self, lines):
        listing = False
        for line in lines:
            if line[:1].strip():
                listing = bool(_HEADING.fullmatch(line.strip()))
            elif listing and (found := _SUBCOMMAND.fullmatch(line)):
                self.subcommands.append(found[1].split(", "))


def _arities(after):
    """What the text after a spelling says of its value."""
    if re.fullmatch(r"(?:\.\.\.)?,?|=(?:false|true):", after):
        return {Arity.SWITCH}
    if re.match(r"\[|\S*\[=| \[=| \w+\[=", after) and not after.startswith("="):
        return {Arity.OPTIONAL}
    if _VALUE.fullmatch(after) or re.fullmatch(r" (?:[A-Z]|[a-z][\w:=-]*)", after):
        return {Arity.VALUE}
    return set(Arity)
