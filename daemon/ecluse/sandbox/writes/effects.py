"""What a system call does to each path that it reaches."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import Struct

from ecluse.disk.paths import descendants
from ecluse.sandbox.model import (
    Intent,
    RefusedError,
)
from ecluse.sandbox.process.notifications import CURRENT_FOLDER, Found, HeldCall
from ecluse.sandbox.writes.calls import EXCHANGE, Verb, WriteCall

_KINDS = {Verb.MAKE_FOLDER: stat.S_IFDIR, Verb.SYMLINK: stat.S_IFLNK}
_INTENTS = {
    **dict.fromkeys((Verb.MODE, Verb.OWNER, Verb.ATTRIBUTE), Intent.ATTRIBUTES),
    Verb.TIMES: Intent.TIMES,
    Verb.REMOVE: Intent.REMOVE,
}
_LISTING = os.R_OK | os.X_OK


class Effect(Struct, gc=False):
    """What a call does to one path."""

    path: str
    status: os.stat_result | None
    removes: bool = False
    #: The kind of file that is there afterwards, and where it comes from if it exists already.
    kind: int = 0
    source: str = ""
    is_moved: bool = False


def effects_of(call: WriteCall, matters: Callable[[str], bool]) -> Iterator[tuple[Effect, Intent]]:
    """`matters` says whether what lies below a folder at that path is of interest."""
    target, source, verb = call.target, call.source, call.verb
    if source is None or source.status is None:
        old_kind = stat.S_IFMT(target.status.st_mode) if target.status else stat.S_IFREG
        removes = verb is Verb.REMOVE
        kind = 0 if removes else _KINDS.get(verb, old_kind)
        yield (
            Effect(target.path, target.status, removes, kind),
            _INTENTS.get(verb, Intent.WRITE),
        )
    elif verb is Verb.LINK:
        kind = stat.S_IFMT(source.status.st_mode)
        yield Effect(target.path, None, False, kind, source.path), Intent.WRITE
    elif call.flags & EXCHANGE:
        moves = [
            *_moves(call.held, source, target, matters),
            *_moves(call.held, target, source, matters),
        ]
        yield from sorted(moves, key=lambda move: move[1] is not Intent.MOVE)
    else:
        yield from _moves(call.held, source, target, matters)


def _moves(
    held: HeldCall, old: Found, new: Found, matters: Callable[[str], bool]
) -> Iterator[tuple[Effect, Intent]]:
    """A folder takes along all that is in it."""
    assert old.status is not None
    found = [("", old.status)]
    if stat.S_ISDIR(old.status.st_mode) and (matters(old.path) or matters(new.path)):
        top = held.seen(old.path)
        found += [(path[len(top) :], os.lstat(path)) for path in descendants(top)]
    for below, status in found:
        if stat.S_ISDIR(status.st_mode) and not os.access(held.seen(old.path + below), _LISTING):
            raise RefusedError(errno.EACCES)  # nobody can tell what it holds
        kind, origin = stat.S_IFMT(status.st_mode), old.path + below
        yield Effect(origin, status, removes=True, is_moved=True), Intent.MOVE
        there = _status_below(held, new, below) if below else new.status
        yield Effect(new.path + below, there, False, kind, origin), Intent.WRITE


def _status_below(held: HeldCall, folder: Found, below: str) -> os.stat_result | None:
    """A folder that is in the way makes the rename fail, and keeps what it holds."""
    if folder.status is not None and stat.S_ISDIR(folder.status.st_mode):
        with suppress(OSError):
            found = held.find(CURRENT_FOLDER, folder.path + below, follow=False)
            return found.status if found.path == folder.path + below else None
    return None
