"""What the sandbox must know of a git repository. Reading one never runs anything in it."""

import hashlib
import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from msgspec import Struct

from ecluse.disk.nofollow import open_regular
from ecluse.disk.paths import entries, stamp
from ecluse.disk.programs import program
from ecluse.workspace.paths import unlocked
from ecluse_classifiers.files import RealFileSystem
from ecluse_classifiers.places import is_within

#: The entries of a git folder that decide what git runs.
_CONTROLS = ("config", "config.worktree", "commondir", "hooks")
#: What `init`, `clone` and `submodule` write. None of these can name a program.
_HARMLESS_KEY = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|worktree"
    r"|precomposeunicode|autocrlf|sparsecheckout(cone)?)|user\.(name|email)|init\.defaultbranch"
    r"|remote\..+\.(url|fetch|mirror|tagopt|promisor|partialclonefilter)|(commit|tag)\.gpgsign"
    r"|branch\..+\.(remote|merge|rebase|vscode-merge-base)|submodule\.(.+\.)?(url|active)"
    r"|extensions\.\w+|index\.sparse|lfs\.repositoryformatversion|gc\.auto"
)
_NAMES_A_PATH = r"^(core\.hookspath|include(if\..*)?\.path)$"
_MOST_PATHSPECS = 200
_FILES = RealFileSystem()


class Repository(Struct, frozen=True):
    worktree: str
    git_folder: str
    common_folder: str  # another than `git_folder` in a linked worktree

    @classmethod
    def at(cls, worktree: str) -> "Repository":
        dot_git = os.path.join(worktree, ".git")
        git_folder = _followed(dot_git, "gitdir: ") or os.path.realpath(dot_git)
        return cls(worktree, git_folder, _followed(f"{git_folder}/commondir") or git_folder)

    @classmethod
    def around(cls, folder: str) -> "Repository | None":
        while not os.path.lexists(os.path.join(folder, ".git")):
            if folder == "/":
                return None
            folder = os.path.dirname(folder)
        return cls.at(folder)

    @property
    def folders(self) -> list[str]:
        return list(dict.fromkeys([self.common_folder, self.git_folder]))

    @property
    def exists(self) -> bool:
        return all(
            map(os.path.exists, (f"{self.git_folder}/HEAD", f"{self.common_folder}/objects"))
        )

    @property
    def is_linked(self) -> bool:
        """Whether its git folder names this worktree in turn, as no forged `.git` file can."""
        return _followed(f"{self.git_folder}/gitdir") == os.path.join(self.worktree, ".git")

    def controls(self) -> list[str]:
        """Its own, its other worktrees' and its submodules'."""
        return list(dict.fromkeys(path for folder in self.folders for path in _controls(folder)))

    def referenced(self) -> list[str]:
        """The hooks folder and the included files that its settings name, and linked hooks."""
        hooks = [path for path in entries(f"{self.common_folder}/hooks") if os.path.islink(path)]
        config = f"{self.common_folder}/config"
        named = []
        for key, value in _paths_in(config, stamp(config)):
            base = self.worktree if key == "core.hookspath" else self.common_folder
            named.append(os.path.join(base, os.path.expanduser(value)))
        return [os.path.realpath(path) for path in hooks + named]

    def tracked(self, paths: Sequence[str]) -> dict[str, str]:
        """The object ids of the files in the index at or below these paths."""
        return _tracked(self, tuple(sorted(paths)), stamp(f"{self.git_folder}/index"))

    def committed(self, paths: Sequence[str]) -> list[str]:
        """The files at or below these paths that are just as the last commit has them."""
        files = self._objects(["ls-tree", "-r", "HEAD"], paths, 2)
        wanted = (file for file in files if any(is_within(file, path) for path in paths))
        return [file for file in wanted if holds(file, files[file])]

    def _objects(self, command: list[str], paths: Sequence[str], column: int) -> dict[str, str]:
        relative = [os.path.relpath(path, self.worktree) for path in paths]
        wanted = relative if len(relative) <= _MOST_PATHSPECS else []
        items = self.ask("--literal-pathspecs", *command, "-z", "--", *wanted) or ()
        lines = (item.partition("\t") for item in items)
        return {os.path.join(self.worktree, name): info.split()[column] for info, _, name in lines}

    def ask(self, *arguments: str, **environment: str) -> list[str] | None:
        place = ["-C", self.worktree, "--git-dir", self.git_folder, "--work-tree", "."]
        return ask_git(*place, *arguments, stdin=b"", **environment)


