"""Follows a word that names a path, known or computed, to the real paths that it reaches."""

import fnmatch
import glob
import os.path
import re
from collections.abc import Iterable

from msgspec import structs

from ecluse_classifiers.analysis import CHANGES, Access, Extent, Flag, PathEffect
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.paths.effects import VERBS, is_disk, record
from ecluse_classifiers.evaluate.paths.overlay import resolve
from ecluse_classifiers.evaluate.paths.walk import is_in_rebuildable, names_secret, selected, walk
from ecluse_classifiers.files import Kind
from ecluse_classifiers.places import is_within
from ecluse_classifiers.values import (
    Computed,
    FoundPaths,
    GlobMatch,
    Selection,
    Shape,
    Value,
    as_file,
    joined,
)

_MAX_PATH = 4096  # the kernel refuses a longer one
_descriptor = re.compile(r"/(?:dev|proc/self)/fd/(\d+)|/dev/(stdin)").fullmatch
#: A name that xargs or an unquoted substitution would read as something else.
_misleading_name = re.compile(r"""^-|\s$|\s[-./]|['"\\]""").search


def locate(ev: Evaluation, path: str, follow: bool = True) -> str | None:
    """The real path, if the folder that it is relative to is known."""
    folder, workspace = ev.state.cwd, ev.context.workspace
    if path[:1] == "/":
        if path.startswith(workspace + "/") and "/proc/" not in path:
            return resolve(ev.files, workspace, "." + path[len(workspace) :], follow)
        return resolve(ev.files, folder or workspace, path, follow)
    return None if folder is None else resolve(ev.files, folder, path, follow)


def locate_beforehand(ev: Evaluation, path: str, follow: bool = True) -> str:
    """The real path, without the links that the command itself makes."""
    return resolve(ev.context.files, ev.state.cwd or "/", path, follow)


def kind_of(ev: Evaluation, value: Value) -> Kind | None:
    path = locate(ev, value) if isinstance(value, str) and len(value) < _MAX_PATH else None
    return None if path is None else ev.files.kind(path)


def touch(
    ev: Evaluation,
    access: Access,
    value: Value,
    tree: Selection | None = None,
    follow: bool = True,
) -> str | None:
    """Record an access to a path, or to the selected part of its tree. Returns the real path."""
    if not isinstance(value, str):
        if value.pipe:
            return touch(ev, access, as_file(value), tree, follow)
        _touch_computed(ev, access, value, tree, follow)
        return None
    if not value or len(value) >= _MAX_PATH:
        return None
    if value[:5] in ("/dev/", "/proc") and _is_stream(ev, access, value):
        return None
    path = locate(ev, value, follow)
    if path is None:
        _unknown_path(ev, access, f"{shown(value)} in a folder that is computed", tree is not None)
        return None
    if type(value) is GlobMatch and not _note_glob(ev, access, value, path, tree):
        return path
    named = value if value[0] == "/" else f"{ev.state.cwd or ''}/{value}"
    named = path if named == path else os.path.normpath(named).replace("//", "/")
    extent = Extent.ONE if tree is None else Extent.SOME if tree.narrowed else Extent.ALL
    for candidate in _candidates(ev, value, path, named, follow) if ev.relinked else (path,):
        record(ev, access, candidate, named, extent, value)
    if tree is not None:
        _touch_tree(ev, access, path, tree)
    if access in CHANGES:
        _note_change(ev, access, path)
    return path


def _candidates(ev: Evaluation, value: str, path: str, named: str, follow: bool) -> set[str]:
    """Where the path leads if the command's own links have been made, or not yet, or removed."""
    return {path, named, locate_beforehand(ev, value, follow)}


def _is_stream(ev: Evaluation, access: Access, path: str) -> bool:
    if access in (Access.DELETE, Access.ATTRIBUTES):
        return False
    descriptor = _descriptor(path)
    # Such a path opens the file behind the descriptor anew, whatever the descriptor was opened for.
    if descriptor and access is Access.WRITE:
        number = descriptor[1] or "0"
        if number == "0" or number in ev.input_descriptors:
            ev.unknown(f"Writes to {shown(path)}, which is whatever file is open for reading.")
    return bool(descriptor) or path in ev.context.places.harmless


