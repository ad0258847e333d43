"""Tells which protected paths a command may have planted."""

import os
import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from ecluse.api.jobs import Blocked
from ecluse.disk.paths import entries
from ecluse.grants.model import Grants
from ecluse.workspace.git import GitError
from ecluse.workspace.git_settings import settings_of, text_of
from ecluse.workspace.paths import Identity, around
from ecluse.workspace.repository import Repository, followed
from ecluse.workspace.survey import Survey
from ecluse_classifiers.places import is_within

#: What `init`, `clone` and `submodule` write. None of these can name a program.
_HARMLESS_KEY = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|worktree"
    r"|precomposeunicode|autocrlf|sparsecheckout(cone)?)|user\.(name|email)|init\.defaultbranch"
    r"|remote\..+\.(url|fetch|mirror|tagopt|promisor|partialclonefilter)|(commit|tag)\.gpgsign"
    r"|branch\..+\.(remote|merge|rebase|vscode-merge-base)|submodule\.(.+\.)?(url|active)"
    r"|extensions\.\w+|index\.sparse|lfs\.repositoryformatversion|gc\.auto"
)


class Writer(Struct, eq=False):
    """A command that may change a folder, for as long as any of its processes lives."""

    grants: Grants
    lent: Sequence[str]  # protected files that git may replace with another commit's
    keep_in: str  # where things are set aside
    report: Callable[[Blocked], None]
    since: float = 0
    #: The protected paths that are partly open to it, each with its parts that are not.
    closed: dict[str, list[str]] = {}

    def note_closed(self, survey: Survey) -> None:
        opened = [*self.grants.protected, *self.lent]
        for path in (*survey.named, *survey.controls, *survey.referenced) if opened else ():
            if os.path.basename(path) != ".git" and any(is_within(p, path) for p in opened):
                self.closed[path] = around(path, opened)


class Known(Struct):
    """The protected paths that were there before the running commands, or are approved."""

    keys: set[Identity] = set()
    absent: set[str] = set()

    def accept_all(self, survey: Survey) -> None:
        self.keys = _keys(survey)
        self.absent = {path for path, key in survey.referenced.items() if key is None}

    def forget_gone(self, survey: Survey) -> None:
        self.keys &= _keys(survey)

    def has_all(self, survey: Survey) -> bool:
        return self.keys >= _keys(survey)

    def planted(self, survey: Survey, writers: list[Writer], approved: list[str]) -> Iterator[str]:
        """What turns out to be harmless for good becomes known."""
        for path, key in survey.named.items():
            if key in self.keys:
                continue
            if os.path.basename(path) == ".git":
                yield from _forged_links(path, survey, approved)
            elif parts := self._unexplained(path, survey, writers, approved):
                yield from parts
            else:
                self.keys.add(key)
        # Approving `git init` approves a repository, not whatever other code puts in it.
        inner = [path for path in approved if os.path.basename(path) != ".git"]
        for path, key in survey.controls.items():
            if key not in self.keys and self._was_writable(path, survey, writers):
                yield from (part for each in harmful_parts(path) for part in around(each, inner))
            else:
                self.keys.add(key)
        for path in filter(survey.referenced.get, self.absent):
            yield from self._unexplained(path, survey, writers, approved)

    def planted_beside(self, survey: Survey, writer: Writer, approved: list[str]) -> Iterator[str]:
        """Opening one file of a protected folder leaves room for new ones next to it."""
        for path, closed in writer.closed.items():
            if os.path.lexists(path):
                yield from self._unexplained(path, survey, [writer], approved + closed)

    def _unexplained(
        self, path: str, survey: Survey, writers: list[Writer], approved: list[str]
    ) -> list[str]:
        """A checkout explains a file, unless unknown code could have made the commit."""
        shared = any(each.grants.change_git and each.grants.shared_with for each in writers)
        repository = survey.repository_of(path)
        is_top = repository is not None and repository.worktree == survey.root
        if is_top and (shared or not self._has(f"{survey.root}/.git", survey)):
            return around(path, approved)
        return around(path, approved + survey.committed([path]))

    def _was_writable(self, control: str, survey: Survey, writers: list[Writer]) -> bool:
        if any(each.grants.change_git or each.grants.protected for each in writers):
            return True
        return not any(
            is_within(control, each.common_folder)
            and self._has(f"{each.worktree}/.git", survey)
            and self._has(f"{each.common_folder}/config", survey)
            for each in survey.repositories
        )

    def _has(self, path: str, survey: Survey) -> bool:
        key = survey.named.get(path) or survey.controls.get(path)
        return key is None or key in self.keys


def _keys(survey: Survey) -> set[Identity]:
    return {*survey.named.values(), *survey.controls.values()}


def _forged_links(dot_git: str, survey: Survey, approved: list[str]) -> list[str]:
    """A new repository keeps its history, but may not lead to somebody else's."""
    repository = Repository.at(os.path.dirname(dot_git))
    if is_within(repository.git_folder, survey.root):
        leads_out = not is_within(repository.common_folder, survey.root)
        return [f"{repository.git_folder}/commondir"] if leads_out else []
    vouched_for = repository.is_linked or repository.worktree != survey.root
    is_trusted = vouched_for and repository in survey.repositories
    return [] if is_trusted or dot_git in approved else [dot_git]


def harmful_parts(control: str) -> list[str]:
    """What, in a control that has newly appeared, could make git run a program."""
    name = os.path.basename(control)
    if os.path.islink(control) or not os.access(control, os.R_OK):
        return [control]
    if name == "hooks":
        return [path for path in entries(control) if not path.endswith(".sample")]
    if name == "commondir":
        linked = os.path.basename(os.path.dirname(os.path.dirname(control))) == "worktrees"
        return (
            []
            if linked and followed(control) == os.path.dirname(control).rsplit("/", 2)[0]
            else [control]
        )
    try:
        keys = settings_of(text_of(control)).last
    except GitError:
        return [control]
    return [] if all(map(_HARMLESS_KEY.fullmatch, keys)) else [control]
