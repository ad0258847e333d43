"""Tells a version of a protected file that was in the repository from one that a command put there.

It goes by lines, so that a merge of two such versions counts as one, whatever its line ends.
"""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterable

from msgspec import Struct

from ecluse.sandbox.writes.memory import WriteMemory
from ecluse.workspace.repository import Repository
from ecluse_classifiers.files import RealFileSystem
from ecluse_classifiers.places import is_within

LARGEST = 16 << 20
_LARGEST_INDEX = 1 << 30
_CONFLICT_MARK = re.compile(rb"(?:<{7}|>{7}|\|{7}) [\w /.()^~:-]*|={7}")
_CHANGES = ("log", "--stdin", "--format=", "--raw", "--no-abbrev", "--no-renames", "--root", "-m")
_NEW_OBJECTS = re.compile(r"/objects/(?:([0-9a-f]{2})/([0-9a-f]{38,62})|pack/[^/]+\.idx)$")
_FILES = RealFileSystem()


class _Start(Struct, frozen=True):
    """A repository as the command found it."""

    commits: list[bytes]
    staged: dict[str, str]
    #: The loose objects and the packs' indexes that it has written since.
    stored: set[str]


class GitVersions:
    """For one command. Each method that asks git raises GitError if it gets no answer."""

    def __init__(self, memory: WriteMemory, protected: Collection[str], fetches: bool) -> None:
        """A command that `fetches` may also use what its remotes have."""
        self._memory, self._protected, self._fetches = memory, protected, fetches
        self._starts: dict[Repository, _Start] = {}
        #: The lines that each file has had on disk.
        self._seen: dict[str, set[bytes]] = {}

    def note_start(self, repository: Repository) -> None:
        """Call it before the first change to a repository by what could forge a version."""
        if repository not in self._starts:
            own = [path for path in self._protected if path.startswith(f"{repository.worktree}/")]
            self._starts[repository] = _Start(_tips(repository), repository.tracked(own), set())

    def note_stored(self, repository: Repository, path: str) -> None:
        """A commit that no reference leads to can be checked out too."""
        if (start := self._starts.get(repository)) and _NEW_OBJECTS.search(path):
            start.stored.add(path)

    def note_replaced(self, path: str, text: bytes) -> None:
        self._seen.setdefault(path, set()).update(_lines(text))

    def has_replaced_within(self, path: str) -> bool:
        """Whether git has changed the file, or one in the folder, earlier in this command."""
        return any(is_within(each, path) for each in self._seen)

    def allows(self, repository: Repository, path: str, text: bytes) -> bool:
        new = _lines(text) - self._seen.get(path, set())
        name = os.path.relpath(path, repository.worktree)
        if not self._memory.planted(name).isdisjoint(map(_digest, new)):
            return False
        start = self._start_of(repository)
        return start is None or not self._foreign(repository, start, path, new)

    def remember_planted(self, is_protected: Callable[[str], bool]) -> None:
        """What it has staged or committed must not be checked out by a later command either."""
        planted: dict[str, set[str]] = {}
        for repository, start in self._starts.items():
            if not repository.exists:
                continue
            known = [b"^" + commit for commit in self._commits(repository, start)]
            found = _changes(
                repository, [*_tips(repository), *_commits_in(repository, start.stored), *known]
            )
            staged = (each.partition("\t") for each in repository.ask("ls-files", "--stage", "-z"))
            found += [(name, info.split()[1]) for info, _, name in staged]
            for name, blob in dict.fromkeys(found):
                path = f"{repository.worktree}/{name}"
                if start.staged.get(path) == blob or not is_protected(path):
                    continue
                new = _blob_lines(repository, [blob.encode()]) - self._seen.get(path, set())
                new -= _lines(_FILES.read(path, LARGEST) or b"")
                if foreign := self._foreign(repository, start, path, new):
                    planted.setdefault(name, set()).update(map(_digest, foreign))
        if planted:
            self._memory.keep_planted(planted)

    def _start_of(self, repository: Repository) -> _Start | None:
        """A worktree that the command has added counts as its repository."""
        same = (s for r, s in self._starts.items() if r.common_folder == repository.common_folder)
        return self._starts.get(repository) or next(same, None)

    def _commits(self, repository: Repository, start: _Start) -> list[bytes]:
        if not self._fetches:
            return start.commits
        fetched = (_FILES.read(f"{repository.git_folder}/FETCH_HEAD", LARGEST) or b"").splitlines()
        remote = repository.run("rev-list", "--no-walk", "--remotes").split()
        return [*start.commits, *remote, *(line.partition(b"\t")[0] for line in fetched)]

    def _foreign(
        self, repository: Repository, start: _Start, path: str, lines: set[bytes]
    ) -> set[bytes]:
        """Those of the lines that no version had. The long way through history comes last."""
        name, commits = os.path.relpath(path, repository.worktree), self._commits(repository, start)
        if lines and "\n" not in name:
            tips = [commit + b":" + os.fsencode(name) for commit in commits]
            lines = lines - _blob_lines(repository, [start.staged.get(path, "").encode(), *tips])
        if lines and commits:
            past = {blob.encode() for _, blob in _changes(repository, commits, name)}
            lines = lines - _blob_lines(repository, past)
        return lines


def _tips(repository: Repository) -> list[bytes]:
    return repository.run("rev-list", "--no-walk", "--all", "--reflog").split()


def _commits_in(repository: Repository, files: Iterable[str]) -> list[bytes]:
    objects = []
    for path in files:
        if (loose := _NEW_OBJECTS.search(path)) and loose[1]:
            objects.append((loose[1] + loose[2]).encode())
        elif index := _FILES.read(path, _LARGEST_INDEX):
            objects += [
                each.split()[1] for each in repository.run("show-index", stdin=index).splitlines()
            ]
    return _of_kind(repository, objects, b"commit") if objects else []


def _of_kind(repository: Repository, objects: Iterable[bytes], kind: bytes) -> list[bytes]:
    listed = repository.run("cat-file", "--batch-check", stdin=b"\n".join(objects) + b"\n")
    return re.findall(rb"^(\w+) %s " % kind, listed, re.MULTILINE)


def _changes(repository: Repository, commits: list[bytes], *names: str) -> list[tuple[str, str]]:
    """The names and blobs that these commits and their ancestors bring."""
    if not commits:
        return []
    asked = "--literal-pathspecs", *_CHANGES, "--no-show-signature", "--full-history", "-z", "--"
    listed = repository.run(*asked, *names, stdin=b"\n".join(commits) + b"\n")
    found = re.findall(rb":\d+ \d+ \w+ (\w+) \w+\0([^\0]*)\0", listed)
    return [(os.fsdecode(name), blob.decode()) for blob, name in found]


def _blob_lines(repository: Repository, objects: Iterable[bytes]) -> set[bytes]:
    blobs = set(_of_kind(repository, objects, b"blob"))
    return (
        _lines(repository.run("cat-file", "--batch=", stdin=b"\n".join(blobs))) if blobs else set()
    )


def _lines(text: bytes) -> set[bytes]:
    return {line for line in text.splitlines() if line and not _CONFLICT_MARK.fullmatch(line)}


def _digest(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()[:24]
