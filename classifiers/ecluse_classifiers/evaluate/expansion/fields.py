"""Turns the expanded pieces of a word into arguments: word splitting, then globs."""

import re

from msgspec import structs

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.expansion.patterns import (
    MAX_WORDS,
    escaped,
    glob,
    has_wildcard,
    is_exotic,
)
from ecluse_classifiers.evaluate.shell.variables import DEFAULT_SEPARATORS
from ecluse_classifiers.values import (
    ANY_WORDS,
    ON_PATH,
    Computed,
    Piece,
    Shape,
    Treatment,
    Value,
    joined,
    text_of,
)

_Field = list[tuple[str, bool]]  # texts, and whether each is quoted


def fields(ev: Evaluation, pieces: list[Piece]) -> list[Value]:
    computed = [piece for piece in pieces if not isinstance(piece[0], str)]
    if not computed:
        return _known_fields(ev, pieces)
    if any(treatment is Treatment.BREAK for _, treatment in pieces):
        groups = _groups(pieces)
        glued = any(len([v for v, _ in group if v != ""]) > 1 for group in groups)
        if glued and any(_is_many(value) for value, _ in computed):
            return [ANY_WORDS]  # which element the text around them joins is not known
        return [value for group in groups for value in fields(ev, group)]
    meaningful = [value for value, _ in pieces if value != ""]
    whole = joined(meaningful)
    assert isinstance(whole, Computed)
    if not _may_split(ev, pieces) and not _globs(pieces):
        return [whole]
    if whole.guess is None:
        # A wildcard in the known part says nothing about the names that it finds.
        prefix = re.split(r"[*?[]", whole.prefix)[0]
        return [structs.replace(whole, prefix=prefix, many=True, source="")]
    return _guessed_fields(ev, pieces, whole)


def _is_many(value: Value) -> bool:
    return isinstance(value, Computed) and value.many


def _may_split(ev: Evaluation, pieces: list[Piece]) -> bool:
    for value, treatment in pieces:
        if not isinstance(value, str):
            splits = treatment is not Treatment.QUOTED
        elif treatment is Treatment.SPLIT and value:
            splits = "IFS" in ev.state.variables or not set(value).isdisjoint(DEFAULT_SEPARATORS)
        else:
            continue
        if splits:
            return True
    return False


def _globs(pieces: list[Piece]) -> bool:
    return any(
        treatment is not Treatment.QUOTED and isinstance(value, str) and has_wildcard(value)
        for value, treatment in pieces
    )


def _groups(pieces: list[Piece]) -> list[list[Piece]]:
    groups: list[list[Piece]] = [[]]
    for piece in pieces:
        if piece[1] is Treatment.BREAK:
            groups.append([])
        else:
            groups[-1].append(piece)
    return groups


def _guessed_fields(ev: Evaluation, pieces: list[Piece], whole: Computed) -> list[Value]:
    guessed = [(v if isinstance(v, str) else v.guess or "", how) for v, how in pieces]
    found = _known_fields(ev, list(guessed))
    glued = whole.many and len(pieces) > 1
    plain = not glued and "IFS" not in ev.state.variables and not _globs(pieces) and len(found) == 1
    if whole.shape is not Shape.ANY and plain and found[0] == whole.guess:
        return [whole]
    source = ON_PATH if whole.source == ON_PATH else ""
    guesses: list[Value] = [Computed(guess=text_of(v), many=True, source=source) for v in found]
    return guesses or [ANY_WORDS]


def _known_fields(ev: Evaluation, pieces: list[Piece]) -> list[Value]:
    split = _split(ev, pieces)
    if split is None or len(split) > MAX_WORDS:
        ev.unknown("A word splits in a way that cannot be followed.")
        return [ANY_WORDS]
    if _has_late_dollar(pieces) and _may_split(ev, pieces):
        ev.unknown("Some versions of bash do not split a word that has a lone `$`.")
    return [value for field in split for value in _globbed(ev, field)]


def _has_late_dollar(pieces: list[Piece]) -> bool:
    return any(how is Treatment.GLOB and "$" in str(value) for value, how in pieces[1:])


def _split(ev: Evaluation, pieces: list[Piece]) -> list[_Field] | None:
    separators = ev.state.variables.get("IFS", DEFAULT_SEPARATORS)
    done: list[_Field] = []
    current: _Field = []
    for value, treatment in pieces:
        assert isinstance(value, str)
        if treatment is Treatment.BREAK:
            done += [current] if current else []
            current = []
        elif treatment is not Treatment.SPLIT:
            current.append((value, treatment is Treatment.QUOTED))
        elif isinstance(separators, str | None):
            marks = DEFAULT_SEPARATORS if separators is None else separators
            current = _split_text(value, marks, done, current)
        else:
            return None
    return [*done, current] if current else done


def _split_text(text: str, separators: str, done: list[_Field], current: _Field) -> _Field:
    """Add the text's complete fields to `done`, and return the one that is still open."""
    blank = re.escape("".join(c for c in separators if c in DEFAULT_SEPARATORS)) or r"\0"
    other = re.escape("".join(c for c in separators if c not in DEFAULT_SEPARATORS)) or r"\0"
    parts = re.split(f"([{blank}]*+[{other}][{blank}]*|[{blank}]+)", text, maxsplit=MAX_WORDS + 1)
    if len(parts) == 1:
        current += [(text, False)] if text else []  # keeps a GlobMatch what it is
        return current
    for index, part in enumerate(parts):
        if index % 2 == 0:
            current += [(part, False)] if part else []
        elif current or part.strip(DEFAULT_SEPARATORS):
            done.append(current or [("", True)])
            current = []
    return current


def _globbed(ev: Evaluation, field: _Field) -> list[Value]:
    texts = [text for text, _ in field if text]
    literal = texts[0] if len(texts) == 1 else "".join(texts)
    active = "".join("_" if quoted else text for text, quoted in field)
    if "noglob" in ev.state.settings or not has_wildcard(active):
        return [literal]
    pattern = "".join(escaped(text) if quoted else text for text, quoted in field)
    exotic = (
        is_exotic(active)
        or "//" in active
        or ("[" in active and any(q and text for text, q in field[1:]))
    )
    if exotic:
        pattern = "/".join(map(_loosened, pattern.split("/")))
    found = None if ev.exhausted() else glob(ev, pattern, literal)
    if found is None:
        ev.unknown("A pattern matches files that cannot be listed beforehand.")
        return [Computed(guess=literal, many=True)]
    ev.steps -= len(found)
    return [Computed(guess=text_of(path), many=True) for path in found] if exotic else found


def _loosened(component: str) -> str:
    """A simple pattern that matches at least what this one does."""
    if not has_wildcard(component):
        return component
    return ".*" if component[0] == "." else "*"
