"""Searching files. RE2 never backtracks, so no pattern can hang the daemon."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import re2  # type: ignore[import-untyped]

from ecluse.api.file_requests import Search
from ecluse.api.file_results import FileError, Match, Matches, Problem, reporting
from ecluse.disk.nofollow import open_parent
from ecluse.disk.paths import between
from ecluse.files import ripgrep
from ecluse.files.reading import MAX_SECONDS, read_bytes, result_limit
from ecluse.files.walking import Predicate, browse, glob_filter
from ecluse.text.decoding import decode
from ecluse.workspace.git import GitEnvironment, GitError
from ecluse.workspace.repository import Repository
from ecluse_classifiers.files import Kind

MAX_MATCHES = 1000
MAX_SHOWN_BYTES = 500
# A match can cost the text's length times the pattern's size. These keep each one short, so that
# the time limit is looked at often.
_MAX_PATTERN_MEMORY = 1 << 20
_MAX_PROGRAM = 10_000
_WINDOW = 16 << 10
_OVERLAP = 4 << 10


def search(
    request: Search,
    banned: Predicate,
    secret: Predicate,
    git: GitEnvironment = (),
    secrets: Collection[str] | None = None,
) -> Matches:
    """Given all the `secrets` below the folder, it need not look at each file to count them."""
    pattern, wanted = _compile(request), glob_filter(request.glob)
    limit, deadline = result_limit(request.max_results, MAX_MATCHES), time.monotonic() + MAX_SECONDS
    matches: list[Match] = []
    skipped = 0
    with reporting(request.path):
        for path, real, folder in _files(request, banned, deadline, git, secrets):
            if not wanted(path):
                continue
            text = None if secret(real) else _text(os.path.basename(path), folder)
            skipped += text is None
            for line, shown in _matching_lines(pattern, text or b"", deadline):
                if len(matches) == limit:
                    return Matches(request.path, tuple(matches), True, skipped)
                matches.append(Match(path, line, shown))
    return Matches(request.path, tuple(matches), time.monotonic() > deadline, skipped)


def _compile(request: Search) -> Any:
    if not request.pattern or "\n" in request.pattern:
        raise FileError(Problem.INVALID, "The pattern must be one line, and not empty.")
    options = re2.Options()
    options.max_mem = _MAX_PATTERN_MEMORY
    options.case_sensitive = not request.ignore_case
    options.never_nl = options.never_capture = True
    options.log_errors = False
    source = re2.escape(request.pattern) if request.literal else request.pattern
    try:
        pattern = re2.compile(f"(?m){source}".encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "", 1)
        raise FileError(Problem.INVALID, f"The pattern is not valid RE2: {reason}") from error
    finally:
        re2.purge()  # its cache would hold on to the memory of each pattern
    if pattern.programsize > _MAX_PROGRAM:
        raise FileError(Problem.TOO_LARGE, "The pattern is too large.")
    return pattern


def _files(
    request: Search,
    banned: Predicate,
    deadline: float,
    git: GitEnvironment,
    secrets: Collection[str] | None,
) -> Iterator[tuple[str, str, int]]:
    """Each regular file's path to show, its real path, and its open folder."""
    root = request.path
    if os.path.isfile(root):
        with open_parent(root) as (folder, name):
            if not banned(root):
                yield name, root, folder
        return
    ignored = _ignored(root, git)
    is_wanted = _wanted(request, ignored, secrets)

    def is_left_out(path: str) -> bool:
        return not is_wanted(path) or path in ignored or banned(path)

    for path, kind, folder in browse(root, is_left_out):
        if time.monotonic() > deadline:
            return
        if kind is Kind.FILE:
            yield path, os.path.join(root, path), folder


def _wanted(request: Search, ignored: set[str], secrets: Collection[str] | None) -> Predicate:
    """Whether a file may match or is secret, or a folder leads to such a one."""
    found = None if secrets is None else ripgrep.candidates(request, ignored, MAX_SECONDS / 2)
    if found is None or secrets is None:
        return lambda _: True
    # Every secret counts as skipped, or the count would tell whether one matches.
    found.update(secrets)
    found.update([folder for path in found for folder in between(request.path, path)])
    folders = tuple(f"{path}/" for path in secrets if os.path.isdir(path))
    return lambda path: path in found or path.startswith(folders)


def _ignored(root: str, git: GitEnvironment) -> set[str]:
    """What git ignores below a folder. Naming an ignored folder is the way to search it."""
    with suppress(GitError):  # then more is searched, and secrets are left out all the same
        if repository := Repository.around(root, git):
            return repository.ignored_below(root)
    return set()


def _text(name: str, folder: int) -> bytes | None:
    """As UTF-8 with plain line ends. Empty for a binary file, and None if it cannot be read."""
    try:
        decoded = decode(read_bytes(name, folder))
    except OSError:
        return None
    return decoded.text.replace("\r\n", "\n").encode() if decoded else b""


def _matching_lines(pattern: Any, text: bytes, deadline: float) -> Iterator[tuple[int, str]]:
    position, counted, line = 0, 0, 1
    while position < len(text) and time.monotonic() <= deadline:
        end = position + _WINDOW
        match = pattern.search(text, position, end)
        if match is None:
            if end >= len(text):
                return
            position = text.rfind(b"\n", position, end) + 1 or end - _OVERLAP
            continue
        start = text.rfind(b"\n", 0, match.start()) + 1
        if start == len(text):
            return  # an empty match after the last line
        position = text.find(b"\n", match.start()) + 1 or len(text) + 1
        line += text.count(b"\n", counted, start)
        counted = start
        if position - start > MAX_SHOWN_BYTES:
            start = max(start, match.start() - MAX_SHOWN_BYTES // 4)
        yield line, text[start : min(position - 1, start + MAX_SHOWN_BYTES)].decode(errors="ignore")