def holds(path: str, object_id: str) -> bool:
    """Whether a regular file has exactly the contents of a git object."""
    with suppress(OSError), open_regular(path, None) as file:
        header = b"blob %d\0" % os.fstat(file.fileno()).st_size
        algorithm = "sha1" if len(object_id) == 40 else "sha256"
        digest = hashlib.new(algorithm, header)
        while block := file.read(1 << 20):
            digest.update(block)
        return digest.hexdigest() == object_id
    return False


def harmful_parts(control: str) -> list[str]:
    """What, in a control that has newly appeared, could make git run a program."""
    name = os.path.basename(control)
    if os.path.islink(control) or not os.access(control, os.R_OK):
        return [control]
    if name == "hooks":
        return [path for path in entries(control) if not path.endswith(".sample")]
    if name == "commondir":
        linked = os.path.basename(os.path.dirname(os.path.dirname(control))) == "worktrees"
        return [] if linked and _first_line(control) == "../.." else [control]
    keys = ask_git("config", "--file", control, "-z", "--list", "--name-only")
    return [] if keys is not None and all(map(_HARMLESS_KEY.fullmatch, keys)) else [control]


def _controls(git_folder: str) -> list[str]:
    with unlocked(git_folder, git_folder):
        found = [path for name in _CONTROLS if os.path.lexists(path := f"{git_folder}/{name}")]
        waiting = entries(f"{git_folder}/worktrees") + entries(f"{git_folder}/modules")
        while waiting:
            if os.path.islink(folder := waiting.pop()):
                continue
            if os.path.lexists(f"{folder}/HEAD"):
                found += _controls(folder)
            else:  # a submodule's name may have slashes
                waiting += entries(folder)
    return found


@lru_cache(maxsize=256)
def _tracked(repository: Repository, paths: tuple[str, ...], _stamp: object) -> dict[str, str]:
    return repository._objects(["ls-files", "--stage"], paths, 1)


@lru_cache(maxsize=256)
def _paths_in(config: str, _stamp: object) -> list[tuple[str, str]]:
    if not re.search(rb"(?i)hookspath|\[\s*include", _FILES.read(config, 1 << 24) or b""):
        return []
    found = ask_git("config", "--file", config, "--includes", "-z", "--get-regexp", _NAMES_A_PATH)
    return [
        (key, value) for key, _, value in (item.partition("\n") for item in found or ()) if value
    ]


def _first_line(path: str) -> str:
    return os.fsdecode(_FILES.read(path, 4096) or b"").partition("\n")[0].rstrip("\r")


def _followed(path: str, prefix: str = "") -> str | None:
    """The path that one of git's pointer files holds."""
    line = _first_line(path)
    if not line.startswith(prefix) or line == prefix or "\0" in line:
        return None
    return os.path.realpath(os.path.join(os.path.dirname(path), line.removeprefix(prefix)))


def ask_git(*arguments: str, stdin: bytes = b"", **environment: str) -> list[str] | None:
    """The NUL-terminated items that a git command which only reads prints. None if it fails."""
    if (git := program("git")) is None:
        return None
    # The file monitor and the fetch of a missing object are the two ways in which these
    # commands could start a program that the repository names.
    argv = [git, "-c", "core.fsmonitor=", *arguments]
    environment |= {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1"}
    try:
        done = subprocess.run(
            argv, input=stdin, capture_output=True, check=True, timeout=10, env=environment, cwd="/"
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout).split("\0")[:-1]
