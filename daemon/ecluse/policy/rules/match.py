"""What it means for a rule to concern a command."""

from msgspec import Struct, structs

from ecluse.api.verdict import Decision
from ecluse.policy.rules.index import Rule
from ecluse.policy.targets.model import Doubt
from ecluse_classifiers.analysis import SHELL, Analysis, Finding, Invocation, PathEffect, Use

Fact = Invocation | Finding | PathEffect | Use

RESTRICTIONS = (Decision.ASK, Decision.DENY)


def doubted_kinds(masked: bool) -> tuple[Decision, ...]:
    """The kinds of rule for which a possible match matters: a sandbox settles bans by itself."""
    return (Decision.ASK,) if masked else RESTRICTIONS


class RuleMatch(Struct, frozen=True, gc=False):
    """A rule, and the fact of an analysis that it matched."""

    rule: Rule
    fact: Fact
    certain: bool = True  # otherwise it depends on something that is known only at run time
    in_script: bool = False
    doubt: Doubt = Doubt.NONE  # about its target or its packages
    note: str = ""  # a sentence about those

    def placed_in(self, analysis: Analysis) -> "RuleMatch":
        """The same match, saying whether its fact was found inside a script."""
        fact = self.fact
        if isinstance(fact, Invocation | Finding):
            script = fact.script
        else:
            script = (
                "" if fact.invocation == SHELL else analysis.invocations[fact.invocation].script
            )
        return structs.replace(self, in_script=True) if script else self
