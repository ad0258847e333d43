"""The repository and the settings that one invocation of git will find."""

import os
import shlex
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise, takewhile

from ecluse.policy.targets.context import TargetContext
from ecluse.policy.targets.model import COMPUTED, OPAQUE, Targets
from ecluse.workspace.git import git_environment
from ecluse.workspace.git_settings import ListedSettings, settings_files, settings_of
from ecluse.workspace.repository import Repository
from ecluse_classifiers.facts import GitSettings

# With these, git reads another repository or other settings than the folder's.
_ELSEWHERE_OPTIONS = frozenset({"--git-dir", "--config-env", "--bare"})
_ELSEWHERE_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")
_PUSH_SETTINGS = ("push.", "remote.", "branch.", "include")

_Entry = tuple[str, str]


class GitView:
    def __init__(self, around: TargetContext) -> None:
        self._around = around
        facts, folder = around.context.facts, around.cwd and around.on_host(around.cwd)
        self.repository = facts.repository(folder) if folder else None
        self.settings = GitSettings()
        #: What the answer is when it needs the repository, if that cannot be asked.
        self.unknown: Targets | None = None
        given = list(_given_settings(around))
        if around.cwd is None or None in given or self._is_rewritten():
            self.unknown = COMPUTED
        elif (
            not folder
            or self._is_elsewhere(given, folder)
            or (stored := self._stored(facts.git_settings(folder))) is None
        ):
            self.unknown = OPAQUE
        else:
            self.settings = GitSettings([*stored, *filter(None, given)])

    def is_foreign(self, remote: str) -> bool:
        """Whether it is an address that is none of the repository's remotes."""
        is_address = remote.startswith(".") or "/" in remote or ":" in remote
        return is_address and not any(
            key == f"remote.{remote}.url" or (key.startswith("remote.") and value == remote)
            for key, value in self.settings.entries
        )

    def _is_rewritten(self) -> bool:
        folders = self.repository.folders if self.repository else ()
        files = [f"{folder}/{name}" for folder in folders for name in ("config", "HEAD")]
        files += filter(None, map(self._around.path, ("~/.gitconfig", "~/.config/git/config")))
        return any(map(self._around.is_rewritten, files))

    def _is_elsewhere(self, given: list[_Entry | None], folder: str) -> bool:
        around, repository = self._around, self.repository
        if not isinstance(repository, Repository) or repository.is_shadowed_from(folder):
            return True
        if not _ELSEWHERE_OPTIONS.isdisjoint(around.invocation.options):
            return True
        if any(each and each[0].startswith("include") for each in given):
            return True
        if any(name in around.assigned for name in (*_ELSEWHERE_VARIABLES, "HOME")):
            return True
        if folder != around.cwd and not self._looks_the_same(repository, folder):
            return True
        named = around.variable("GIT_DIR")  # git gives it to its hooks and aliases
        path = around.path(named) if named else None
        return bool(named) and (path and around.on_host(path)) not in repository.folders

    def _looks_the_same(self, repository: Repository, folder: str) -> bool:
        """In a folder of the sandbox's own, a link or an include may lead elsewhere than here."""
        own = os.path.relpath(repository.git_folder, folder)
        files = (self._around.path(f"{own}/{name}") for name in ("config", "HEAD"))
        includes = (key for key, _ in repository.settings().own if key.startswith("include"))
        return all(path and self._around.on_host(path) for path in files) and not any(includes)

    def _stored(self, usual: GitSettings) -> list[_Entry] | None:
        """A running program may have another home, or other settings in it, than the daemon."""
        around = self._around
        if not around.context.process_root or not isinstance(usual, ListedSettings):
            return list(usual.entries)
        environment = git_environment(around.path("~/") or "/", around.context.environment)
        texts = (around.text(around.path(name) or "") for name in settings_files((), environment))
        seen = [entry for text in texts if text for entry in _entries(text)]
        if not any(key.startswith("include") for key, _ in seen):
            return [*seen, *usual.own]
        is_usual = all(each in usual.entries for each in seen if each[0].startswith(_PUSH_SETTINGS))
        return list(usual.entries) if is_usual else None


@lru_cache(maxsize=32)
def _entries(text: str) -> tuple[_Entry, ...]:
    return tuple(settings_of(text.encode()).entries)


def _given_settings(around: TargetContext) -> Iterator[_Entry | None]:
    """Those of its variables and then of its `-c` options. None is one that is computed."""
    count, inherited = map(around.variable, ("GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"))
    if count is None or inherited is None or len(count) > 3:
        yield None
        return
    for index in range(int(count) if count.isdecimal() else 0):
        key, value = (around.variable(f"GIT_CONFIG_{part}_{index}") for part in ("KEY", "VALUE"))
        yield None if key is None or value is None else (_listed(key), value)
    try:
        yield from _pairs(shlex.split(inherited))
    except ValueError:
        yield None
    call = around.invocation
    before = takewhile(lambda word: word != call.words[0], call.argv)
    yield from _pairs(value for option, value in pairwise(before) if option == "-c")


def _pairs(settings: Iterable[str | None]) -> Iterator[_Entry | None]:
    for setting in settings:
        key, equals, value = (setting or "").partition("=")
        yield None if setting is None else (_listed(key), value if equals else "true")


def _listed(key: str) -> str:
    """As git lists it: letter case counts only between the first dot and the last."""
    section, _, rest = key.partition(".")
    subsection, dot, name = rest.rpartition(".")
    return f"{section.lower()}.{subsection}{dot}{name.lower()}"
