"""Brace expansion, shell patterns and globs."""

import os.path
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

import bracex

from ecluse_classifiers.analysis import Access
from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.paths.accesses import locate, touch
from ecluse_classifiers.files import Kind
from ecluse_classifiers.syntax.tree import Parameter, Part, Text
from ecluse_classifiers.values import Computed, GlobMatch, Shape, Value

#: The most words that one expansion may give.
MAX_WORDS = 10_000
_MAX_BRACED_CHARACTERS = 10_000
_MAX_CLIMBS = 8

has_wildcard = re.compile(r"[*?]|\[.*\]|[+@!]\(", re.S).search
#: Pattern syntax that `fnmatch` lacks: character classes, escapes and extended globs.
is_exotic = re.compile(r"\[[:=.]|[*?+@!]\(|\\").search
_takes_everything = re.compile(r"(\.(\[[!^]\.\])?)?\?*+\*[*?]*+").fullmatch


def expand_braces(parts: Sequence[Part]) -> list[Sequence[Part]] | None:
    """The words that a word's braces give, or None if they cannot be worked out."""
    # Parts that braces do not see stand in the text as their numbers.
    text = "".join(
        part.value if type(part) is Text and not part.quoted else f"\0{index}\0"
        for index, part in enumerate(parts)
    )
    if "{" not in text or ("," not in text and ".." not in text):
        return [parts]
    # Braces come first, so they can lengthen a variable's name, or join a `$` to one.
    if "$" in text or len(text) > _MAX_BRACED_CHARACTERS:
        return None
    try:
        words = bracex.expand(text, limit=MAX_WORDS, return_empty=True)
    except (bracex.ExpansionLimitException, RecursionError, ValueError):
        return None
    if len(words) * len(text) > 100 * MAX_WORDS:
        return None
    expanded: list[Sequence[Part]] = [_restored(word, parts) for word in words]
    return None if any(map(_is_misread, expanded)) else expanded


def has_active_braces(parts: Sequence[Part]) -> bool:
    """Whether brace expansion may change the word. It leaves `{a}` and `{a,b` as they are."""
    text = _unquoted_text(parts)
    if "{" not in text:
        return False
    variants = expand_braces(parts)
    return variants is None or [*map(_unquoted_text, variants)] != [text]


def _unquoted_text(parts: Sequence[Part]) -> str:
    return "".join(part.value for part in parts if type(part) is Text and not part.quoted)


def _restored(word: str, parts: Sequence[Part]) -> list[Part]:
    pieces = enumerate(word.split("\0"))
    return [parts[int(piece)] if i % 2 else Text(piece, False) for i, piece in pieces if piece]


def _is_misread(parts: Sequence[Part]) -> bool:
    previous: Part | None = None
    for part in parts:
        if type(part) is Text and not part.quoted:
            bare = type(previous) is Parameter and not previous.quoted
            if bare and re.match(r"\w", part.value) and _has_no_braces(previous):
                return True
            if "`" in part.value or "\\" in part.value:
                return True
        previous = part
    return False


def _has_no_braces(part: Part | None) -> bool:
    return type(part) is Parameter and part.end - part.start == len(part.name) + 1


def escaped(text: str) -> str:
    """Text as a pattern that matches only itself."""
    return re.sub(r"[*?[]", r"[\g<0>]", text)


def matches(text: str, pattern: str) -> bool:
    return fnmatchcase(text, pattern.replace("[^", "[!"))


def glob(ev: Evaluation, pattern: str, literal: str) -> list[Value] | None:
    """The paths that a pattern gives in the real folder, or None if that cannot be told."""
    ev.racing |= ev.concurrent
    components = pattern.split("/")
    # Before 5.2, bash lets `.?` and `.*` match `..`.
    leading = pattern.rstrip("/").split("/")[:-1]
    climbs = [index for index, component in enumerate(leading) if _may_match_parent(component)]
    if len(climbs) > _MAX_CLIMBS:
        return None
    found = [""]
    for index, component in enumerate(components):
        last = index == len(components) - 1
        parents = [folder + "../" for folder in found] if index in climbs else []
        found = parents + [
            path for folder in found for path in _step(ev, folder, component, last, index == 0)
        ]
        if len(found) > MAX_WORDS or ev.entries_left < 0 or ev.state.cwd is None:
            return None
    whole = _whole_folder(components, literal)
    paths = [_marked(path, whole) for path in sorted(found) if path and _exists(ev, path)]
    for folder in {os.path.dirname(path.rstrip("/")) for path in paths} - {""}:
        touch(ev, Access.LIST, folder)  # even `echo` shows what is there
    climbed = pattern.count("../")
    values = [
        path if path.count("../") <= climbed and _is_settled(ev, path) else _perhaps(path)
        for path in paths
    ]
    if "nullglob" not in ev.state.settings and not any(isinstance(v, str) for v in values):
        unmatched = _marked(literal, whole)
        values.append(_perhaps(unmatched) if values else unmatched)
    return values


def _may_match_parent(component: str) -> bool:
    return component[:1] == "." and bool(has_wildcard(component)) and matches("..", component)


def _is_settled(ev: Evaluation, path: str) -> bool:
    """Whether the path is there however the earlier parts of the command have turned out."""
    if not ev.files.made and not ev.files.endangered:
        return True
    real = locate(ev, path, follow=False) or ""
    return ev.context.files.kind(real) is not None and not ev.files.is_endangered(real)


def _perhaps(path: str) -> Value:
    return Computed(guess=path, shape=Shape.ANY if path[0] == "-" else Shape.EXACT, many=True)


def _step(ev: Evaluation, folder: str, component: str, last: bool, first: bool) -> Iterator[str]:
    """The paths after one more component. All but the last end in a slash."""
    ending = "" if last else "/"
    if not has_wildcard(component):
        yield folder + component + ending
        return
    settings = ev.state.settings
    deep = component == "**" and "globstar" in settings
    if deep and (not last or not first):
        yield folder
    entries = ev.files.entries(locate(ev, folder or ".") or "") or {}
    ev.entries_left -= len(entries) + 1
    fold = str.lower if "nocaseglob" in settings else str
    for name, kind in entries.items() if ev.entries_left >= 0 else ():
        if name[0] == "." and component[0] != "." and "dotglob" not in settings:
            continue
        if deep and kind is Kind.FOLDER:
            yield from _step(ev, f"{folder}{name}/", component, last, False)
        elif (last or kind is not Kind.FILE) and matches(fold(name), fold(component)):
            yield folder + name + ending


def _exists(ev: Evaluation, path: str) -> bool:
    kind = ev.files.kind(locate(ev, path, follow=False) or "")
    return kind is Kind.FOLDER if path.endswith("/") else kind is not None


def _whole_folder(components: list[str], literal: str) -> str | None:
    """The folder of which the pattern takes all entries, as with `dir/*` and `dir/*/*`."""
    kept = len(components) - (components[-1] == "")
    start = kept
    while kept and _takes_everything(components[kept - 1]):
        kept -= 1
    if kept == start:
        return None
    return "/".join(literal.split("/")[:kept]) + "/" if kept else "."


def _marked(path: str, whole: str | None) -> str:
    match = GlobMatch(path)
    match.whole = whole
    return match
