"""Tries a rule on its own examples, in an empty workspace, so that no machine differs."""

from collections.abc import Iterator

from ecluse.policy.loading.schema import RuleEntry
from ecluse.policy.rules.index import Rule, RuleIndex
from ecluse.policy.rules.matching import Matcher
from ecluse.policy.rules.patterns import tool_invocation
from ecluse_classifiers import analyse
from ecluse_classifiers.analysis import Analysis, Flag
from ecluse_classifiers.context import Context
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


def empty_context(places: Places, programs: Catalogue) -> Context:
    return Context(_WORKSPACE, _WORKSPACE, places, False, programs, _NoFiles())


def example_faults(
    entry: RuleEntry, rule: Rule, places: Places, programs: Catalogue
) -> Iterator[tuple[str, str]]:
    """The key of each wrong example, and what is wrong with it."""
    context = empty_context(places, programs)
    matcher = Matcher(RuleIndex([rule]), _WORKSPACE)
    for key, examples in (("match", entry.match), ("not_match", entry.not_match)):
        for example in examples:
            if entry.tool:
                analysis = Analysis(invocations=(tool_invocation(example),))
            else:
                analysis = analyse(example, context)
            matched = any(m.certain for m in matcher.matches(analysis, context.files, False))
            if Flag.UNPARSED in analysis.flags:
                yield key, f"the example `{example}` is not valid bash"
            elif matched != (key == "match"):
                verb = "matches" if matched else "does not match"
                yield key, f"the rule `{rule.id}` {verb} its `{key}` example `{example}`"
