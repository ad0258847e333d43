"""A command's words once they are sorted, and the behaviour that follows from them."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from msgspec import Struct, structs

from ecluse_classifiers.analysis import SHELL, Invocation, Span
from ecluse_classifiers.programs.behaviour import Behaviour
from ecluse_classifiers.programs.program import Condition, Option, Program
from ecluse_classifiers.values import Computed, Value, prefix_of, stand_in

#: An entry's regular expression, compiled.
expression_of = cache(partial(re.compile, flags=re.S))


class Given(Struct):
    """One option as it was given."""

    option: Option
    values: Sequence[Value]
    operands_before: int


def known_words(values: Sequence[Value]) -> tuple[str | None, ...]:
    if Computed not in map(type, values):
        return tuple(values)  # type: ignore[arg-type]
    return tuple([value if isinstance(value, str) else None for value in values])


class ProgramCall:
    """A command's words, sorted by its program's entry."""

    __slots__ = (
        "computed",
        "given",
        "name",
        "names",
        "operands",
        "program",
        "separator",
        "subcommands",
        "unknown",
        "unlisted_values",
        "words",
    )

    def __init__(self, name: str, program: Program, words: Sequence[Value]) -> None:
        self.name = name
        self.program = program
        self.subcommands: list[str] = []
        self.given: list[Given] = []  # the options that matter, in order
        self.names: set[str] = set()  # all options, as `Invocation.options`
        self.operands: list[Value] = []
        self.unknown: list[str] = []  # options that the entry does not list
        self.unlisted_values: tuple[str, ...] = ()
        self.computed = False  # a computed word may be an option
        self.separator: int | None = None  # how many operands came before `--`
        self.words = words

    @property
    def title(self) -> str:
        return " ".join([self.name, *self.subcommands])

    def invocation(
        self, argv: Sequence[Value], span: Span = (0, 0), parent: int = SHELL, script: str = ""
    ) -> Invocation:
        known = known_words(argv)
        operands: Sequence[Any] = known_words(self.operands) if None in known else self.operands
        words, count = (*self.subcommands, *operands), len(self.subcommands)
        return Invocation(
            self.name, words, frozenset(self.names), known, span, parent, count, script
        )

    def behaviour(self, exists: Callable[[Value], bool]) -> Behaviour:
        """The entry's behaviour, changed by the options and the conditions that hold."""
        own = behaviour = self.program.behaviour
        for given in self.given:
            if given.option.changes:
                behaviour = behaviour.changed(given.option.changes)
        names = self.names
        for condition in self.program.conditions:
            if condition.has and names.isdisjoint(condition.has[0]):
                continue  # as most do, which this settles without a call
            if self._holds(condition, exists):
                behaviour = behaviour.changed(condition.changes)
        if behaviour.instead is None:
            return behaviour
        if self.unknown or self.computed:
            return structs.replace(behaviour, flags=behaviour.flags + behaviour.instead)
        return structs.replace(
            behaviour,
            flags=behaviour.instead + behaviour.flags[len(own.flags) :],
            uses=behaviour.uses[len(own.uses) :],
            says="" if behaviour.says == own.says else behaviour.says,
        )

    def _holds(self, condition: Condition, exists: Callable[[Value], bool]) -> bool:
        keys, operands = condition.keys, self.operands
        for names in condition.has:
            if names.isdisjoint(self.names):
                return False
        if len(operands) < keys.at_least or not condition.lacks.isdisjoint(self.names):
            return False
        if keys.only is not None and not self._has_only(condition.only):
            return False
        if keys.at_most is not None and self._counted_operands() > keys.at_most:
            return False
        if keys.separator is not None:
            separated = self.separator is not None and self.separator < len(operands)
            if separated != keys.separator:
                return False
        if keys.matches is not None and not self._any_matches(operands, keys.matches):
            return False
        if keys.first is not None and not self._any_matches(operands[:1], keys.first):
            return False
        return keys.exists is None or any(map(exists, operands)) == keys.exists

    def _has_only(self, allowed: frozenset[str]) -> bool:
        """An option that is listed as `name=value` may have no other value."""
        bare = {name.partition("=")[0] for name in allowed}
        others = (name for name in self.names - allowed if name not in bare)
        known = None not in map(stand_in, self.words)
        return known and all(name.partition("=")[0] in allowed for name in others)

    def _counted_operands(self) -> int:
        """How many operands there are, less the `NAME=value` words before a wrapped command."""
        if not self.program.behaviour.assigns:
            return len(self.operands)
        return sum("=" not in prefix_of(operand) for operand in self.operands)

    def _any_matches(self, operands: Sequence[Value], expression: str) -> bool:
        holds, matches = False, expression_of(expression).fullmatch
        for operand in operands:
            text = operand if isinstance(operand, str) else stand_in(operand)
            if text is None:
                self.computed = True
            elif not holds:
                holds = matches(text) is not None
        return holds
