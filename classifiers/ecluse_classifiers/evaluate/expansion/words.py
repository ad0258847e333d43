"""Word expansion, in bash's order: braces, tildes, substitutions, splitting and globs."""

import os.path
import re
from collections.abc import Sequence
from contextlib import nullcontext

from msgspec import structs

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.expansion import arithmetic
from ecluse_classifiers.evaluate.expansion.fields import fields
from ecluse_classifiers.evaluate.expansion.parameters import expand_parameter
from ecluse_classifiers.evaluate.expansion.patterns import MAX_WORDS, expand_braces, has_wildcard
from ecluse_classifiers.evaluate.shell import jobs
from ecluse_classifiers.evaluate.shell.nested import in_subshell, output_of, share_input
from ecluse_classifiers.evaluate.shell.variables import lookup, scalar
from ecluse_classifiers.evaluate.shell.zsh import differs
from ecluse_classifiers.evaluate.state import ZSH
from ecluse_classifiers.syntax import tree
from ecluse_classifiers.syntax.tree import (
    Arithmetic,
    CommandSubstitution,
    Parameter,
    Part,
    ProcessSubstitution,
    Text,
    Word,
)
from ecluse_classifiers.values import (
    ANY_WORDS,
    NUMBER,
    UNKNOWN,
    Computed,
    Piece,
    Shape,
    Treatment,
    Value,
    joined,
    text_of,
)

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_LEADING_TILDE = re.compile(r"^~([^/:]*)")
_TILDE_IN_VALUE = re.compile(r"(?:^|(?<=:))~([^/:]*)")
_FIRST_PIPE = 63
#: These end without waiting for a `<(...)` to end.
_NOT_READING = frozenset({":", "true", "false", "echo", "exec"})


def expand_words(ev: Evaluation, words: Sequence[Word]) -> list[Value]:
    values: list[Value] = []
    for word in words:
        if word.literal is None:
            values += expand(ev, word)
        else:
            values.append(word.literal)
    return values


def expand(ev: Evaluation, word: Word, in_array: bool = False) -> list[Value]:
    """The arguments that a word gives."""
    if word.literal is not None:
        return [word.literal]
    braced = any(
        type(part) is Text and not part.quoted and "{" in part.value for part in word.parts
    )
    variants = [word.parts] if not braced else None if ev.exhausted() else expand_braces(word.parts)
    values: list[Value] = []
    if variants is not None:
        start = None if in_array or len(variants) > 1 else start_of_value(word)
        for parts in variants:
            values += fields(ev, _pieces(ev, parts, start))
            if len(values) > MAX_WORDS:
                break
        else:
            ev.steps -= len(values)
            return values
    ev.steps -= MAX_WORDS
    ev.unknown(f"A word expands to more than {MAX_WORDS:,} words, or cannot be followed.")
    _pieces(ev, word.parts)
    return [ANY_WORDS]


def start_of_value(word: Word) -> int | None:
    """Where the value starts, in a word that looks like an assignment."""
    first = word.parts[0] if word.parts else None
    named = _ASSIGNMENT.match(first.value) if isinstance(first, Text) and not first.quoted else None
    return named and named.end()


def expand_whole(ev: Evaluation, word: Word, value_start: int | None = None) -> Value:
    """A word as one value, with no splitting or globs. `value_start` marks an assignment."""
    if word.literal is not None:
        return word.literal
    found = _pieces(ev, word.parts, value_start)
    values = [" " if how is Treatment.BREAK else value for value, how in found]
    value = joined([value for value in values if value != ""])
    return (
        structs.replace(value, many=False) if isinstance(value, Computed) and value.many else value
    )


def pieces(ev: Evaluation, word: Word) -> list[Piece]:
    if word.literal is not None:
        return [(word.literal, Treatment.QUOTED)]
    return _pieces(ev, word.parts)


