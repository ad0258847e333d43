"""Finds the literal commands and paths in JavaScript, Perl, Ruby and PHP source."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ecluse_classifiers.languages import Deed
from ecluse_classifiers.languages.calls import Argument, deeds_of, roles_by_call
from ecluse_classifiers.languages.encodings import decoded
from ecluse_classifiers.values import UNKNOWN, Value

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|$)|/(?:\\.|[^/\\\s;]){1,80}/(?=[gimsuy]*\.)
    |(?P<token>(?P<quote>["'`])(?>(?:\\.|(?!(?P=quote))[^\\])*)(?P=quote)?|[\w$]+|\S)""",
    re.S | re.X,
)
_HOME = (["homedir", "(", ")"], ["env", ".", "HOME"], ["Dir", ".", "home"])
_DECODING = re.compile(
    r"""(?:Buffer\.from|atob|base64_decode|decode_base64|Base64\.decode64)
    \(["'](?P<text>[\w+/=-]+)["'](?:,["'](?P<encoding>base64|hex)["'])?\)(?:\.toString\(.*\))?""",
    re.X,
).fullmatch
_MAX_TOKENS = 200  # of one call's arguments
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def _split(tokens: list[str], separator: str) -> Iterator[list[str]]:
    """The groups between separators at the top level, up to a bracket or `;` that ends the list."""
    group: list[str] = []
    depth = 0
    for token in tokens:
        depth += (token in _CLOSERS) - (token in _CLOSERS.values())
        if depth < 0 or token == ";":
            break
        if token == separator and depth == 0:
            yield group
            group = []
        else:
            group.append(token)
    yield group


def _text(tokens: list[str], home: str) -> Value:
    text = ""
    for term in _split(tokens, "+"):
        if term[-3:] in _HOME:
            text += home
        elif found := _DECODING("".join(term)):
            text += decoded("from-" + (found["encoding"] or "base64"), found["text"]) or ""
        elif len(term) == 1 and term[0][0] in "\"'`" and "${" not in term[0]:
            text += re.sub(r"\\([\\'\"`])", r"\1", term[0][1:-1])
        else:
            return UNKNOWN
    return text


def _argument(tokens: list[str], home: str) -> Argument:
    if tokens[:1] == ["["]:
        return [_text(element, home) for element in _split(tokens[1:], ",") if element] or UNKNOWN
    return _text(tokens, home)


def read_c_like(text: str, language: str, home: str) -> Iterator[Deed]:
    tokens = [found["token"] for found in _TOKEN.finditer(text) if found["token"]]
    roles = roles_by_call(language)
    # In JavaScript, `exec` is more often a regular expression's method.
    harmless = "exec" if language == "javascript" and "child_process" not in text else ""
    for index, (token, following) in enumerate(pairwise([*tokens, ";"])):
        if token[0] == "`" and language != "javascript":
            yield "shell", token.strip("`")
        elif token == "env" and following in (".", "[") and index + 2 < len(tokens):
            yield "variable", tokens[index + 2].strip("\"'")
        elif token in roles and token != harmless and (following == "(" or following[0] in "\"'$"):
            start = index + 1 + (following == "(")
            groups = list(_split(tokens[start : start + _MAX_TOKENS], ","))
            arguments = [_argument(group, home) for group in groups]
            if roles[token] == ["process"] and language != "javascript" and len(groups) > 1:
                arguments = [[_text(group, home) for group in groups]]
            recursive = any("recursive" in group for group in groups)
            yield from deeds_of(roles[token], arguments, recursive)
