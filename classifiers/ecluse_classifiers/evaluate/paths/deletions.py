"""Tells the deletion of named files from that of a tree or a set."""

import re

from ecluse_classifiers.analysis import Access, Flag
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.paths.accesses import locate, touch
from ecluse_classifiers.evaluate.paths.walk import is_in_rebuildable
from ecluse_classifiers.places import is_within
from ecluse_classifiers.values import EVERYTHING, GlobMatch, Selection, Shape, Value

_holds_history = re.compile(r"\.git(?:/(?:objects|refs|logs|worktrees)(?:/.*)?)?$").search


def delete(ev: Evaluation, value: Value, tree: Selection | None) -> None:
    """A deletion, which is `recursive-delete` unless its files are named one by one."""
    path = touch(ev, Access.DELETE, value, tree, follow=False)
    if isinstance(value, str):
        # In a loop over a pattern, each round may spell its match, or a name made from it.
        is_one_of_many = ev.matches and path and ev.context.files.kind(path)
        if tree is None and type(value) is not GlobMatch and not is_one_of_many:
            return
    elif value.listing:
        tree = value.listing.selection
    elif tree is None and not value.many and not (ev.repeating and value.shape is Shape.ANY):
        return
    if _is_scratch(ev, path or value):
        return
    if ev.script and is_rebuildable(ev, path, tree or EVERYTHING):
        return
    if path is None:
        ev.flag(Flag.RECURSIVE_DELETE, "Deletes a set of files that is known only when it runs.")
    else:
        what = "which a pattern matches" if tree is None else "with what lies below it"
        message = f"Deletes {shown(ev.shorten(path))}, {what}."
        if tree is not None and tree.narrowed:
            message = f"Deletes the files that it selects below {shown(ev.shorten(path))}."
        ev.flag(Flag.RECURSIVE_DELETE, message, (path,), str(value))
        if _holds_history(path):
            ev.flag(Flag.GIT_DISCARD, "Deletes a repository's history.", (path,), str(value))


def _is_scratch(ev: Evaluation, value: Value) -> bool:
    """The session's own /tmp holds nobody's work. `mktemp` gives a path there."""
    if isinstance(value, str):
        return ev.context.is_scratch(value)
    path = locate(ev, value.guess, follow=False) if value.guess else None
    return value.shape is Shape.EXACT and path is not None and ev.context.is_scratch(path)


def is_rebuildable(ev: Evaluation, path: str | None, tree: Selection) -> bool:
    places = ev.context.places
    if tree.includes and all(name in places.build_output for name in tree.includes):
        return True
    if path is None or not is_within(path, ev.context.workspace):
        return path is not None and ev.context.is_scratch(path)
    names = path[len(ev.context.workspace) + 1 :].split("/")
    if is_in_rebuildable(ev, path):
        return True
    is_named = names[0] in places.build_output or names[-1] in places.build_output
    return is_named and not ev.facts.tracked([path])
