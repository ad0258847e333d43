"""Finds the rules on reading a path that git would show from a repository's own store."""

import os
import shlex
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from ecluse.api.verdict import Decision
from ecluse.policy.rules.index import Rule
from ecluse.policy.rules.match import RuleMatch
from ecluse.policy.rules.path_matching import PathMatcher
from ecluse.workspace.git import GitError
from ecluse.workspace.history import are_commits, ever_held
from ecluse.workspace.repository import Repository
from ecluse_classifiers.analysis import Access, GitRead, PathEffect
from ecluse_classifiers.places import is_within

_MOST_NAMED = 8


def git_matches(paths: PathMatcher, reads: Sequence[GitRead]) -> Iterator[RuleMatch]:
    for read in reads:
        if rules := paths.read_rules_in(read.worktree):
            try:
                yield from _matches(paths, read, {name for name, _ in rules})
            except GitError as error:
                hint = f"Whether git would show such a path is not known, since {error}."
                yield from (_match(rule, read, read.worktree, hint) for _, rule in rules)


def _matches(paths: PathMatcher, read: GitRead, names: set[str]) -> Iterator[RuleMatch]:
    repository = Repository.at(read.worktree)
    if not repository.exists:  # the command itself makes it
        return
    held = sorted(ever_held(repository, names))
    named = {path: rules for path in held if (rules := paths.rules_on(path, Access.READ))}
    is_limited = bool(named) and are_commits(repository, read.revisions)
    shown: dict[Rule, list[str]] = {}
    for path, rules in named.items():
        if read.reaches(path) or not is_limited:
            for rule in (rule for rule in rules if rule.decision is not Decision.ALLOW):
                tops = shown.setdefault(rule, [])
                if len(tops) <= _MOST_NAMED and not (tops and is_within(path, tops[-1])):
                    tops.append(_outermost(paths, rule, path, read.worktree))
    # One refusal names all that must be left out, so that the second attempt succeeds.
    hint = _hint(sorted({os.path.relpath(p, read.worktree) for p in chain(*shown.values())}))
    yield from (_match(rule, read, tops[0], hint) for rule, tops in shown.items())


def _outermost(paths: PathMatcher, rule: Rule, path: str, worktree: str) -> str:
    while (above := os.path.dirname(path)) > worktree and rule in paths.rules_on(
        above, Access.READ
    ):
        path = above
    return path


def _hint(names: list[str]) -> str:
    named, more = names[:_MOST_NAMED], " and more" * (len(names) > _MOST_NAMED)
    specs = shlex.join(f":/!{name}" for name in named)
    return (
        f"Git would show {', '.join(named)}{more} from the repository. Name the paths that you "
        f"need after `--`, or leave {'them' if names[1:] else 'it'} out with {specs}."
    )


def _match(rule: Rule, read: GitRead, path: str, hint: str) -> RuleMatch:
    effect = PathEffect(Access.READ, path, path, span=read.span, invocation=read.invocation)
    return RuleMatch(replace(rule, reason=f"{rule.reason} {hint}".strip()), effect)
