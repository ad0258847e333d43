"""Reads a command's words as its program would: subcommands, options and operands."""

import re
from collections.abc import Sequence
from typing import Protocol

from ecluse_classifiers.analysis import SHELL, Invocation, Span
from ecluse_classifiers.programs.call import Given, ProgramCall, known_words
from ecluse_classifiers.programs.program import Option, Program
from ecluse_classifiers.values import Computed, Shape, Value, after, prefix_of, stand_in

_MAX_UNLISTED = 50
_NUMBER = Option("-NUMBER")
_is_number = re.compile(r"-\d+").fullmatch


class Subcommands(Protocol):
    def subcommand(self, parent: Program | None, word: str) -> tuple[str, Program] | None: ...


def unknown_invocation(
    name: str | None,
    argv: Sequence[Value],
    span: Span = (0, 0),
    parent: int = SHELL,
    script: str = "",
) -> Invocation:
    """A program with no entry: whatever starts with a dash is taken for an option."""
    known = known_words(argv)
    options = [word for word in known[1:] if word and word[0] == "-"]
    words = tuple([word for word in known[1:] if not word or word[0] != "-"])
    names = frozenset(options + [option.partition("=")[0] for option in options])
    return Invocation(name, words, names, known, span, parent, 0, script)


class _Reader(ProgramCall):
    __slots__ = ("_cancelled", "_position")

    def read(self, catalogue: Subcommands) -> None:
        words = self.words
        self._position = 1
        self._cancelled: dict[Option, int] = {}  # with how many options came before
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
        for condition in self.program.implications:
            if self._holds(condition, lambda value: False):
                self.names.add(condition.keys.implies)

    def _read_operand(self, word: Value, catalogue: Subcommands) -> None:
        # After an unlisted option, a word that is no subcommand may be that option's value.
        expected = self.program.children and (self.separator is None or not self.subcommands)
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
            self.operands += self.words[self._position :]
            self._position = len(self.words)

    def _rest_at(self) -> int:
        if self.unknown and not self.program.keys.open and self.program.keys.private_options:
            return -1
        for given in self.given[:-9:-1] if self.given else ():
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
        word = self.words[1]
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
            values += self.words[self._position : end]
            self._position = end + bool(option.until)
            first = values[0] if values else None
            if isinstance(first, str):
                self.names.add(f"{option.name}={first}")
            elif first and first.many and not option.takes_rest:
                self.computed |= not self.program.indifferent
        if not option.inert:
            self.given.append(Given(option, values, len(self.operands)))

    def _end_of_values(self, option: Option, attached: int) -> int:
        words = self.words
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
) -> ProgramCall:
    call = _Reader(name, program, argv)
    call.read(catalogue)
    return call
