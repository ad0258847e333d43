"""The targets of a command that would run, and those that a rule's own words name."""

from msgspec import Struct, structs

from ecluse.policy.targets.context import TargetContext, entry_of
from ecluse.policy.targets.git_view import GitView
from ecluse.policy.targets.lookups import looked_up, lookup_in, lookup_of, option_values
from ecluse.policy.targets.model import NamedTargets, Targets, is_redirected
from ecluse.policy.targets.pushes import BRANCHES, pushed, refspecs_of
from ecluse_classifiers.analysis import Invocation
from ecluse_classifiers.programs import Catalogue
from ecluse_classifiers.programs.program import Program


class Resolved(Struct, frozen=True):
    targets: Targets
    is_redirected: bool
    remotes: set[str] | None = None  # of a push, if they are known


def resolve(around: TargetContext) -> Resolved | None:
    """None for a program that has no such thing as a target."""
    keys = lookup_of(around.invocation, around.context.programs)
    if keys is None:
        return None
    redirected = is_redirected(around.invocation, keys.redirected_by.split())
    if keys.reader:
        targets, remotes = pushed(keys, around, view := GitView(around))
        redirected = redirected or any(map(view.is_foreign, remotes or ()))
        targets = structs.replace(targets, noun=keys.noun, prefix=BRANCHES)
        return Resolved(targets, redirected, remotes)
    targets = structs.replace(looked_up(keys, around), noun=keys.noun or "target")
    return Resolved(targets, redirected)


def has_targets(named: Invocation, programs: Catalogue) -> bool:
    """Whether the command that a rule names, or a subcommand of it, has a target."""

    def search(entry: Program) -> bool:
        below = (programs.subcommand(entry, word) for word in entry.children)
        return lookup_in(entry, named.program or "") is not None or any(
            child[1].keys.target for child in below if child
        )

    entry = entry_of(named, programs)
    return "*" in (named.program or "") or (entry is not None and search(entry))


def overriding_options(named: Invocation, programs: Catalogue) -> frozenset[str]:
    """Those that undo one of the rule's own, as `--all-namespaces` does `--namespace`."""
    keys = lookup_of(named, programs)
    groups = (keys.widens[name] for name in keys.widens if name in named.options) if keys else ()
    return frozenset(name for group in groups for name in group.split()) - named.options


def named_targets(named: Invocation, programs: Catalogue) -> NamedTargets | None:
    keys, entry = lookup_of(named, programs), entry_of(named, programs)
    if keys is None or entry is None:
        return None
    redirections = frozenset(keys.redirected_by.split()) - named.options
    if keys.reader:
        refspecs = (word or "" for word in refspecs_of(named))
        names = [word.removeprefix("+").rpartition(":")[2] for word in refspecs]
        rest = structs.replace(named, words=named.words[: named.subcommands])
        remote = (named.words[named.subcommands] if names else None) or "*"
    else:
        names = [value or "" for value, _ in option_values(keys, named, entry.options)][-1:]
        own = keys.options.split()
        options = frozenset(each for each in named.options if each.partition("=")[0] not in own)
        # The value of an option that the entry does not list has been taken for an operand.
        words = tuple(word for word in named.words if word not in names)
        rest, remote = structs.replace(named, options=options, words=words), "*"
    if not names or not all(names) or "*" in names:
        return None
    return NamedTargets(tuple(names), (named.words, named.options), rest, remote, redirections)
