"""Walks the part of a tree that a program would reach."""

import fnmatch
import os.path
from collections.abc import Callable, Iterator, Sequence

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.paths.overlay import resolve
from ecluse_classifiers.files import Kind
from ecluse_classifiers.places import is_within
from ecluse_classifiers.programs.behaviour import Behaviour
from ecluse_classifiers.programs.call import Given
from ecluse_classifiers.values import Selection, Value

_MAX_PATTERNS = 100


def selection_of(options: Sequence[Given], behaviour: Behaviour) -> Selection:
    """What the options let through. Filters are read as find's expression, of which the options of
    grep and its kin are a simple case."""
    includes: list[str] = []
    excludes: list[str] = []
    # For each alternative: whether it has a name pattern, has any test, and rules out links.
    alternatives = [[False, False, False]]
    negated = False
    for given in options:
        kind, text = given.option.filter, _plain(given.values)
        if kind == "glob":
            kind, text = ("exclude", text[1:]) if text[:1] == "!" else ("include", text)
        if kind == "end":
            break
        if kind == "or":
            alternatives.append([False, False, False])
        elif kind == "exclude":
            excludes.append(text)
        elif kind == "type":
            alternatives[-1][1] |= not negated and text not in ("f", "d", "file", "directory")
            alternatives[-1][2] |= not negated and text in ("f", "d", "file", "directory")
        elif kind == "narrow" or (kind == "include" and text != "*"):
            alternatives[-1][1] |= not negated
            if kind == "include" and text and not negated:
                includes.append(os.path.basename(text))
                alternatives[-1][0] = True
        negated = kind == "not"
    named, narrowed, no_links = map(all, zip(*alternatives, strict=True))
    return Selection(
        tuple(includes) if named and len(includes) <= _MAX_PATTERNS else (),
        () if includes else tuple(excludes[:_MAX_PATTERNS]),  # which wins depends on their order
        narrowed,
        not no_links or behaviour.follow,
        behaviour.follow,
        behaviour.hidden,
        behaviour.ignored,
    )


def _plain(values: Sequence[Value]) -> str:
    """The pattern, or nothing if it is computed or has syntax that differs between programs."""
    text = values[0] if values and isinstance(values[0], str) else ""
    return "" if any(mark in text for mark in ("{", "\\", "[^", "[:")) or text[-1:] == "/" else text


def names_secret(ev: Evaluation, selection: Selection) -> bool:
    """Whether a name pattern asks for secret files in particular."""
    names = ev.context.places.secret.names
    return any(
        pattern.replace("*", "") in names
        or (not pattern.startswith("*.") and fnmatch.filter(names.patterns, pattern))
        for pattern in selection.includes
    )


def walk(
    ev: Evaluation, root: str, selection: Selection, thorough: bool = False
) -> Iterator[tuple[str, Kind]]:
    """The selected entries below a real folder.

    Unless `thorough`, it does not enter `.git` or rebuildable folders such as node_modules.
    """
    skipped = ev.context.places.rebuildable
    is_ignored = _ignore_rules(ev) if not selection.ignored else None
    includes = [pattern.lower() for pattern in selection.includes]
    pending, seen = [root], {root}
    while pending:
        folder = pending.pop()
        entries = ev.files.entries(folder) or {}
        ev.entries_left -= len(entries) + 1
        if ev.entries_left < 0:
            ev.unknown("Goes through more files than can be checked beforehand.")
            return
        for name, kind in entries.items():
            path = f"{folder}/{name}"
            included = any(fnmatch.fnmatchcase(name.lower(), pattern) for pattern in includes)
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in selection.excludes):
                continue
            # A pattern that names a file brings it back from among the hidden and the ignored.
            if not included and _is_passed_over(path, name, selection, is_ignored):
                continue
            followed = kind is Kind.LINK and selection.follow
            if followed or ((included or not includes) and (selection.links or kind != Kind.LINK)):
                yield path, kind
            below = resolve(ev.files, "/", path) if followed else path
            enters = followed and is_within(below, ev.context.workspace) and below not in seen
            if enters or (
                kind is Kind.FOLDER and (thorough or (name != ".git" and name not in skipped))
            ):
                seen.add(below)
                pending.append(below)


def _is_passed_over(
    path: str, name: str, selection: Selection, is_ignored: Callable[[str], bool] | None
) -> bool:
    if name[0] == "." and not selection.hidden:
        return True
    return is_ignored is not None and (name == ".git" or is_ignored(path))


def _ignore_rules(ev: Evaluation) -> Callable[[str], bool]:
    """The workspace's top `.gitignore`. Deeper ones are not read, which can only add findings."""
    from pathspec import GitIgnoreSpec  # slow to import, and seldom needed

    workspace = ev.context.workspace
    in_repository = ev.files.kind(workspace + "/.git") is not None
    contents = ev.files.read(workspace + "/.gitignore", 1 << 16) if in_repository else None
    rules = GitIgnoreSpec.from_lines((contents or b"").decode(errors="replace").splitlines())
    places = ev.context.places

    def is_ignored(path: str) -> bool:
        # Matching is slow, and only matters for what would be flagged.
        return places.is_secret(path, workspace) and rules.match_file(path[len(workspace) + 1 :])

    return is_ignored
