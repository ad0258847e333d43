"""What is known of the things that one invocation acts on."""

from collections.abc import Iterable
from enum import IntEnum

from msgspec import Struct

from ecluse_classifiers.analysis import Invocation


class Doubt(IntEnum):
    """How far something is from being known. A greater doubt includes the lesser."""

    NONE = 0
    POSSIBLE = 1  # another word or command might change it, which the sandbox will see
    COMPUTED = 2  # it is itself computed when the command runs
    OPAQUE = 3  # it will not be known even then


class Targets(Struct, frozen=True):
    """In a name, `*` stands for any text."""

    sure: tuple[str, ...] = ()
    possible: tuple[str, ...] = ()
    doubt: Doubt = Doubt.NONE  # with any, it may be anything
    #: What else it acts on, such as Terraform's cloud account. Each has its noun.
    further: tuple["Targets", ...] = ()
    noun: str = "target"
    prefix: str = ""  # of the names, which rules and messages leave out

    def __or__(self, other: "Targets") -> "Targets":
        sure = tuple(dict.fromkeys(self.sure + other.sure))
        return Targets(sure, self.possible + other.possible, max(self.doubt, other.doubt))

    def perhaps(self) -> "Targets":
        return Targets((), self.sure + self.possible, min(self.doubt, Doubt.POSSIBLE))


class NamedTargets(Struct, frozen=True):
    """What `git push origin main` or `kubectl --context staging` says as a rule."""

    names: tuple[str, ...]
    whole: tuple[tuple[str | None, ...], frozenset[str]]  # the rule's words and options
    rest: Invocation  # the rule's command without the names
    remote: str
    redirections: frozenset[str]  # options and variables that would send it elsewhere even so


def is_redirected(call: Invocation, redirections: Iterable[str]) -> bool:
    return not call.options.union(dict(call.variables)).isdisjoint(redirections)


POSSIBLY_ANY = Targets(doubt=Doubt.POSSIBLE)
COMPUTED = Targets(doubt=Doubt.COMPUTED)
OPAQUE = Targets(doubt=Doubt.OPAQUE)
