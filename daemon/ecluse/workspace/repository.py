"""A git repository: where its folders are, and what git says of it. Answers are kept by stamps."""

import os
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from msgspec import Struct

from ecluse.disk.paths import between, stamp
from ecluse.workspace.git import GitEnvironment, items, run_git
from ecluse.workspace.git_settings import ListedSettings, expanded, head_files, settings_in
from ecluse_classifiers.files import Kind, RealFileSystem
from ecluse_classifiers.places import is_within

_MOST_PATHSPECS = 200
_FILES = RealFileSystem()


class Repository(Struct, frozen=True):
    """Each method that asks git raises GitError if it gets no answer."""

    worktree: str
    git_folder: str
    common_folder: str  # another than `git_folder` in a linked worktree
    environment: GitEnvironment = ()

    @classmethod
    def at(cls, worktree: str, environment: GitEnvironment = ()) -> "Repository":
        own = os.path.join(worktree, ".git")
        if _FILES.kind(own) is not Kind.FOLDER:
            own = followed(own, "gitdir: ") or os.path.realpath(own)
        return cls(worktree, own, followed(f"{own}/commondir") or own, environment)

    @classmethod
    def around(cls, folder: str, environment: GitEnvironment = ()) -> "Repository | None":
        """As git does, it passes over a `.git` folder that is no repository, but not a file."""
        while True:
            if os.access(dot_git := f"{folder}/.git", os.F_OK):
                if found := _ordinary(folder, environment, stamp(dot_git)):
                    return found
                found = cls.at(folder, environment)
                if found.exists or os.path.isfile(dot_git):
                    return found
            if folder == "/":
                return None
            folder = folder.rpartition("/")[0] or "/"

    @property
    def folders(self) -> list[str]:
        return list(dict.fromkeys([self.common_folder, self.git_folder]))

    @property
    def exists(self) -> bool:
        common = self.common_folder
        parts = f"{self.git_folder}/HEAD", f"{common}/objects", f"{common}/refs"
        return all(os.access(path, os.F_OK, follow_symlinks=False) for path in parts)

    @property
    def is_linked(self) -> bool:
        """Whether its git folder names this worktree in turn, as no forged `.git` file can."""
        return followed(f"{self.git_folder}/gitdir") == os.path.join(self.worktree, ".git")

    def is_shadowed_from(self, folder: str) -> bool:
        """Whether git, started in that folder, finds a bare repository before this one."""
        nearer = {folder, *between(self.worktree, folder)}
        others = nearer - {self.worktree, *self.folders}
        return any(Repository(each, each, each).exists for each in others)

    def settings(self) -> ListedSettings:
        return settings_in(self.worktree, (self.common_folder, self.git_folder), self.environment)

    def branch(self) -> str:
        """Empty when HEAD is detached."""
        return _branch(self, tuple(map(stamp, head_files(self.git_folder))))

    def references(self, name: str) -> dict[str, str]:
        """The full names that a short one may mean, each with the one that it stands for."""
        starts = [""] if name.startswith("refs/") else ["refs/", "refs/heads/", "refs/tags/"]
        names = tuple(start + name for start in starts if "\0" not in name)
        files = (*names, "packed-refs", "reftable/tables.list")
        stamps = tuple(stamp(f"{self.common_folder}/{each}") for each in files)
        return _references(self, names, stamps) if names and self.exists else {}

    def tracked(self, paths: Collection[str]) -> dict[str, str]:
        """The object ids of the files in the index at or below these paths."""
        index = stamp(f"{self.git_folder}/index")
        return _tracked(self, tuple(sorted(paths)), index) if paths and index else {}

    def ignored(self, paths: Collection[str]) -> frozenset[str]:
        """Those that git ignores. None may lie beyond a symlink or in another repository."""
        folders = {self.worktree, *(each for p in paths for each in between(self.worktree, p))}
        rules = [f"{folder}/.gitignore" for folder in sorted(folders)]
        rules += [f"{self.git_folder}/index", f"{self.common_folder}/info/exclude"]
        state = (self.settings(), *map(stamp, [*rules, self._users_excludes()]))
        return _ignored(self, tuple(sorted(paths)), state) if paths else frozenset()

    def ignored_below(self, folder: str) -> set[str]:
        """The outermost ignored paths. Git walks the tree for this, and it is not kept."""
        listing = ["ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"]
        found = self.ask("--literal-pathspecs", *listing, "--", folder)
        return {os.path.join(self.worktree, path.rstrip("/")) for path in found}

    def ask(self, *arguments: str, **environment: str) -> list[str]:
        """The items that a git command prints with `-z`."""
        return items(self.run(*arguments, more=tuple(environment.items())))

    def run(
        self, *arguments: str, stdin: bytes = b"", more: GitEnvironment = (), none_found: int = 0
    ) -> bytes:
        # A submodule's git folder outlasts its worktree.
        start = self.worktree if os.path.isdir(self.worktree) else self.git_folder
        place = ["-C", start, "--git-dir", self.git_folder, "--work-tree", "."]
        environment = self.environment + more
        return run_git(
            *place, *arguments, stdin=stdin, environment=environment, none_found=none_found
        )

    def _users_excludes(self) -> str:
        variables = dict(self.environment)
        home = variables.get("HOME", "/")
        usual = f"{variables.get('XDG_CONFIG_HOME') or home + '/.config'}/git/ignore"
        return expanded(self.settings().get("core.excludesfile", usual), home)

    def _staged(self, paths: Collection[str]) -> dict[str, str]:
        relative = [os.path.relpath(path, self.worktree) for path in paths]
        specs = relative if len(relative) <= _MOST_PATHSPECS else []
        listed = self.ask("--literal-pathspecs", "ls-files", "--stage", "-z", "--", *specs)
        lines = (item.partition("\t") for item in listed)
        found = {f"{self.worktree}/{name}": info.split()[1] for info, _, name in lines}
        wanted = set(paths)
        return {
            path: found[path]
            for path in found
            if specs or path in wanted or not wanted.isdisjoint(between("/", path))
        }