def _note_change(ev: Evaluation, access: Access, path: str) -> None:
    kind = ev.files.kind(path)
    if access is not Access.WRITE:
        ev.files.endangered.add(path)
    if kind is Kind.LINK:
        ev.relinked = True
    elif access is Access.WRITE and kind is None:
        ev.files.make(path, Kind.FILE)


def _note_glob(
    ev: Evaluation, access: Access, match: GlobMatch, path: str, tree: Selection | None
) -> bool:
    """Judge the pattern that a path came from. False if the path itself needs no record."""
    if access in (Access.DELETE, Access.ATTRIBUTES) and match.whole is not None:
        folder = locate(ev, match.whole) or "/"
        named = os.path.normpath(os.path.join(ev.state.cwd or "/", match.whole))
        whole = not tree.narrowed if tree else _is_flat_program_folder(ev, access, named)
        record(ev, access, folder, named, Extent.ALL if whole else Extent.SOME)
    # A folder that `grep x *` comes across has no contents to read.
    return not (access is Access.READ and tree is None and ev.files.kind(path) is Kind.FOLDER)


def _is_flat_program_folder(ev: Evaluation, access: Access, folder: str) -> bool:
    """`rm /usr/bin/*` needs no -r to delete every program."""
    return access is Access.DELETE and folder in ev.context.places.program_folders


def _touch_tree(ev: Evaluation, access: Access, root: str, tree: Selection) -> None:
    """Record what deserves a flag among the entries below a folder."""
    context = ev.context
    is_open = is_within(root, context.workspace) or context.is_scratch(root)
    if not is_open and not ev.facts.further_folder(root):
        if access is not Access.LIST and is_within(context.places.home, root) and tree.hidden:
            ev.flag(Flag.SECRET, f"{VERBS[access]} the home folder, which holds credentials.")
        return
    sees_secrets = not context.sandboxed or tree.copied or names_secret(ev, tree)
    exposed = access is Access.READ and sees_secrets
    if exposed or access in CHANGES:
        for path in _notable_below(ev, access, root, tree):
            extent = Extent.ALL if ev.files.kind(path) is Kind.FOLDER else Extent.ONE
            record(ev, access, path, path, extent)
    for path, kind in walk(ev, root, tree, thorough=access is Access.WRITE) if tree.follow else ():
        if kind is Kind.LINK:
            target = resolve(ev.files, "/", path)
            record(ev, access, target, path, Extent.SOME)
            if is_within(target, context.workspace) and not is_within(target, root):
                _touch_tree(ev, access, target, structs.replace(tree, follow=False))


def _notable_below(ev: Evaluation, access: Access, root: str, tree: Selection) -> list[str]:
    """The secrets that it reaches and, if it changes them, the protected paths."""
    facts, changes = ev.facts, access in CHANGES
    found: list[str] = []
    if ev.context.files.kind(root) is Kind.FOLDER:
        found += facts.secrets_below(root)
        if access is Access.DELETE:  # a build puts its copies there again
            found = [path for path in found if not is_in_rebuildable(ev, path)]
        found += facts.protected_below(root) if changes else ()
    found = selected(ev, root, found, tree)
    if ev.files.copies or (changes and ev.files.made):  # which the workspace does not have yet
        new = (path for path, _ in walk(ev, root, tree) if not ev.context.files.kind(path))
        found += [
            path for path in new if facts.is_secret(path) or (changes and facts.protection(path))
        ]
    return found


def _touch_computed(
    ev: Evaluation, access: Access, value: Computed, tree: Selection | None, follow: bool
) -> None:
    if value.listing and value.listing.cwd == ev.state.cwd:
        _touch_listing(ev, access, value.listing, tree, follow)
        return
    if value.guess is not None:
        touch(ev, access, value.guess, tree, follow=access is not Access.DELETE)
        if value.shape is Shape.EXACT:
            return
        folder, name = os.path.split(value.guess)
        if value.shape is Shape.NUMBER and len(value.prefix) >= len(folder):
            _touch_numbered(ev, access, folder, re.sub(r"\d+", "*", glob.escape(name)), tree)
            return
        if value.shape is not Shape.ANY and access is Access.LIST:
            return
    folder = value.prefix.rpartition("/")[0]
    path = locate(ev, folder) if folder and folder != "/tmp" else None
    if path and not is_within(path, ev.context.workspace):
        record(ev, access, path, path, Extent.SOME)
    _unknown_path(ev, access, "a path that is computed", tree is not None or value.many)


