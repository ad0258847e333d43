"""One command's entry, made ready for matching."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, convert, structs

from ecluse_classifiers.programs.behaviour import Behaviour, Changes, changes_of, takes_rest
from ecluse_classifiers.programs.schema import (
    SECRET_VALUE,
    ConditionKeys,
    EntryKeys,
    Filter,
    OptionKeys,
)

Table = dict[str, Any]

_DEFAULT_PROBES = "--version"


class Option(Struct, frozen=True, eq=False):
    name: str  # its first long spelling, else its first
    roles: tuple[str, ...] = ()  # one for each value that it takes
    optional: bool = False
    takes_rest: bool = False
    until: tuple[str, ...] = ()
    filter: Filter | None = None
    changes: Changes | None = None
    inert: bool = True  # nothing follows from it, whatever its value


_HELP = Option("--help")


class Condition(Struct, frozen=True):
    has: tuple[frozenset[str], ...]
    lacks: frozenset[str]
    only: frozenset[str]
    keys: ConditionKeys
    changes: Changes


class Program:
    """A program or a subcommand. `path` names its entry in the catalogue.

    `tables` are the entries that `like` leads through, ending with its own, and `children` maps
    each spelling of a subcommand to `name=path`.
    """

    def __init__(
        self,
        path: str,
        tables: Sequence[Table],
        parent: "Program | None",
        children: dict[str, str],
    ) -> None:
        self.path = path
        self.children = children
        layers = [convert(table, EntryKeys) for table in tables]
        self.keys = keys = convert(_merged(tables), EntryKeys) if tables[1:] else layers[0]
        self.options: dict[str, Option] = {}
        inherited = self._inherit(parent) if parent else Behaviour()
        # One entry at a time, so that a spelling means what the nearest entry says, under any key.
        for layer in layers:
            self.options.update(options_of(layer))
        changes = changes_of(keys)
        if "instead" in changes:
            inherited = structs.replace(inherited, flags=changes.pop("instead"), uses=())
        self.behaviour = inherited.changed(changes)
        self.conditions = [self._condition(condition) for condition in keys.when]
        self.implications = [each for each in self.conditions if each.keys.implies]
        probes = _DEFAULT_PROBES if keys.probes is None else keys.probes
        self.probes = frozenset([*probes.split(), "--help"] if probes else ())
        if probes and "--help" not in probes and self.options.get("-h", _HELP).name == _HELP.name:
            self.probes |= {"-h"}
        self.help = frozenset((keys.help or "").split())
        #: No word can change what it does by being an option.
        self.indifferent = bool(keys.open) and not keys.when and not self._options_matter()

    def _inherit(self, parent: "Program") -> Behaviour:
        for key in ("style", "abbreviations", "negations", "open", "probes", "target", "help"):
            if getattr(self.keys, key) is None:
                setattr(self.keys, key, getattr(parent.keys, key))
        if not parent.keys.private_options:
            self.options.update(parent.options)
        given = parent.behaviour
        return Behaviour(given.flags, given.uses, given.touches, given.roles)

    def _options_matter(self) -> bool:
        matter = (option for option in self.options.values() if not option.inert)
        return any(o.changes or o.filter or o.roles != (SECRET_VALUE,) for o in matter)

    def _condition(self, keys: ConditionKeys) -> Condition:
        def name(word: str) -> str:
            spelling, sign, value = word.partition("=")
            return self.options[spelling].name + sign + value if spelling in self.options else word

        def names(spellings: str) -> frozenset[str]:
            return frozenset(map(name, re.findall(r"[^\s|]+", spellings)))

        groups = keys.has if isinstance(keys.has, list) else [keys.has]
        has, lacks, only = tuple(map(names, groups)), names(keys.lacks), names(keys.only or "")
        return Condition(has, lacks, only, keys, changes_of(keys))


def _merged(tables: Sequence[Table]) -> Table:
    merged: Table = {}
    for table in tables:
        merged.pop("examples", None)
        for key, value in table.items():
            inherited = merged.get(key)
            if inherited and key in ("options", "roles"):
                value = inherited | value
            elif inherited and key == "when":
                value = inherited + value
            merged[key] = value
    return merged


def options_of(keys: EntryKeys) -> Iterator[tuple[str, Option]]:
    """Each spelling that one entry lists, with its option."""
    for group in keys.switches.split():
        yield from _spellings(group, _SWITCH)
    for role, groups in (("text", keys.values), (SECRET_VALUE, keys.secret_values)):
        for group in groups.split():
            optional = group.endswith("?") and group != "-?"
            yield from _spellings(group[:-1] if optional else group, _VALUES[role, optional])
    for groups, option_keys in keys.options.items():
        for group in groups.split():
            yield from _spellings(group, option_keys, changes_of(option_keys))


_SWITCH = OptionKeys()
_VALUES = {
    (role, optional): OptionKeys(value=role, optional=optional)
    for role in ("text", SECRET_VALUE)
    for optional in (False, True)
}


def _spellings(
    group: str, keys: OptionKeys, changes: Changes | None = None
) -> Iterator[tuple[str, Option]]:
    spellings = group.split("|")
    name = next((spelling for spelling in spellings if spelling.startswith("--")), spellings[0])
    roles = tuple(keys.value.split())
    inert = not changes and not keys.filter and keys.value in ("", "text")
    rest = not inert and takes_rest(keys.value)
    option = Option(
        name, roles, keys.optional, rest, tuple(keys.until.split()), keys.filter, changes, inert
    )
    return ((spelling, option) for spelling in spellings)