def innermost(repositories: Sequence[Repository], path: str) -> Repository | None:
    holding = [each for each in repositories if is_within(path, each.worktree)]
    return max(holding, key=lambda each: len(each.worktree), default=None)


def followed(path: str, prefix: str = "") -> str | None:
    """The path that one of git's pointer files holds."""
    line = os.fsdecode(_FILES.read(path, 4096) or b"").partition("\n")[0].rstrip("\r")
    if not line.startswith(prefix) or line == prefix or "\0" in line:
        return None
    return os.path.realpath(os.path.join(os.path.dirname(path), line.removeprefix(prefix)))


@lru_cache(maxsize=256)
def _ordinary(worktree: str, environment: GitEnvironment, _stamp: object) -> Repository | None:
    """One with no pointer files, which depends only on the names in its `.git` folder."""
    own = os.path.join(worktree, ".git")
    if _FILES.kind(own) is not Kind.FOLDER or _FILES.kind(f"{own}/commondir"):
        return None
    found = Repository.at(worktree, environment)
    return found if found.exists else None


@lru_cache(maxsize=256)
def _branch(repository: Repository, _stamps: object) -> str:
    named = repository.run("symbolic-ref", "--quiet", "HEAD", none_found=1)
    return os.fsdecode(named).strip().removeprefix("refs/heads/")


@lru_cache(maxsize=256)
def _references(repository: Repository, names: tuple[str, ...], _stamps: object) -> dict[str, str]:
    listed = repository.run("for-each-ref", "--format=%(refname) %(symref)", *names)
    lines = (line.partition(" ") for line in os.fsdecode(listed).split("\n"))
    return {name: real or name for name, _, real in lines if name in names}


@lru_cache(maxsize=256)
def _tracked(repository: Repository, paths: tuple[str, ...], _stamp: object) -> dict[str, str]:
    return repository._staged(paths)


@lru_cache(maxsize=256)
def _ignored(repository: Repository, paths: Iterable[str], _state: object) -> frozenset[str]:
    named = b"".join(os.fsencode(path) + b"\0" for path in paths)
    return frozenset(
        items(repository.run("check-ignore", "-z", "--stdin", stdin=named, none_found=1))
    )
