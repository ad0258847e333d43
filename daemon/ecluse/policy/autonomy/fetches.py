"""Which parts of a command only fetch from where the project already does.

`autonomous` runs these unasked, though they use the network and a login.
"""

import re
from collections.abc import Iterator

from ecluse.policy.autonomy.forges import is_projects_own
from ecluse_classifiers.analysis import SHELL, Access, Analysis, Invocation, Resource, Use
from ecluse_classifiers.context import Context

_is_remotes_url = re.compile(r"remote\..+\.(?:push)?url").fullmatch
_is_bare_name = re.compile(r"\w[\w.-]*").fullmatch


def remote_reads(analysis: Analysis, context: Context) -> frozenset[int]:
    """The invocations that are proved only to read from the project's remotes or its forge."""
    uses: dict[int, list[Use]] = {}
    for use in analysis.uses:
        uses.setdefault(use.invocation, []).append(use)
    uses.pop(SHELL, None)
    reads = [index for index, own in uses.items() if any(_named(own, Resource.REMOTE_READ))]
    if not reads or _enters_scratch(analysis, context):
        return frozenset()
    calls = analysis.invocations
    readers = (effect.invocation for effect in analysis.paths if effect.access is Access.READ)
    first_reader = min(readers, default=len(calls))
    # A computed word may then be a file's contents.
    reads = [i for i in reads if i < first_reader or None not in calls[i].argv]
    return frozenset(i for i in reads if _stays_at_home(calls[i], uses[i], context))


def _enters_scratch(analysis: Analysis, context: Context) -> bool:
    """Git's settings are not protected in /tmp, so there they may name any remote or program."""
    listed = (effect.path for effect in analysis.paths if effect.access is Access.LIST)
    return any(path == "/tmp" or context.is_scratch(path) for path in listed)


def _stays_at_home(call: Invocation, uses: list[Use], context: Context) -> bool:
    if any(use.resource is Resource.REMOTE_WRITE for use in uses):
        return False
    hosts = set(_named(uses, Resource.HOST))
    if None in hosts:
        return False
    settings = context.facts.git_settings(context.cwd).entries
    own = {url for key, url in settings if _is_remotes_url(key)}
    if remotes := set(_named(uses, Resource.GIT_REMOTE)):
        # A name that no remote has leads nowhere, but `-c` can make it lead anywhere.
        is_own = all(url and (url in own or _is_bare_name(url)) for url in remotes)
        return is_own and "-c" not in call.options
    found = context.programs.find(call.program or "")
    usual = found[1].behaviour.uses if found else ()
    return _starts_with_subcommands(call) and all(
        host and (Resource.HOST, host) in usual and is_projects_own(call, host, own)
        for host in hosts
    )


def _starts_with_subcommands(call: Invocation) -> bool:
    """In `gh pr --subject view merge`, what looks like the subcommand is an option's value."""
    return all(word and word[0] != "-" for word in call.argv[1 : 1 + call.subcommands])


def _named(uses: list[Use], resource: Resource) -> Iterator[str | None]:
    return (use.name for use in uses if use.resource is resource)
