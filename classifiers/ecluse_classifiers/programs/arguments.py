"""Reads a command's words as its program would: subcommands, options and operands."""

import re
from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct, structs

from ecluse_classifiers.analysis import SHELL, Invocation, Span
from ecluse_classifiers.programs.behaviour import Behaviour
from ecluse_classifiers.programs.program import Condition, Option, Program
from ecluse_classifiers.values import Computed, Shape, Value, after, prefix_of, stand_in

_MAX_UNLISTED = 50
_NUMBER = Option("-NUMBER")
_is_number = re.compile(r"-\d+").fullmatch


class Subcommands(Protocol):
    def subcommand(self, parent: Program | None, word: str) -> tuple[str, Program] | None: ...


class Given(Struct):
    """One option as it was given."""

    option: Option
    values: Sequence[Value]
    operands_before: int


def _known(values: Sequence[Value]) -> tuple[str | None, ...]:
    return tuple([value if isinstance(value, str) else None for value in values])


def unknown_invocation(
    name: str | None,
    argv: Sequence[Value],
    span: Span = (0, 0),
    parent: int = SHELL,
    script: str = "",
) -> Invocation:
    """A program with no entry: whatever starts with a dash is taken for an option."""
    known = _known(argv)
    options = [word for word in known[1:] if word and word[0] == "-"]
    words = tuple([word for word in known[1:] if not word or word[0] != "-"])
    names = frozenset(options + [option.partition("=")[0] for option in options])
    return Invocation(name, words, names, known, span, parent, 0, script)


