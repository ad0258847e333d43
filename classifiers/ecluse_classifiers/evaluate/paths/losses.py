"""Writes that lose as much as a deletion or a discard, although no file is removed."""

import os.path

from ecluse_classifiers.analysis import Access, Extent, Flag
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.paths.accesses import locate, locate_beforehand
from ecluse_classifiers.evaluate.paths.deletions import is_rebuildable
from ecluse_classifiers.files import Kind
from ecluse_classifiers.places import is_within
from ecluse_classifiers.values import (
    EVERYTHING,
    STORED,
    Computed,
    GlobMatch,
    Shape,
    Value,
    is_stored,
    text_of,
)

_RECENT_EFFECTS = 64


def check_replacing(ev: Evaluation, file: Value, emptied: bool = False) -> None:
    """The file's contents are thrown away, which is an edit only if it is named by itself."""
    if isinstance(file, Computed) and file.shape is not Shape.EXACT:
        if listing := file.listing or (file.spliced if emptied else None):
            rebuilt = ev.script and is_rebuildable(ev, None, listing.selection)
            lost = not rebuilt and (emptied or not _was_read(ev, None))
        else:  # any other computed name may well be that of a new file
            lost = emptied and file.shape is Shape.ANY and (file.many or ev.repeating)
        if lost:
            message = "Overwrites a set of files that is known only when it runs."
            ev.flag(Flag.RECURSIVE_DELETE, message)
        return
    text = text_of(file)
    is_matched = type(text) is GlobMatch or (text is not None and _is_loops_match(ev, text))
    path = locate(ev, text) if text and is_matched else None
    if text and path and ev.relinked and not _holds_work(ev, path):  # a link may take its place
        path = locate_beforehand(ev, text)
    if path and _holds_work(ev, path) and (emptied or not _was_read(ev, path)):
        message = f"Overwrites {shown(ev.shorten(path))}, which a pattern matches."
        ev.flag(Flag.RECURSIVE_DELETE, message, (path,))


def _is_loops_match(ev: Evaluation, path: str) -> bool:
    """Whether it spells the match that a loop over a pattern has reached."""
    return os.path.normpath(os.path.join(ev.state.cwd or "/", path)) in ev.matches


def _was_read(ev: Evaluation, path: str | None) -> bool:
    """Whether the new contents may come from the old ones. None stands for the paths of a list."""
    for effect in ev.paths[-_RECENT_EFFECTS:]:
        listed = path is None and effect.extent is not Extent.ONE
        if effect.access is Access.READ and (listed or effect.path == path):
            return True
    return False


def _holds_work(ev: Evaluation, path: str) -> bool:
    if ev.context.files.kind(path) is not Kind.FILE:
        return False
    return not (ev.script and is_rebuildable(ev, path, EVERYTHING))


def check_move(ev: Evaluation, origin: str, path: str) -> None:
    """Of the files that one command moves onto the same name, only the last is left."""
    ev.moves.pop(origin, None)
    earlier, span = ev.moves.get(path, (origin, None))
    ev.moves[path] = origin, ev.span
    if earlier != origin and span == ev.span and not ev.script and _holds_work(ev, earlier):
        flag_collision(ev, path)


def flag_collision(ev: Evaluation, path: str) -> None:
    message = f"Moves several files onto {shown(ev.shorten(path))}, so that only the last is left."
    ev.flag(Flag.RECURSIVE_DELETE, message, (path,))


def check_restoring(ev: Evaluation, path: str, contents: Value | None) -> None:
    """A file that gets git's copy of itself loses its changes, as with `git restore`."""
    if not is_stored(contents):
        return
    stored = contents.source.removeprefix(STORED)
    if path.endswith("/" + stored) and ev.context.files.kind(path) is Kind.FILE:
        message = f"Overwrites the uncommitted changes in {shown(ev.shorten(path))}."
        ev.flag(Flag.GIT_DISCARD, message, (path,))


def check_unpacking(ev: Evaluation, folder: str | None) -> None:
    """Git's own archive, unpacked where it came from, is a checkout of every file."""
    found = ev.facts.repository(folder) if folder and is_stored(ev.stdin) else None
    if found and found.worktree == folder:
        ev.flag(Flag.GIT_DISCARD, "Overwrites the uncommitted changes of the files it unpacks.")


def check_leaving(ev: Evaluation, source: Value, origin: str, path: str) -> None:
    """The sandbox's own /tmp is thrown away, with whatever is moved there."""
    if not ev.context.is_scratch(path) or not is_within(origin, ev.context.workspace) or ev.script:
        return
    is_tree = ev.context.files.kind(origin) is Kind.FOLDER
    if is_tree or (type(source) is GlobMatch and _holds_work(ev, origin)):
        message = f"Moves {shown(ev.shorten(origin))} to /tmp, which ends with the session."
        ev.flag(Flag.RECURSIVE_DELETE, message, (origin,))