def _pieces(ev: Evaluation, parts: Sequence[Part], value_start: int | None = None) -> list[Piece]:
    found: list[Piece] = []
    no_elements = False
    for index, part in enumerate(parts):
        if type(part) is Text:
            if part.quoted:
                found.append((part.value, Treatment.QUOTED))
            elif "~" in part.value:
                found += _with_tildes(ev, parts, index, value_start)
            else:
                found.append((part.value, Treatment.GLOB))
        elif type(part) is Parameter:
            expanded = expand_parameter(ev, part)
            no_elements |= not expanded
            found += expanded
        else:
            found.append(_substitution(ev, part))
    if no_elements and found and all(value == "" for value, _ in found):
        return [(ANY_WORDS, Treatment.QUOTED)]  # "$@$empty" is no word, but "$@""" is one
    return found


def _substitution(ev: Evaluation, part: Part) -> Piece:
    if isinstance(part, CommandSubstitution):
        share_input(ev)
        output = _without_newlines(output_of(ev, part.body, [ev.state]))
        if ZSH in ev.state.settings and not part.quoted and has_wildcard(text_of(output) or ""):
            differs(ev, "what a command prints as text, with no patterns in it")
        return output, Treatment.QUOTED if part.quoted else Treatment.SPLIT
    if isinstance(part, ProcessSubstitution):
        empty = isinstance(part.body, tree.Sequence) and not part.body.commands
        return ("", Treatment.SPLIT) if empty else (_pipe(ev, part), Treatment.QUOTED)
    if isinstance(part, Arithmetic):
        arithmetic.evaluate_word(ev, part.expression)
        return NUMBER, Treatment.QUOTED
    if not isinstance(part, Text | Parameter):
        expand_words(ev, part.elements)
    return UNKNOWN, Treatment.QUOTED


def _without_newlines(output: Value) -> Value:
    if isinstance(output, str):
        return output.rstrip("\n")
    return structs.replace(output, guess=output.guess and output.guess.rstrip("\n"))


def _pipe(ev: Evaluation, part: ProcessSubstitution) -> Computed:
    saved = ev.stdin, ev.concurrent
    ev.concurrent = True
    contents: Value = UNKNOWN
    unread = ev.words and ev.words[0].literal in _NOT_READING
    with jobs.in_background(ev, "abandoned") if unread else nullcontext():
        if part.feeds_body:
            ev.stdin = UNKNOWN
            in_subshell(ev, part.body, [ev.state])
        else:
            contents = output_of(ev, part.body, [ev.state])
    ev.stdin, ev.concurrent = saved
    path = f"/dev/fd/{_FIRST_PIPE + len(ev.piped)}"
    if part.feeds_body:
        ev.readers[path] = part.body, ev.state
    ev.piped[path] = contents
    # The shell takes whichever descriptor is free, and that depends on what it has inherited.
    return Computed("/dev/fd/", path, Shape.NUMBER, pipe=True)


def _with_tildes(
    ev: Evaluation, parts: Sequence[Part], index: int, value_start: int | None
) -> list[Piece]:
    """Unquoted text with its tildes expanded: at the start, and in an assignment after `:` too."""
    part = parts[index]
    assert isinstance(part, Text)
    start = (value_start or 0) if index == 0 else 0
    text = part.value[start:]
    found: list[Piece] = [(part.value[:start], Treatment.GLOB)]
    position = 0
    for tilde in (_LEADING_TILDE if value_start is None else _TILDE_IN_VALUE).finditer(text):
        cut_short = tilde.end() == len(text) and index < len(parts) - 1
        folder = None if cut_short or (index and not tilde.start()) else _folder(ev, tilde[1])
        if folder is not None:
            found += [(text[position : tilde.start()], Treatment.GLOB), (folder, Treatment.QUOTED)]
            position = tilde.end()
    found.append((text[position:], Treatment.GLOB))
    return [piece for piece in found if piece != ("", Treatment.GLOB)]


def _folder(ev: Evaluation, name: str) -> Value | None:
    home = ev.context.places.home
    if name in ("", "+", "-"):
        held = lookup(ev, {"": "HOME", "+": "PWD", "-": "OLDPWD"}[name])
        return Computed(guess=home) if held is None else scalar(held)
    if re.fullmatch(r"[+-]?\d+", name) or "=~" in name:
        return UNKNOWN
    if not re.fullmatch(r"[\w.-]+", name):
        return None
    if name == os.path.basename(home):
        return home
    return Computed(guess="/root" if name == "root" else f"/home/{name}")