class Call:
    """A command's words, sorted by its program's entry."""

    __slots__ = (
        "_cancelled",
        "_position",
        "_words",
        "computed",
        "given",
        "name",
        "names",
        "operands",
        "program",
        "root",
        "separator",
        "subcommands",
        "unknown",
        "unlisted_values",
    )

    def __init__(self, name: str, program: Program, words: Sequence[Value]) -> None:
        self.name = name
        self.root = self.program = program
        self.subcommands: list[str] = []
        self.given: list[Given] = []  # the options that matter, in order
        self.names: set[str] = set()  # all options, as `Invocation.options`
        self.operands: list[Value] = []
        self.unknown: list[str] = []  # options that the entry does not list
        self.unlisted_values: tuple[str, ...] = ()
        self.computed = False  # a computed word may be an option
        self.separator: int | None = None  # how many operands came before `--`
        self._words = words
        self._position = 1
        self._cancelled: dict[Option, int] = {}  # with how many options came before

    @property
    def title(self) -> str:
        return " ".join([self.name, *self.subcommands])

    def invocation(
        self, argv: Sequence[Value], span: Span = (0, 0), parent: int = SHELL, script: str = ""
    ) -> Invocation:
        words = (*self.subcommands, *_known(self.operands))
        options = frozenset(self.names)
        count = len(self.subcommands)
        return Invocation(self.name, words, options, _known(argv), span, parent, count, script)

    def behaviour(self, exists: Callable[[Value], bool]) -> Behaviour:
        """The entry's behaviour, changed by the options and the conditions that hold."""
        own = behaviour = self.program.behaviour
        for given in self.given:
            if given.option.changes:
                behaviour = behaviour.changed(given.option.changes)
        for condition in self.program.conditions:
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
        if keys.matches is not None and not self._any_operand_matches(keys.matches):
            return False
        return keys.exists is None or any(map(exists, operands)) == keys.exists

    def _has_only(self, allowed: frozenset[str]) -> bool:
        """An option that is listed as `name=value` may have no other value."""
        bare = {name.partition("=")[0] for name in allowed}
        others = (name for name in self.names - allowed if name not in bare)
        known = None not in map(stand_in, self._words)
        return known and all(name.partition("=")[0] in allowed for name in others)

    def _counted_operands(self) -> int:
        """How many operands there are, less the `NAME=value` words before a wrapped command."""
        if not self.program.behaviour.assigns:
            return len(self.operands)
        return sum("=" not in prefix_of(operand) for operand in self.operands)

    def _any_operand_matches(self, expression: str) -> bool:
        texts = [stand_in(operand) for operand in self.operands]
        self.computed |= None in texts
        return any(text is not None and re.fullmatch(expression, text, re.S) for text in texts)

    def read(self, catalogue: Subcommands) -> None:
        words = self._words
        if self.program.keys.style == "tar" and len(words) > 1:
            self._read_bundle()
        while self._position < len(words):
            word = words[self._position]
            self._position += 1
            if self.separator is not None or not self._read_option(word):
                self._read_operand(word, catalogue)
        if self._cancelled:
            # What a cancelled option's value names may be used even so.
            self.given = [
                given
                for index, given in enumerate(self.given)
                if given.values or index >= self._cancelled.get(given.option, 0)
            ]
        for condition in self.program.conditions:
            if condition.keys.implies and self._holds(condition, lambda value: False):
                self.names.add(condition.keys.implies)

    def _read_operand(self, word: Value, catalogue: Subcommands) -> None:
        # After an unlisted option, a word that is no subcommand may be that option's value.
        expected = self.separator is None or not self.subcommands
        if expected and isinstance(word, str) and len(self.operands) <= len(self.unknown):
            found = catalogue.subcommand(self.program, word)
            if found:
                self.operands.clear()
                self.subcommands.append(found[0])
                self.program = found[1]
                self.separator = None
                return
        self.operands.append(word)
        if self.program.keys.ordered or self._rest_at() == len(self.operands) - 1:
            self.operands += self._words[self._position :]
            self._position = len(self._words)

    def _rest_at(self) -> int:
        if self.unknown and not self.program.keys.open and self.program.keys.private_options:
            return -1
        for given in self.given[:-9:-1]:
            if given.option.changes and "operands" in given.option.changes:
                position: int = given.option.changes["operands"].rest_at
                return position
        return self.program.behaviour.operands.rest_at

    def _read_option(self, word: Value) -> bool:
        """Take the word if it is an option."""
        options = self.program.options
        if not isinstance(word, str):
            return self._read_computed(word)
        if option := options.get(word):
            self._take(option, None)
        elif word[:1] != "-" or word == "-":
            return False
        elif word == "--":
            self.separator = None if self.program.keys.endless_options else len(self.operands)
        elif self.program.keys.numbers and _is_number(word):
            self._take(_NUMBER, None)
        elif word[1] == "-" or self.program.keys.style == "words":
            self._read_long(word)
        else:
            self._read_cluster(word)
        return True

    def _read_computed(self, word: Computed) -> bool:
        prefix = word.prefix
        if word.listing or (prefix[:1] != "-" and word.shape is not Shape.ANY):
            return False
        if word.many or not prefix:
            self.computed |= not self.program.indifferent
            return False
        if prefix[0] != "-":
            return False
        if word.shape is Shape.NUMBER and prefix == "-" and self.program.keys.numbers:
            self._take(_NUMBER, None)
        elif "=" in prefix and (prefix[1] == "-" or self.program.keys.style == "words"):
            self._read_long(word)
        elif (option := self.program.options.get(prefix[:2])) and option.roles:
            self._take(option, after(word, 2))
        else:
            self.computed |= not self.program.indifferent
            return False
        return True

    def _read_long(self, word: Value) -> None:
        name, equals, _ = prefix_of(word).partition("=")
        attached = after(word, len(name) + 1) if equals else None
        option = self._long_option(name)
        if option and (option.roles or attached is None or option.inert):
            self._take(option, attached)
        elif option:
            # `--dry-run=false` must not count as `--dry-run`, nor `--force=true` be missed.
            if attached not in ("false", "0", "no", "none"):
                self._take(option, None)
            if attached != "true":
                self.unknown.append(prefix_of(word))
        elif self.program.keys.negations and (opposite := self._opposite(name)):
            self._cancel(opposite, name)
        else:
            self._skip(name, attached)

    def _long_option(self, name: str) -> Option | None:
        options, keys = self.program.options, self.program.keys
        if name in options:
            return options[name]
        if keys.style == "words":
            return options.get(name[1:] if name.startswith("--") else "-" + name)
        if not keys.abbreviations:
            return None
        fitting = {option for spelling, option in options.items() if spelling.startswith(name)}
        return fitting.pop() if len(fitting) == 1 else None

    def _opposite(self, name: str) -> Option | None:
        positive = name.startswith("--no-")
        return self._long_option("--" + name[5:] if positive else "--no-" + name[2:])

    def _cancel(self, option: Option, spelling: str) -> None:
        if option.name in self.names:
            self._cancelled[option] = len(self.given)
            self.names.remove(option.name)
        self.names.add(spelling)

    def _read_cluster(self, word: str) -> None:
        for index in range(1, len(word)):
            option = self.program.options.get("-" + word[index])
            if option is None and self.program.keys.numbers and word[index].isdigit():
                continue
            if option is None:
                self._skip("-" + word[index], None)
            elif option.roles and self.program.keys.style != "detached":
                self._take(option, word[index + 1 :] or None)
                return
            else:
                self._take(option, None)

    def _read_bundle(self) -> None:
        """tar's first word, whose letters take their values from the words after it."""
        word = self._words[1]
        if isinstance(word, str) and not word.startswith("-"):
            self._position = 2
            for letter in word:
                self._read_cluster("-" + letter)
        elif not prefix_of(word).startswith("-"):
            self.computed = True

    def _skip(self, name: str, attached: Value | None) -> None:
        self.names.add(name)
        if isinstance(attached, str):
            self.names.add(f"{name}={attached}")
            self.unlisted_values = (*self.unlisted_values[-_MAX_UNLISTED:], attached)
        if not self.program.keys.open or self.program.behaviour.operands.rest_at >= 0:
            self.unknown.append(name)

    def _take(self, option: Option, attached: Value | None) -> None:
        self.names.add(option.name)
        values: list[Value] = [] if attached is None else [attached]
        if option.roles:
            end = self._end_of_values(option, len(values))
            values += self._words[self._position : end]
            self._position = end + bool(option.until)
            first = values[0] if values else None
            if isinstance(first, str):
                self.names.add(f"{option.name}={first}")
            elif first and first.many and not option.takes_rest:
                self.computed |= not self.program.indifferent
        if not option.inert:
            self.given.append(Given(option, values, len(self.operands)))

    def _end_of_values(self, option: Option, attached: int) -> int:
        words = self._words
        if not option.takes_rest:
            return self._position + (0 if option.optional else len(option.roles) - attached)
        for end in range(self._position, len(words)):
            word = words[end]
            # `+` ends find's command only after `{}`; a computed word may end it anywhere.
            if word in option.until and (word != "+" or words[end - 1] == "{}"):
                return end
            self.computed |= bool(option.until) and stand_in(word) is None
        return len(words)


def read_arguments(
    catalogue: Subcommands, name: str, program: Program, argv: Sequence[Value]
) -> Call:
    call = Call(name, program, argv)
    call.read(catalogue)
    return call
