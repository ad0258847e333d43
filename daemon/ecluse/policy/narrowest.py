"""The narrowest rules that would let one request through, for a person to choose from."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator

from ecluse.policy.loading.schema import AccessName, AllowEntry
from ecluse.policy.rules.index import WAIVED
from ecluse.policy.rules.patterns import PatternError, split_command
from ecluse_classifiers.analysis import SHELL, Access, Analysis, Finding, Flag, Invocation, Resource
from ecluse_classifiers.places import is_within

_OF_PATHS = frozenset({Flag.OUTSIDE_WORKSPACE, Flag.SECRET, Flag.PROTECTED_PATH})
_ACCESS_NAMES: dict[Access, AccessName] = {
    Access.LIST: "list",
    Access.READ: "read",
    Access.WRITE: "write",
    Access.ATTRIBUTES: "write",
    Access.DELETE: "delete",
}


def literal_pattern(path: str) -> str:
    """A path pattern that matches this path and no other."""
    return re.sub(r"[*?\[{]", r"[\g<0>]", path)


def allow_entries(analysis: Analysis, workspace: str) -> list[AllowEntry]:
    """A rule for each thing that is flagged: a path or a host if that is all, else its command."""
    by_top: dict[int, list[Finding]] = {}
    for finding in analysis.findings:
        by_top.setdefault(_top(analysis, finding.invocation), []).append(finding)
    entries: list[AllowEntry] = []
    for top, findings in by_top.items():
        flags = {finding.flag for finding in findings}
        on_targets = list(_on_targets(analysis, findings, workspace))
        if top == SHELL or (on_targets and None not in on_targets):
            entries += filter(None, on_targets)
        elif _runs_its_input(analysis.invocations[top], flags):
            continue
        elif entry := _on_command(analysis.invocations[top], flags):
            entries.append(entry)
    return list({repr(entry): entry for entry in entries}.values())


def _top(analysis: Analysis, invocation: int) -> int:
    while invocation != SHELL and analysis.invocations[invocation].parent != SHELL:
        invocation = analysis.invocations[invocation].parent
    return invocation


def _on_targets(
    analysis: Analysis, findings: list[Finding], workspace: str
) -> Iterator[AllowEntry | None]:
    """None stands for a finding that no rule on a path or a host can waive."""
    waived: dict[tuple[str, Access], set[Flag]] = {}
    for finding in findings:
        uses = [use for use in analysis.uses if use.invocation == finding.invocation]
        effects = [
            effect
            for effect in analysis.paths
            if effect.invocation == finding.invocation and effect.path in finding.targets
        ]
        if finding.flag in _OF_PATHS and effects and not _is_wide(finding.targets, workspace):
            for effect in effects:
                waived.setdefault((effect.path, effect.access), set()).add(finding.flag)
        elif finding.flag is Flag.NETWORK and uses and finding.targets:
            # A login can do more than the request did, so with one only these words are allowed.
            is_anonymous = all(use.resource is Resource.HOST and use.name for use in uses)
            for host in finding.targets:
                yield AllowEntry(host=host, waive=(Flag.NETWORK,)) if is_anonymous else None
        else:
            yield None
    for (path, access), flags in waived.items():
        named = f"./{os.path.relpath(path, workspace)}" if is_within(path, workspace) else path
        waive = tuple(sorted(flags))
        yield AllowEntry(path=literal_pattern(named), access=_ACCESS_NAMES[access], waive=waive)


def _is_wide(paths: Iterable[str], workspace: str) -> bool:
    """A rule on a folder covers all below it, which for `ls ~` would be far more than was asked."""
    return any(is_within(workspace, path) for path in paths)


def _runs_its_input(call: Invocation, flags: set[Flag]) -> bool:
    """The words of `sh` in `curl ... | sh` say nothing of what it runs."""
    return call.fed_from != SHELL and Flag.UNKNOWN in flags and Flag.RUNS_CODE in flags


def _on_command(call: Invocation, flags: set[Flag]) -> AllowEntry | None:
    if (call.program or "").startswith("tool/"):
        return AllowEntry(tool=call.argv[0]) if "*" not in (call.argv[0] or "*") else None
    waive = tuple(sorted(flags - WAIVED))
    # No two commits have the same message. Whatever else they do has a flag of its own.
    is_commit = flags == {Flag.GIT_COMMIT} and call.program == "git" and call.subcommands > 0
    words = (call.program, *call.words[: call.subcommands]) if is_commit else call.argv
    known = [word for word in words if word is not None and "*" not in word]
    try:
        if split_command(command := shlex.join(known)) != list(words):
            return None
    except PatternError:
        return None
    return AllowEntry(command=command, exact=not is_commit, waive=waive)


def fewest(
    entries: list[AllowEntry], suffice: Callable[[list[AllowEntry]], bool]
) -> list[AllowEntry] | None:
    """Those that are needed. None if even all of them do not suffice."""
    if not suffice(entries):
        return None
    for entry in list(entries):
        if suffice(rest := [other for other in entries if other is not entry]):
            entries = rest
    return entries
