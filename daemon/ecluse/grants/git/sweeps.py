"""The secret and protected paths that git takes with others, as `git clean` and `git add -f` do."""

import os
import re
from collections.abc import Iterable

from ecluse.disk.paths import between
from ecluse_classifiers.analysis import Analysis, Invocation
from ecluse_classifiers.context import Context
from ecluse_classifiers.places import is_within

_PLAIN_PATH = re.compile(r"[^:*?\[\\][^*?\[\\]*")
_COMMITS_FILES = frozenset({"--all", "--interactive", "--patch", "--pathspec-from-file"})
_LEAVE_FILES = frozenset(
    {"branch", "diff", "fetch", "log", "push", "remote", "rev-parse", "show", "status", "tag"}
)


class Sweeps:
    """Without these, git would stop halfway."""

    def __init__(self, analysis: Analysis, context: Context) -> None:
        self._context, self._facts = context, context.facts
        self.secrets: set[str] = set()
        self.protected: set[str] = set()
        self.left_out: set[str] = set()  # the secrets that `git add` would take, were they shown
        self._calls = [call for call in analysis.invocations if call.program == "git"]
        for call in self._calls:
            match call.words[: call.subcommands]:
                case ("clean",) if "--dry-run" not in call.options:
                    only_ignored = "-X" in call.options
                    self._add_untracked(
                        call, only_ignored or "-x" in call.options, not only_ignored
                    )
                case ("stash", *_) if {"--all", "--include-untracked"} & call.options:
                    if "show" not in call.words[: call.subcommands]:
                        self._add_untracked(call, "--all" in call.options, plain=True)
                case ("add",) if "--force" in call.options and "--dry-run" not in call.options:
                    secrets = self._facts.secrets_below(context.workspace)
                    self.secrets.update(self._untracked(call, secrets, ignored=True, plain=True))
                case ("add",) if _adds_new_files(call):
                    secrets = self._facts.secrets_below(context.workspace)
                    self.left_out.update(self._untracked(call, secrets, False, plain=True))
                case ("submodule", "deinit"):
                    self._add_submodules(call, with_files=True)
                case ("submodule", "sync" | "set-url" | "absorbgitdirs"):
                    self._add_submodules(call, with_files=False)
                case ("submodule", "update") if "--init" in call.options:
                    self._add_submodules(call, with_files=False)
                case ("mv" | "rm",):
                    self._add_submodules(call, with_files=False, only_named=True)
                case ("checkout" | "switch" | "reset" | "restore" | "pull",) if _recurses(call):
                    self._add_submodules(call, with_files=False)

    def reaches(self, secret: str) -> bool:
        """Whether git may record, replace or remove it, rather than just need to read it."""
        if secret in self.secrets:
            return True
        return "/.git/" not in secret and any(self._may_take(call, secret) for call in self._calls)

    def _may_take(self, call: Invocation, tracked: str) -> bool:
        subcommand = call.words[0] if call.subcommands else None
        if subcommand == "commit" and not call.words[1:] and None not in call.argv:
            return not _COMMITS_FILES.isdisjoint(call.options)
        if subcommand == "add":
            return any(is_within(tracked, top) for top in self._tops(call))
        return subcommand not in _LEAVE_FILES

    def _add_untracked(self, call: Invocation, ignored: bool, plain: bool) -> None:
        facts, workspace = self._facts, self._context.workspace
        self.secrets.update(self._untracked(call, facts.secrets_below(workspace), ignored, plain))
        protected = facts.protected_below(workspace)
        self.protected.update(self._untracked(call, protected, ignored, plain))

    def _untracked(
        self, call: Invocation, found: Iterable[str], ignored: bool, plain: bool
    ) -> list[str]:
        """Those that it reaches. Git leaves other repositories alone, unless it is forced twice."""
        facts, own, tops = self._facts, self._facts.repository(self._context.cwd), self._tops(call)
        is_forced = sum(word.count("f") for word in call.argv if word and word[0] == "-") > 1
        paths = [
            path
            for path in found
            if own
            and any(is_within(path, top) for top in tops)
            and not is_within(path, f"{own.worktree}/.git")
            and (is_forced or (not path.endswith("/.git") and self._is_in(path, own.worktree)))
        ]
        tracked = set(facts.tracked(paths))
        mixed = {folder for path in tracked for folder in between("/", path)}
        paths = [part for path in paths for part in self._parts(path, mixed)]
        is_ignored = facts.ignored(paths).__contains__
        return [p for p in paths if p not in tracked and (ignored if is_ignored(p) else plain)]

    def _add_submodules(self, call: Invocation, with_files: bool, only_named: bool = False) -> None:
        """Each has settings of its own, in which git records its place and its address."""
        own = self._facts.repository(self._context.cwd)
        links = self._facts.protected_below(self._context.workspace) if own else ()
        for folder in (os.path.dirname(path) for path in links if path.endswith("/.git")):
            is_named = any(is_within(folder, top) for top in self._tops(call))
            inner = self._facts.repository(folder) if is_named or not only_named else None
            if own and inner and inner.common_folder.startswith(f"{own.common_folder}/"):
                self.protected.add(f"{inner.common_folder}/config")
                if with_files and is_named:
                    self.protected.update(self._facts.protected_below(folder))
                    self.secrets.update(self._facts.secrets_below(folder))

    def _tops(self, call: Invocation) -> list[str]:
        """Where it works. The whole workspace, if its operands do not say plainly."""
        operands = call.words[call.subcommands :]
        is_plain = all(word and _PLAIN_PATH.fullmatch(word) for word in operands)
        if not operands or not is_plain or call.cwd is None:
            return [self._context.workspace]
        cwd = call.cwd or self._context.cwd
        return [os.path.normpath(os.path.join(cwd, word or "")) for word in operands]

    def _is_in(self, path: str, worktree: str) -> bool:
        holder = self._facts.repository(os.path.dirname(path))
        return holder is not None and holder.worktree == worktree

    def _parts(self, path: str, mixed: set[str]) -> list[str]:
        """Of a folder such as .vscode, git may track one file and not another."""
        if path not in mixed:
            return [path]
        names = self._context.files.entries(path) or ()
        return [part for name in names for part in self._parts(f"{path}/{name}", mixed)]


def _recurses(call: Invocation) -> bool:
    return any(word and word.startswith("--recurse-submodules") for word in call.argv)


def _adds_new_files(call: Invocation) -> bool:
    has_targets = "--all" in call.options or len(call.words) > call.subcommands
    return has_targets and {"--update", "--patch", "--dry-run"}.isdisjoint(call.options)
