"""Finds a target as its program does: in an option, a variable, a settings file or by default."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product

import msgspec

from ecluse.policy.targets.context import TargetContext, entry_of, outline
from ecluse.policy.targets.model import COMPUTED, OPAQUE, POSSIBLY_ANY, Doubt, Targets
from ecluse_classifiers.analysis import Invocation
from ecluse_classifiers.programs import BUILT_IN, Catalogue
from ecluse_classifiers.programs.program import Option, Program
from ecluse_classifiers.programs.schema import LookupKeys

_PROBES = ("--version", "--help", "-h")
_REFERENCE = re.compile(r"\{([\w-]+)\}")


def lookup_of(invocation: Invocation, programs: Catalogue) -> LookupKeys | None:
    """How the program finds its target, if it has one."""
    entry = entry_of(invocation, programs)
    return lookup_in(entry, invocation.program or "") if entry else None


def lookup_in(entry: Program, program: str) -> LookupKeys | None:
    keys = _completed(entry.keys.target) if entry.keys.target else None
    return keys if keys and (not keys.programs or program in keys.programs.split()) else None


@cache
def _completed(keys: LookupKeys) -> LookupKeys:
    if not keys.like:
        return keys
    own = {name: value for name, value in msgspec.structs.asdict(keys).items() if value}
    return msgspec.structs.replace(_shared(keys.like), **own)


def _shared(name: str) -> LookupKeys:
    return BUILT_IN.entry("_targets").keys.lookups[name]


def looked_up(keys: LookupKeys, around: TargetContext) -> Targets:
    call = around.invocation
    text = outline(call)
    is_probe = call.argv[-1] in _PROBES and not around.flags
    if is_probe or (keys.spares and re.fullmatch(keys.spares, text)):
        return Targets()
    entry = entry_of(call, around.context.programs)
    known = entry.options if entry else {}
    found = _value(keys, around, known)
    is_named = any(option_values(keys, call, known))
    if not is_named and any(around.changes(_shared("any-variable").set_by)):
        found |= POSSIBLY_ANY
    found |= Targets(tuple(name for e in keys.named_by for name in re.findall(e, text)))
    for name in keys.overridden_by.split():
        if around.assigned.get(name, "") != "" or name in call.options:
            found |= OPAQUE
    if any(_abbreviates(given, own) for own in keys.options.split() for given in call.options):
        found |= OPAQUE
    if None in call.argv or around.may_lose_variables:
        found |= POSSIBLY_ANY
    further = (_further(_shared(name), around) for name in keys.also.split())
    return msgspec.structs.replace(found, further=tuple(further))


def _further(keys: LookupKeys, around: TargetContext) -> Targets:
    """Only what is chosen for this command, since the program may not use that cloud at all."""
    chosen = _inherited(msgspec.structs.replace(keys, file="", default=""), around, {})
    return Targets(chosen.sure, noun=keys.noun)


def _abbreviates(given: str, option: str) -> bool:
    """Some programs take the start of an option's name for it, and others refuse that."""
    return len(given) > 3 and option.startswith(given) and option[len(given) :][:1].isalpha()


def _value(keys: LookupKeys, around: TargetContext, known: Mapping[str, Option]) -> Targets:
    given = list(option_values(keys, around.invocation, known))
    if not given:
        return _inherited(keys, around, known)
    value, is_sure = given[-1]
    last = (
        COMPUTED
        if value is None
        else Targets((value,))
        if value
        else _inherited(keys, around, known)
    )
    if is_sure:
        return last
    earlier = Targets((), tuple(value for value, _ in given[:-1] if value))
    return last | earlier | _inherited(keys, around, known).perhaps()


def option_values(
    keys: LookupKeys, call: Invocation, known: Mapping[str, Option]
) -> Iterator[tuple[str | None, bool]]:
    """Each value of its options, and whether that word is sure to be read as the option."""
    names = set(keys.options.split())
    names |= {spelling for spelling, option in known.items() if option.name in names}
    words, is_sure, count = iter(call.argv[1:]), True, 0
    for word in words:
        if word == "--":
            break
        name, equals, attached = (word or "").partition("=")
        option = known.get(name)
        # A short spelling may mean another option in a subcommand, as the classifier knows.
        if name in names and (option is None or option.name in call.options):
            yield attached if equals else next(words, ""), is_sure
            count += 1
        elif option and option.roles and not option.optional and not equals:
            next(words, None)
        # The word after an option that is not known may be its value.
        is_sure = not name.startswith("-") or bool(equals or option or name in names)
    read = [each.partition("=") for each in call.options if each.partition("=")[0] in names]
    if not count:  # such as a value that is joined to a short option
        yield from ((value, False) for _, equals, value in read if equals)
        if read and not any(equals for _, equals, _ in read):
            yield None, False


def _inherited(keys: LookupKeys, around: TargetContext, known: Mapping[str, Option]) -> Targets:
    return _after_changes(_variable_or_stored(keys, around, known), keys.set_by, around)


def _variable_or_stored(
    keys: LookupKeys, around: TargetContext, known: Mapping[str, Option]
) -> Targets:
    values = [around.variable(name) for name in keys.variables.split()]
    if None in values:
        return COMPUTED
    if any(values):  # which of several wins differs between a program's versions
        return Targets(tuple(filter(None, values)))
    stored = _stored(keys, around, known) if keys.file else None
    if stored is None:
        stored = Targets((keys.default,)) if keys.default else OPAQUE
    return _after_changes(stored, keys.changed_by, around)


def _after_changes(stored: Targets, commands: list[str], around: TargetContext) -> Targets:
    """What is stored, once other parts of the command have selected another. They may fail."""
    for name, is_before in around.changes(commands) if commands else ():
        selected = COMPUTED if name is None else Targets((name,))
        stored = (selected | stored.perhaps()) if is_before else (stored | selected.perhaps())
    return stored


def _stored(keys: LookupKeys, around: TargetContext, known: Mapping[str, Option]) -> Targets | None:
    """From the first of its files that has the setting."""
    pieces = _REFERENCE.split(keys.file)
    parts = [_value(_shared(name), around, known) for name in pieces[1::2]]
    if doubt := max((part.doubt for part in parts), default=Doubt.NONE):
        return Targets(doubt=doubt)
    if any(part.possible for part in parts):
        return COMPUTED
    pieces[1::2] = next(product(*(part.sure for part in parts)))
    for name in filter(None, "".join(pieces).split(os.pathsep)):
        if (path := around.path(name)) is None:
            return COMPUTED
        if around.is_rewritten(path) and not any(around.changes(keys.changed_by)):
            return COMPUTED
        if (text := around.text(path)) is None and around.exists(path):
            return OPAQUE
        if not keys.setting and around.is_link(path):  # to any file, whose text would be quoted
            return OPAQUE
        if found := re.search(keys.setting or r"(\S+)", text or "", re.MULTILINE):
            return Targets((found[1],))
    return None
