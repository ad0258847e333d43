"""What git shows from a repository's own store, which no mount of the sandbox can hide."""

import os.path
import re
from collections.abc import Sequence

from msgspec.structs import replace

from ecluse_classifiers.analysis import Access, Extent, Flag, GitRead
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.paths.accesses import locate
from ecluse_classifiers.evaluate.paths.effects import record
from ecluse_classifiers.evaluate.roles import repository
from ecluse_classifiers.evaluate.roles.call_state import CallState
from ecluse_classifiers.places import is_within
from ecluse_classifiers.values import Value

_PATH_IN_REVISION = re.compile(r"(?::[0-3]?|(?:[^:{]|\{[^}]*\})+):?(?<=:)(?![/!^(])(.*)", re.S)
_MAGIC = re.compile(r":(?:\(([^)]*)\)|([/!^]*):?)(.*)", re.S)
_MOST_READS = 64
_SHORT_MAGIC = {"/": "top", "!": "exclude", "^": "exclude"}


def show(current: CallState, what: Value) -> None:
    """docs/programs.md lists what a call can show."""
    ev, folder = current.ev, current.ev.state.cwd or current.ev.context.workspace
    if what == "settings":
        for path in ev.facts.git_login_files(folder):
            # A sandbox gets the user's own settings without their logins.
            if not ev.context.sandboxed or "/.git/" in path:
                message = f"Can print the login in {shown(ev.shorten(path))}."
                ev.flag(Flag.SECRET, message, (path,))
    elif what != "unlimited" and (top := repository.work_tree(ev, folder)):
        touched = {value for value, _ in current.behaviour.touches}
        files, rest = _reads(current, top, what == "work-tree")
        if what == "objects":  # of a commit it shows no file, but any revision may be one
            rest = rest and replace(rest, excluded=(top,))
        elif what not in ("history", "work-tree") or "unlimited" in touched:
            rest = GitRead(top)
        _record(ev, [*files, rest] if rest else files, what == "work-tree")


def clone(current: CallState, source: Value) -> None:
    ev = current.ev
    path = locate(ev, source.removeprefix("file://")) if isinstance(source, str) else None
    is_local = path is not None and ev.files.kind(path) is not None
    if path and is_local and (top := repository.work_tree(ev, path)):
        _record(ev, [GitRead(top)], work_tree=False)


def _record(ev: Evaluation, reads: list[GitRead], work_tree: bool) -> None:
    placed = (replace(read, span=ev.span, invocation=ev.invocation) for read in reads)
    ev.git_reads += tuple(read for read in placed if read not in ev.git_reads)
    if len(ev.git_reads) > _MOST_READS:
        whole = {each.worktree: GitRead(each.worktree, span=each.span) for each in ev.git_reads}
        ev.git_reads = tuple(whole.values())
    # What is committed is a fixture, unless a policy calls it secret.
    if work_tree or ev.context.places.added_secret.patterns:
        for path in ev.facts.tracked_secrets():
            is_shown = work_tree or ev.context.places.added_secret.match(path)
            if is_shown and any(read.reaches(path) for read in reads):
                record(ev, Access.READ, path, path, Extent.ONE)


def _reads(current: CallState, top: str, work_tree: bool) -> tuple[list[GitRead], GitRead | None]:
    """What operands such as `HEAD:src` name, and what it shows besides."""
    call, cwd = current.call, current.ev.state.cwd
    words = [word for word in call.operands if isinstance(word, str)]
    if cwd is None or call.computed or len(words) < len(call.operands):
        return [], GitRead(top)
    end = len(words) if call.separator is None else call.separator
    roles = current.behaviour.operands.first if current.behaviour.operands else ()
    revisions, specs, reads = [], words[end:], []
    for index, word in enumerate(words[:end]):
        role = roles[index] if index < len(roles) else ""
        if role and "revision" not in role:  # such as grep's pattern
            continue
        if found := _PATH_IN_REVISION.fullmatch(word):
            start = cwd if found[1].startswith(("./", "../")) else top
            reads.append(GitRead(top, (os.path.normpath(f"{start}/{found[1]}"),)))
        elif not role and call.separator is None and _is_pathspec(current.ev, word):
            specs.append(word)
        else:
            revisions.append(word)
    if reads and not revisions and not (work_tree and len(reads) < 2):
        return reads, None
    return reads, GitRead(top, *_limits(specs, cwd, top), tuple(revisions))


def _is_pathspec(ev: Evaluation, word: str) -> bool:
    """Without `--`, git refuses a word that is both a file and a revision."""
    return word[:1] == ":" or ev.files.kind(locate(ev, word, follow=False) or "") is not None


def _limits(specs: Sequence[str], cwd: str, top: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The paths and patterns that are included, and those that are excluded."""
    included: list[str] = []
    excluded: list[str] = []
    for spec in specs:
        magic = set[str]()
        if found := _MAGIC.fullmatch(spec):
            magic = {*(found[1] or "").split(","), *map(_SHORT_MAGIC.__getitem__, found[2] or "")}
            spec = found[3]
        path = os.path.normpath(os.path.join(top if "top" in magic else cwd, spec))
        # Git and fnmatch read escapes and classes differently.
        is_understood = magic <= {"", "top", "exclude"} and not re.search(r"\\|\[[:^]", spec)
        if is_understood and is_within(path, top):
            (excluded if "exclude" in magic else included).append(path)
        elif "exclude" not in magic:
            included.append(top)
    return tuple(included), tuple(excluded)