def _touch_numbered(
    ev: Evaluation, access: Access, folder: str, pattern: str, tree: Selection | None
) -> None:
    """A name with a computed number, such as `log$RANDOM`, may be any like it in its folder."""
    if (path := locate(ev, folder or ".")) is None:
        return  # the guess has been found unknown already
    record(ev, access, path, path, Extent.SOME)
    names = ev.files.entries(path) or {}
    ev.steps -= len(names) // 100
    for name in () if ev.exhausted() else fnmatch.filter(names, pattern):
        touch(ev, access, os.path.join(folder, name), tree, follow=access is not Access.DELETE)


def _unknown_path(ev: Evaluation, access: Access, what: str, several: bool) -> None:
    ev.unknown(f"{VERBS[access]} {'all of ' if several else ''}{what} when it runs.")


def _touch_listing(
    ev: Evaluation, access: Access, listing: FoundPaths, tree: Selection | None, follow: bool = True
) -> None:
    """An access to each path that another program lists, which follows those that are links."""
    selection = listing.selection
    ev.steps -= len(listing.roots)
    for root in listing.roots[:1] if ev.exhausted() else listing.roots:
        path = touch(ev, access, root, selection, follow=selection.follow)
        if path is None or not (
            is_within(path, ev.context.workspace) or ev.facts.further_folder(path)
        ):
            continue
        if tree is not None and selection.narrowed and access is not Access.DELETE:
            _touch_tree(ev, access, path, tree)
        _check_name(ev, root)
        for entry, kind in walk(ev, path, selection):
            _check_name(ev, os.path.basename(entry))
            if kind is Kind.LINK and access is not Access.DELETE and (follow or access in CHANGES):
                target = resolve(ev.files, "/", entry)
                # A folder has names to list, but no contents to read or write.
                if tree or access is Access.LIST or ev.files.kind(target) is not Kind.FOLDER:
                    record(ev, access, target, entry, Extent.ONE)


def _check_name(ev: Evaluation, name: str) -> None:
    if _misleading_name(name):
        ev.unknown(f"The name {shown(name)} may be split or taken for an option.")


def write_beside(ev: Evaluation, path: Value, suffixes: Iterable[Value]) -> None:
    for suffix in suffixes:
        if suffix != "" and path not in ("", "-"):
            touch(ev, Access.WRITE, joined([path, suffix]))


def guard_settings_folder(ev: Evaluation, path: str | None) -> None:
    """Flag a folder such as `.claude` whose contents are replaced by ones that are not known."""
    if path and os.path.basename(path) in ev.context.places.protected_parents:
        message = f"Can replace the settings in {shown(ev.shorten(path))}."
        ev.flag(Flag.PROTECTED_PATH, message, (path,))


def fill(ev: Evaluation, folder: Value) -> str | None:
    """Writes to files below a folder that are not named one by one."""
    path = touch(ev, Access.WRITE, folder)
    if path:
        ev.paths.append(PathEffect(Access.WRITE, path, path, Extent.SOME, ev.span, ev.invocation))
        if ev.files.made.get(path) is Kind.FILE:
            ev.files.make(path, Kind.FOLDER)
    return path


def mention(ev: Evaluation, value: Value) -> None:
    """Text that may be a path: a read where it names one that exists, or leads out."""
    if not isinstance(value, str):
        if value.shape in (Shape.ANY, Shape.EXACT):
            touch(ev, Access.READ, value)
        return
    path = locate(ev, value) if 0 < len(value) < _MAX_PATH and "\n" not in value else None
    if path is None or (path == "/tmp" and ev.context.sandboxed):
        return
    places, workspace = ev.context.places, ev.context.workspace
    if is_within(path, workspace):
        meant = ev.files.kind(path) is not None
    else:
        # `/api/users` and `/` are more often text than paths.
        meant = value[0] != "/" or is_within(path, places.home)
        meant = meant or (path != "/" and ev.files.kind(path) is not None) or is_disk(ev, path)
    if meant:
        touch(ev, Access.READ, value)
