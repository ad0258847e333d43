"""The paths that decide what git runs: its settings, its hooks, and whatever those lead to."""

import os
import re
from collections.abc import Iterator

from ecluse.disk.paths import entries, unlocked
from ecluse.workspace.git import GitError
from ecluse.workspace.git_settings import expanded, settings_files, settings_of, text_of
from ecluse.workspace.repository import Repository
from ecluse_classifiers.places import is_within

#: The entries of a git folder that decide what git runs.
CONTROLS = ("config", "config.worktree", "commondir", "hooks")
#: From githooks(5).
_HOOKS = """applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit commit-msg
    prepare-commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update
    proc-receive post-receive post-update reference-transaction push-to-checkout pre-auto-gc
    post-rewrite sendemail-validate fsmonitor-watchman post-index-change""".split()
_NAMES_A_PROGRAM = re.compile(
    r"core\.(fsmonitor|sshcommand|editor|pager|askpass)|sequence\.editor|diff\.external|pager\..+"
    r"|diff\..+\.(command|textconv)|filter\..+\.(clean|smudge|process)|merge\..+\.driver"
    r"|credential\.(.+\.)?helper|gpg\.(.+\.)?program|hook\..+\.command"
)
_MAY_MOVE_HOOKS = re.compile(rb"hookspath|include|fsmonitor|\[hook", re.IGNORECASE)


def controls(repository: Repository) -> list[str]:
    """Those in its git folders: its own, its other worktrees' and its submodules'."""
    return list(dict.fromkeys(path for each in repository.folders for path in _controls(each)))


def hooks_folder(repository: Repository) -> str:
    """The one that git uses now."""
    usual = f"{repository.common_folder}/hooks"
    return _in_worktree(repository, repository.settings().get("core.hookspath", usual))


def referenced(repository: Repository) -> list[str]:
    """The paths that its settings name, as they are spelled. Some may not exist."""
    files = settings_files(repository.folders, repository.environment)
    try:
        settings = repository.settings()
    except GitError:
        if any(_MAY_MOVE_HOOKS.search(text_of(path)) for path in files):
            raise
        named, included = [], []  # as those files prove
    else:
        # Another branch or remote can bring a conditional include into force.
        dormant = [path for path in settings.included if path not in settings.files]
        more = [settings_of(text).entries for text in map(text_of, dormant) if text]
        named = [*settings.entries, *(entry for each in more for entry in each)]
        included = settings.included
    folders = [_in_worktree(repository, value) for key, value in named if key == "core.hookspath"]
    hooks = [
        path
        for each in [*folders, f"{repository.common_folder}/hooks"]
        for path in _hooks(each, repository)
    ]
    commands = [value for key, value in named if _NAMES_A_PROGRAM.fullmatch(key)]
    words = {word for command in commands for word in re.findall(r"""[^\s"'!;|&=]+""", command)}
    # A bare word is a program on PATH, or one of its subcommands.
    paths = {
        word: _in_worktree(repository, word) for word in sorted(words) if re.search("[./]", word)
    }
    scripts = [
        path
        for word, path in paths.items()
        if os.path.isfile(path) or (word.startswith("./") and not os.path.lexists(path))
    ]
    return [*hooks, *included, *files, *scripts]


def _hooks(folder: str, repository: Repository) -> Iterator[str]:
    if is_within(repository.worktree, os.path.realpath(folder)):  # the whole project cannot be held
        yield from (f"{folder}/{name}" for name in _HOOKS)
    else:
        yield folder
        yield from filter(os.path.islink, entries(folder))


def _in_worktree(repository: Repository, path: str) -> str:
    home = dict(repository.environment).get("HOME", "/")
    return os.path.normpath(os.path.join(repository.worktree, expanded(path, home)))


def _controls(git_folder: str) -> list[str]:
    with unlocked(git_folder, git_folder):
        found = [path for name in CONTROLS if os.path.lexists(path := f"{git_folder}/{name}")]
        waiting = entries(f"{git_folder}/worktrees") + entries(f"{git_folder}/modules")
        while waiting:
            if os.path.islink(folder := waiting.pop()):
                continue
            if os.path.lexists(f"{folder}/HEAD"):
                found += _controls(folder)
            else:  # a submodule's name may have slashes
                waiting += entries(folder)
    return found
