"""Walks the part of a tree that a program would reach."""

import fnmatch
import os.path
from collections.abc import Iterable, Iterator, Sequence

from ecluse_classifiers import files
from ecluse_classifiers.analysis import CHANGES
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
        behaviour.packs,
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

    def enters(folder: str) -> bool:
        name = folder.rpartition("/")[2]
        is_skipped = not thorough and (name == ".git" or ev.facts.is_rebuildable(folder))
        return not is_skipped and _passes(name, selection)

    tops = [root]
    for top in tops:
        for folder, entries in files.walk(top, ev.files.entries, enters):
            ev.entries_left -= len(entries) + 1
            if ev.entries_left < 0:
                ev.unknown("Goes through more files than can be checked beforehand.")
                return
            for name, kind in entries.items():
                if not _passes(name, selection):
                    continue
                path = f"{folder}/{name}"
                if kind is Kind.LINK and selection.follow:
                    yield path, kind
                    target = resolve(ev.files, "/", path)
                    if is_within(target, ev.context.workspace) and target not in tops:
                        tops.append(target)
                elif _is_chosen(name, selection) and (selection.links or kind != Kind.LINK):
                    yield path, kind


def selected(ev: Evaluation, root: str, paths: Iterable[str], selection: Selection) -> list[str]:
    """Those of the paths below a folder that a walk of it would reach."""
    reached = [
        path
        for path in paths
        if all(_passes(name, selection) for name in path[len(root) + 1 :].split("/"))
        and (_is_chosen(path.rpartition("/")[2], selection) or _holds_chosen(ev, path, selection))
    ]
    if selection.ignored or not reached or _overrides_git(ev, root):
        return reached
    # A pattern that names a file brings it back, and so does starting within what is ignored.
    ignored = ev.facts.ignored([root, *reached] if root != ev.context.workspace else reached)
    return [
        path for path in reached if path not in ignored or root in ignored or selection.includes
    ]


def is_in_rebuildable(ev: Evaluation, path: str) -> bool:
    """Whether the path is such a folder in the workspace, or lies in one."""
    while len(path) > len(ev.context.workspace):
        if ev.facts.is_rebuildable(path):
            return True
        path = path.rpartition("/")[0]
    return False


def _holds_chosen(ev: Evaluation, path: str, selection: Selection) -> bool:
    is_searched = ev.files.kind(path) is Kind.FOLDER and not path.endswith("/.git")
    return is_searched and any(walk(ev, path, selection))


def _overrides_git(ev: Evaluation, root: str) -> bool:
    """Ripgrep and fd have ignore files of their own, which can bring a file back. So can a change
    that the command has made to git's."""
    if any(e.access in CHANGES and e.path.endswith("/.gitignore") for e in ev.paths):
        return True
    names = (".ignore", ".rgignore", ".fdignore")
    texts = (
        ev.files.read(f"{top}/{n}", 1 << 16) for top in {root, ev.context.workspace} for n in names
    )
    return any(b"!" in text for text in texts if text)


def _passes(name: str, selection: Selection) -> bool:
    if any(fnmatch.fnmatchcase(name, pattern) for pattern in selection.excludes):
        return False
    is_shown = name[0] != "." or (selection.hidden and (selection.ignored or name != ".git"))
    return is_shown or (bool(selection.includes) and _is_chosen(name, selection))


def _is_chosen(name: str, selection: Selection) -> bool:
    includes = selection.includes
    return not includes or any(fnmatch.fnmatchcase(name.lower(), p.lower()) for p in includes)
