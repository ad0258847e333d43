"""Copying, moving and linking: effects at both ends, and what later parts of the command see."""

import os.path

from msgspec import structs

from ecluse_classifiers.analysis import Access, Extent
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.paths.accesses import (
    fill,
    guard_settings_folder,
    kind_of,
    locate,
    touch,
)
from ecluse_classifiers.evaluate.paths.effects import record
from ecluse_classifiers.evaluate.paths.losses import (
    check_leaving,
    check_move,
    check_replacing,
    check_restoring,
    flag_collision,
)
from ecluse_classifiers.evaluate.paths.overlay import resolve
from ecluse_classifiers.evaluate.paths.walk import walk
from ecluse_classifiers.evaluate.shell.streams import Destination, deliver
from ecluse_classifiers.files import Kind
from ecluse_classifiers.places import is_within
from ecluse_classifiers.values import EVERYTHING, ON_PATH, Selection, Value, as_file, stand_in

#: The roles of a source. `copy-path` keeps its folders, and `relative-symlink` finds it from here.
WAYS = ("copy", "copy-path", "move", "hardlink", "symlink", "relative-symlink")
_MOVED = Selection(copied=True)
#: Each source with its role.
Sources = list[tuple[str, Value]]


def transfer(
    ev: Evaluation, sources: Sources, target: Value | None, into: bool, tree: Selection | None
) -> list[str]:
    """Send the sources to the target, or with `into` and a folder for a target, into it.

    Returns the paths that they get.
    """
    for how, source in sources:
        _take(ev, how, source, tree)
    if target is None:
        return []
    target = as_file(target)
    if not isinstance(target, str) or not sources:
        touch(ev, Access.WRITE, target)
    if sources and (type(target) is not str or ev.matches):
        check_replacing(ev, target, emptied=sources[0][1] == "/dev/null")
    place = stand_in(target)
    written = [] if place is None else _send(ev, sources, place, into, tree)
    if ev.relinked and not isinstance(target, str):
        ev.unknown("A link may get a name that is computed.")
    return written


def _send(
    ev: Evaluation, sources: Sources, target: str, into: bool, tree: Selection | None
) -> list[str]:
    is_folder = kind_of(ev, target) is Kind.FOLDER or target.endswith("/") or len(sources) > 1
    written = []
    for how, source in sources:
        if how == "copy" and not (into and is_folder):  # where the source's name is not kept
            source = as_file(source)
        if not isinstance(source, str):
            several = source.many or source.listing or (ev.repeating and not source.guess)
            if how != "move" or not several or is_folder:
                fill(ev, target)
            elif path := touch(ev, Access.WRITE, target):
                flag_collision(ev, path)
            if source.source == ON_PATH and source.guess and (path := locate(ev, target)):
                ev.files.copy(f"/usr/bin/{source.guess}", path)  # which says what program it is
            ev.unknown(f"Puts files whose names are computed in {shown(target)}.")
            continue
        if how == "copy-path":
            how, paths = "copy", [f"{target}/{source}"]
        else:
            paths = _landings(ev, how, source, target, tree) if into and is_folder else [target]
        if how == "relative-symlink":
            how, source = "symlink", locate(ev, source) or source
        for path in paths:
            _put(ev, how, source, path, tree)
        written += paths
    return written


def _landings(
    ev: Evaluation, how: str, source: str, folder: str, tree: Selection | None
) -> list[str]:
    """Where a source that is sent into a folder may land."""
    inside = os.path.join(folder, os.path.basename(source.rstrip("/")))
    # After a slash, rsync and BSD's cp copy a folder's entries, not the folder.
    merges = tree is not None and source.endswith("/")
    # With -n or -T, a link to a folder is itself replaced.
    replaces = how != "copy" and ev.files.kind(locate(ev, folder, follow=False) or "") is Kind.LINK
    return [inside, folder] if merges or replaces else [inside]


def _take(ev: Evaluation, how: str, source: Value, tree: Selection | None) -> None:
    if how in ("copy", "copy-path"):
        touch(ev, Access.READ, source, tree and structs.replace(tree, copied=True))
    elif how == "hardlink":
        # The file can afterwards be read and changed under a name that says nothing of it.
        touch(ev, Access.READ, source)
        touch(ev, Access.WRITE, source)
    elif how == "move":
        path = locate(ev, source, follow=False) if isinstance(source, str) else None
        whole = path is None or ev.files.kind(path) is Kind.FOLDER
        for access in (Access.DELETE, Access.READ):
            touch(ev, access, source, _MOVED if whole else None, follow=False)


def _put(ev: Evaluation, how: str, source: str, target: str, tree: Selection | None) -> None:
    origin = locate(ev, source, follow=how == "copy" and tree is None)
    kind = Kind.LINK if how == "symlink" else ev.files.kind(origin) if origin else None
    path = touch(ev, Access.WRITE, target, follow=how == "copy")
    if path is None:
        return
    if how == "move" and origin:
        check_leaving(ev, source, origin, path)
    if how == "copy" and (source in ev.piped or source == "/dev/stdin"):
        deliver(ev, Destination(path), ev.piped.get(source, ev.stdin))
    if kind is Kind.LINK:
        ev.relinked = True
        _check_new_link(ev, path, source if how == "symlink" else None)
    if how == "symlink":
        _check_link_target(ev, resolve(ev.files, os.path.dirname(path), source))
        ev.files.link(path, source)
    elif origin and kind is Kind.FOLDER and (tree or how == "move"):
        _put_tree(ev, origin, path, tree or EVERYTHING)
    elif origin and kind is not Kind.FOLDER:
        ev.files.copy(origin, path)
        if origin in ev.contents:
            check_restoring(ev, path, ev.contents[origin])
            ev.contents[path] = ev.contents[origin]
        if how == "move":
            check_move(ev, origin, path)


def _check_new_link(ev: Evaluation, path: str, target: str | None) -> None:
    guard_settings_folder(ev, path)
    if ev.files.links.get(path, target) != target and target is not None:
        ev.unknown(f"The link {shown(ev.shorten(path))} gets more than one target.")


def _check_link_target(ev: Evaluation, path: str) -> None:
    """Programs that are not looked into would follow the link without a word."""
    secret = ev.facts.is_secret(path)
    record(ev, Access.READ if secret else Access.LIST, path, path, Extent.ONE)


def _put_tree(ev: Evaluation, origin: str, path: str, tree: Selection) -> None:
    """Judge each entry by the place that it lands in."""
    facts, workspace = ev.facts, ev.context.workspace
    guard_settings_folder(ev, fill(ev, path))
    if not is_within(origin, workspace):
        return
    merging = bool(ev.files.entries(path))
    for entry, kind in list(walk(ev, origin, tree)):
        named = path + entry[len(origin) :]
        landing = (locate(ev, named) if merging else None) or named
        # A fixture's copy is no more secret than the fixture.
        is_secret = facts.is_secret(landing) and (ev.files.kind(landing) or facts.is_secret(entry))
        special = facts.protection(landing) or is_secret
        if special or landing != named:
            record(ev, Access.WRITE, landing, named, Extent.ONE)
        ev.relinked |= kind is Kind.LINK
    if not is_within(path, origin):
        ev.files.copy(origin, path)
