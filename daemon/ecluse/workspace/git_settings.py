"""Git's settings as git itself reads them, with every include, kept until a file changes."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache

from ecluse.disk.paths import stamp
from ecluse.workspace.git import GitEnvironment, GitError, items, run_git
from ecluse_classifiers.facts import GitSettings
from ecluse_classifiers.files import RealFileSystem

_INCLUDE = re.compile(r"include(if\..*)?\.path")
_LARGEST = 1 << 24
_FILES = RealFileSystem()


class ListedSettings(GitSettings):
    def __init__(self, listed: Sequence[str] = (), start: str = "/", home: str = "/") -> None:
        """`listed` is each entry's scope, origin and text, from a git that ran in `start`."""
        super().__init__([_entry(text) for text in listed[2::3]])
        self.scopes = listed[::3]
        scoped = zip(self.scopes, self.entries, strict=True)
        #: The repository's own entries.
        self.own = [entry for scope, entry in scoped if scope in ("local", "worktree")]
        origins = [os.path.join(start, origin.removeprefix("file:")) for origin in listed[1::3]]
        #: Also those that are absent, or whose condition does not hold now.
        self.included = [
            os.path.join(os.path.dirname(origin), expanded(value, home))
            for origin, (key, value) in zip(origins, self.entries, strict=True)
            if _INCLUDE.fullmatch(key)
        ]
        self.files = list(dict.fromkeys(filter(os.path.isfile, origins)))
        self._stamps: list[tuple[str, object]] | None = None

    def is_current(self) -> bool:
        stamps = self._stamps
        return stamps is not None and all(stamp(path) == before for path, before in stamps)

    def keep_until_changed(self, before: dict[str, object]) -> None:
        """`before` has the stamps that were taken before git ran."""
        later = {path: stamp(path) for path in [*self.files, *self.included] if path not in before}
        self._stamps = [*before.items(), *later.items()]


def settings_in(
    worktree: str, git_folders: tuple[str, ...], environment: GitEnvironment
) -> ListedSettings:
    """Without git folders, those that hold outside any repository. The worktree's own is last."""
    cached = _cache(worktree, git_folders, environment)
    if cached[0].is_current():
        return cached[0]
    before = {path: stamp(path) for path in settings_files(git_folders, environment)}
    place = ["-C", worktree, "--git-dir", git_folders[-1]] if git_folders else []
    listing = ["config", "--list", "--show-scope", "--show-origin", "-z"]
    listed = items(run_git(*place, *listing, environment=environment))
    settings = ListedSettings(listed, worktree, dict(environment).get("HOME", "/"))
    if git_folders and any(key.startswith("includeif.onbranch:") for key, _ in settings.entries):
        before |= {path: stamp(path) for path in head_files(git_folders[-1])}
    settings.keep_until_changed(before)
    cached[0] = settings
    return settings


def settings_of(text: bytes) -> GitSettings:
    """Those of one file alone."""
    listing = run_git("config", "--file", "-", "--no-includes", "--list", "-z", stdin=text)
    return GitSettings([_entry(each) for each in items(listing)])


def settings_files(git_folders: Sequence[str], environment: GitEnvironment) -> list[str]:
    """The files that git reads without an include."""
    variables = dict(environment)
    home = variables.get("HOME", "/")
    users = [f"{variables.get('XDG_CONFIG_HOME') or home + '/.config'}/git/config"]
    users = [variables["GIT_CONFIG_GLOBAL"]] if "GIT_CONFIG_GLOBAL" in variables else users
    users += [] if "GIT_CONFIG_GLOBAL" in variables else [f"{home}/.gitconfig"]
    own = [f"{git_folders[0]}/config", f"{git_folders[-1]}/config.worktree"] if git_folders else []
    return [variables.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig"), *users, *own]


def head_files(git_folder: str) -> list[str]:
    """One of these changes whenever the branch does."""
    return [f"{git_folder}/HEAD", f"{git_folder}/reftable/tables.list"]


def text_of(path: str) -> bytes:
    """A settings file's bytes. One that exists but cannot be read is an error."""
    if (text := _FILES.read(path, _LARGEST)) is None and os.path.isfile(path):
        raise GitError(f"{path} cannot be read")
    return text or b""


def expanded(path: str, home: str) -> str:
    return home + path[1:] if path.startswith("~/") else os.path.expanduser(path)


@lru_cache(maxsize=512)
def _cache(*_key: object) -> list[ListedSettings]:
    return [ListedSettings()]


def _entry(text: str) -> tuple[str, str]:
    key, has_value, value = text.partition("\n")
    return key, value if has_value else "true"
