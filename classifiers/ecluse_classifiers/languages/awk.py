"""Finds what an awk program reads, writes or runs besides its operands."""

import re
from collections.abc import Iterator

from ecluse_classifiers.languages import Deed
from ecluse_classifiers.languages.encodings import unescaped
from ecluse_classifiers.values import UNKNOWN, Value, blurred

# Groups repeat inside `(?>...)`, since `(...)*+` matches wrongly before Python 3.11.5.
_TOKEN = re.compile(
    r"""(?>(?:[ \t\r]|\\\n|\#[^\n]*)*)
    ( "(?>(?:\\.|[^"\\\n])*)" | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)? | [A-Za-z_]\w*
    | \|\| | \|& | && | >> | [<>=!]= | \+\+ | -- | . | $ )""",
    re.S | re.X,
).match
_REGEX = re.compile(r"(?>(?:\\.|\[\^?\]?(?>(?:\[:\w+:\]|\\.|[^\]\\\n])*)\]|[^/\\\n\[])*)/").match
#: After these, a slash starts a regular expression although a word comes before it.
_KEYWORDS = frozenset({"print", "printf", "return", "case", "in", "else", "do", "exit"})
#: After these, awks disagree on whether a slash divides.
_AMBIGUOUS = frozenset({"++", "--", "length", "getline"})
_CONTINUES_LINE = frozenset({",", "&&", "||", "?", ":", "\n"})
_ENDS = frozenset({";", "}", "\n", "", ")"})
_ACTIVE = re.compile(r"system|getline|ENVIRON|ARGV|SYMTAB|[|>@]")
_REGEX_TOKEN = "/regex/"
_UNREADABLE = '"'


def _tokens(program: str) -> list[str]:
    """The tokens, with line ends that continue a statement left out."""
    tokens, position = ["\n"], 0
    conditions: list[bool] = []  # for each open bracket: does it hold a statement's condition?
    after_condition = False
    last_active = max((found.start() for found in _ACTIVE.finditer(program)), default=-1)
    while (found := _TOKEN(program, position)) and found[1]:
        token, position, previous = found[1], found.end(), tokens[-1]
        if token == "/" and (after_condition or not _ends_operand(previous)):
            regex = _REGEX(program, position)
            # Old awks end the expression at a slash in brackets, and would run what follows.
            if regex is None or (re.search(r"(?<!\\)/.", regex[0]) and _ACTIVE.search(regex[0])):
                return [*tokens, _UNREADABLE, ""]
            token, position = _REGEX_TOKEN, regex.end()
        elif token == "/" and previous in _AMBIGUOUS and position <= last_active:
            return [*tokens, _UNREADABLE, ""]
        if token == "(":
            conditions.append(previous in ("if", "while", "for"))
        after_condition = token == ")" and bool(conditions) and conditions.pop()
        if token != "\n" or previous not in _CONTINUES_LINE:
            tokens.append(token)
    return [*tokens, ""]


def _ends_operand(token: str) -> bool:
    if token in _KEYWORDS:
        return False
    return (
        token in (")", "]", "++", "--", _REGEX_TOKEN) or token[-1].isalnum() or token[-1] in '"_.'
    )


def _string(tokens: list[str], index: int, followers: frozenset[str] = _ENDS) -> Value:
    """The value of the expression that starts here, if it is one plain string."""
    token = tokens[index]
    if len(token) < 2 or token[0] != '"' or tokens[index + 1] not in followers:
        return UNKNOWN
    return blurred(unescaped(token[1:-1])) if "\\" in token else token[1:-1]


def _file(role: str, name: Value) -> Deed:
    return ("network", name) if isinstance(name, str) and name.startswith("/inet") else (role, name)


def read_awk(program: str) -> Iterator[Deed]:
    tokens = _tokens(program)
    depth, printing_at, reading = 0, None, False
    for index, token in enumerate(tokens[:-1]):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token in ("print", "printf"):
            printing_at = depth
        elif token in (";", "\n", "{", "}"):
            printing_at, reading = None, False
        elif token == "getline":
            reading = True
        elif token in (">", ">>") and printing_at == depth:
            yield _file("write", _string(tokens, index + 1))
        elif token == "<" and reading:
            yield _file("read", _string(tokens, index + 1))
        else:
            yield from _other_deeds(tokens, index)


def _other_deeds(tokens: list[str], index: int) -> Iterator[Deed]:
    token, following = tokens[index], tokens[index + 1]
    if token == "system":
        yield "runs-code+shell", _string(tokens, index + 2) if following == "(" else UNKNOWN
    elif token in ("|", "|&"):
        start = index - 1 if following == "getline" else index + 1
        yield _file("runs-code+shell", _string(tokens, start, _ENDS | {token}))
        if following in ('"sh"', '"bash"', '"/bin/sh"'):
            yield "shell", _string(tokens, index - 1, frozenset({token}))
    elif token == "ENVIRON":
        name = _string(tokens, index + 2, frozenset("]")) if following == "[" else UNKNOWN
        yield "variable", name
    elif token == "@":
        yield "runs-code", "@" + following
    elif token in ("ARGV", "SYMTAB", _UNREADABLE):
        yield "unknown", token
