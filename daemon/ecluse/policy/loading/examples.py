"""Tries a rule on its own examples, in an empty workspace, so that no machine differs."""

from collections.abc import Iterator

from msgspec import structs

from ecluse.policy.loading.schema import RuleEntry
from ecluse.policy.rules.conditions import EVERYWHERE
from ecluse.policy.rules.index import Rule, RuleIndex
from ecluse.policy.rules.matching import Matcher
from ecluse.policy.rules.patterns import tool_invocation
from ecluse_classifiers import analyse
from ecluse_classifiers.analysis import Analysis, Flag
from ecluse_classifiers.context import Context
from ecluse_classifiers.facts import NameFacts
from ecluse_classifiers.files import Kind
from ecluse_classifiers.places import Places
from ecluse_classifiers.programs import Catalogue

_WORKSPACE = "/workspace"


class _NoFiles:
    def kind(self, path: str) -> Kind | None:
        return Kind.FOLDER if path == _WORKSPACE else None

    def link_target(self, path: str) -> None:
        return None

    def entries(self, folder: str) -> None:
        return None

    def read(self, path: str, limit: int) -> None:
        return None


class _NewRepository(NameFacts):
    """With no settings and no current branch, a push goes just where its words say."""

    worktree, common_folder = _WORKSPACE, f"{_WORKSPACE}/.git"
    folders = (common_folder,)

    def repository(self, folder: str) -> "_NewRepository":
        return self

    def branch(self) -> str:
        return ""

    def references(self, name: str) -> dict[str, str]:
        return {}


def empty_context(places: Places, programs: Catalogue) -> Context:
    files = _NoFiles()
    facts = _NewRepository(_WORKSPACE, places, files)
    return Context(_WORKSPACE, _WORKSPACE, places, False, programs, files, facts)


def example_faults(
    entry: RuleEntry, rule: Rule, places: Places, programs: Catalogue
) -> Iterator[tuple[str, str]]:
    """The key of each wrong example, and what is wrong with it."""
    context = empty_context(places, programs)
    # Examples say what the rule means for anybody, on any day, so only plain exceptions count.
    rule = structs.replace(rule, unless=tuple(e for e in rule.unless if e.scope == EVERYWHERE))
    matcher = Matcher(RuleIndex([rule]), _WORKSPACE)
    for key, examples in (("match", entry.match), ("not_match", entry.not_match)):
        for example in examples:
            if entry.tool:
                analysis = Analysis(invocations=(tool_invocation(example),))
            else:
                analysis = analyse(example, context)
            matched = any(m.certain for m in matcher.matches(analysis, context))
            if Flag.UNPARSED in analysis.flags:
                yield key, f"the example `{example}` is not valid bash"
            elif matched != (key == "match"):
                verb = "matches" if matched else "does not match"
                yield key, f"the rule `{rule.id}` {verb} its `{key}` example `{example}`"
