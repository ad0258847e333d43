"""Working out what an edit would change, without changing anything."""

import stat
from collections.abc import Iterable

from msgspec import Struct

from ecluse.api.changes import Diff
from ecluse.api.file_requests import Delete, Edit, Move, Patch, Write
from ecluse.api.file_results import FileError, Problem
from ecluse.files.locating import shown
from ecluse.files.patching import new_content
from ecluse.files.reading import MAX_FILE_BYTES
from ecluse.files.state import FileState, look
from ecluse.text.diffs import diff_file
from ecluse_classifiers.analysis import LiteralWrite
from ecluse_classifiers.places import is_within


class PreparedEdit(Struct, frozen=True):
    request: Edit
    targets: tuple[str, ...]
    fingerprint: str  # of the targets as they were when the diffs were made
    diffs: tuple[Diff, ...] = ()
    content: bytes = b""  # for a write or a patch
    failure: FileError | None = None  # held back until the change is applied


def prepare(request: Edit, workspace: str, confidential: bool = False) -> PreparedEdit:
    """With `confidential`, only `apply` tells that the change cannot be made.

    Otherwise an agent could learn what a secret file holds from which patches fit it.
    """
    targets = (request.path, request.destination) if isinstance(request, Move) else (request.path,)
    fingerprint = ""
    try:
        states = [look(path) for path in targets]
        fingerprint = fingerprint_of(states)
        diffs, content = _outcome(request, states, workspace)
    except FileError as error:
        if not confidential:
            raise
        note = f"This change will fail: {error}\n"
        diff = Diff(shown(request.path, workspace), note)
        return PreparedEdit(request, targets, fingerprint, (diff,), failure=error)
    return PreparedEdit(request, targets, fingerprint, diffs, content)


def fingerprint_of(states: Iterable[FileState]) -> str:
    return " ".join(state.fingerprint for state in states)


def literal_diffs(writes: Iterable[LiteralWrite], workspace: str) -> tuple[Diff, ...]:
    contents = literal_contents(writes).items()
    return tuple(_diff(shown(path, workspace), state, new) for path, (state, new) in contents)


def literal_contents(writes: Iterable[LiteralWrite]) -> dict[str, tuple[FileState, bytes]]:
    """Each file as it is, and what a command's heredocs and echoes would make of it."""
    by_path: dict[str, list[LiteralWrite]] = {}
    for write in writes:
        if not write.append:
            by_path.pop(write.path, None)
        by_path.setdefault(write.path, []).append(write)
    contents = {}
    for path, parts in by_path.items():
        try:
            state = look(path)
        except FileError:
            continue  # the command's own text shows what it tries to write
        if not state.mode or stat.S_ISREG(state.mode):
            kept = state.content if parts[0].append else None
            added = "".join(part.text for part in parts).encode(errors="surrogateescape")
            contents[path] = state, (kept or b"") + added
    return contents


def _outcome(
    request: Edit, states: list[FileState], workspace: str
) -> tuple[tuple[Diff, ...], bytes]:
    state = states[0]
    try:
        if isinstance(request, Write | Patch):
            content = _written(request, state)
            return (_diff(shown(request.path, workspace), state, content),), content
        if not state.mode:
            raise FileError(Problem.NOT_FOUND, "No such file or directory")
        if isinstance(request, Delete):
            if state.entries and not request.recursive:
                raise FileError(Problem.INVALID, "Is a folder that is not empty; set `recursive`")
            is_file = stat.S_ISREG(state.mode)
            return (_diff(shown(request.path, workspace), state, None),) if is_file else (), b""
        replaced = states[1]
        _check_move(request, state, replaced)
        label = shown(request.destination, workspace)
        return (_diff(label, replaced, state.content),) if replaced.mode else (), b""
    except FileError as error:
        raise FileError(error.problem, f"{request.path}: {error}") from error


def _written(request: Write | Patch, state: FileState) -> bytes:
    if state.mode and not stat.S_ISREG(state.mode):
        raise FileError(Problem.INVALID, "Is not a regular file")
    if state.mode and state.content is None:
        message = f"Cannot be read, or is larger than {MAX_FILE_BYTES >> 20} MiB"
        raise FileError(Problem.TOO_LARGE, message)
    return new_content(request, state.content)


def _check_move(request: Move, source: FileState, replaced: FileState) -> None:
    if is_within(request.destination, request.path):
        raise FileError(Problem.INVALID, "Cannot be moved onto or into itself")
    if replaced.mode and (stat.S_ISDIR(replaced.mode) or stat.S_ISDIR(source.mode)):
        message = f"{request.destination} exists, and only a file can replace a file"
        raise FileError(Problem.EXISTS, message)
    if replaced.mode and not request.overwrite:
        raise FileError(Problem.EXISTS, f"{request.destination} exists")


def _diff(label: str, state: FileState, new: bytes | None) -> Diff:
    if state.mode and state.content is None:
        return Diff(label, "What is there now cannot be shown.\n", cut=True)
    return diff_file(label, state.content, new)
