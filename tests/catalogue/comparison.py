"""Compares the catalogue's entries with the help of the programs that are installed."""

import os
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ecluse_classifiers.programs.catalogue import COMPLETE
from tests.catalogue.help_text import Arity, Help

SETTINGS = tomllib.loads(Path(__file__).with_name("programs.toml").read_text())
ACCEPTED = {
    (command, subject)
    for table in SETTINGS["accepted"].values()
    for commands, subjects in table.items()
    for command in commands.split("|")
    for subject in subjects.split()
}
#: With fewer options than this, the help was only a line of usage.
_FEW = 3


class Difference(NamedTuple):
    command: str
    subject: str  # an option or a subcommand
    message: str
    #: The entry says something false. Otherwise it only lacks something, which asks or is held.
    wrong: bool = True

    def __str__(self):
        return f"{self.command} {self.subject}: {self.message}"


class Result(NamedTuple):
    command: str
    options: int  # how many were compared
    differences: list


def installed(confinement, names=()):
    """The installed programs that have an entry."""
    names = sorted(names or COMPLETE.names())
    return [name for name in names if confinement.has(name) and COMPLETE.find(name)]


def compare(confinement, names, subcommands=True, manuals=False):
    """A result for each program, and for each of its subcommands that has an entry."""

    def results(name):
        return list(_walk(confinement, [name], COMPLETE.find(name)[1], subcommands, manuals))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [result for found in pool.map(results, names) for result in found]


def _walk(confinement, words, program, subcommands, manuals):
    shown = read_help(confinement, words, manuals)
    found = differences(" ".join(words), program, shown)
    yield Result(" ".join(words), len(shown.arities.keys() & program.options), found)
    if not subcommands or len(words) > 2 or words[0] in SETTINGS["slow"]:
        return
    names = {target.partition("=")[0] for target in program.children.values()}
    if shown.subcommands and words[0] not in SETTINGS["lists_some_subcommands"]:
        names &= {name for spellings in shown.subcommands for name in spellings}
    elif len(words) > 1 or words[0] not in SETTINGS["lists_some_subcommands"]:
        return  # to a program without subcommands, the word would be an operand
    for name in sorted(names):
        child = COMPLETE.subcommand(program, name)[1]
        yield from _walk(confinement, [*words, name], child, subcommands, manuals)


def read_help(confinement, words, manuals=False):
    name, *subcommands = words
    request = SETTINGS["requests"].get(name, "{} --help")
    arguments = request.format(" ".join(subcommands)).split()
    shown = Help(confinement.output(name, *arguments))
    if manuals and len(shown.arities) < _FEW:
        return Help(shown.text + confinement.output("man", "--nh", "--nj", "-".join(words)))
    return shown


def differences(command, program, shown):
    found = [
        *_arities(command, program, shown),
        *_synonyms(command, program, shown),
        *_short_help(command, program, shown),
        *_subcommands(command, program, shown),
    ]
    return [difference for difference in found if (command, difference.subject) not in ACCEPTED]


def _arity(option):
    if not option.roles:
        return Arity.SWITCH
    return Arity.OPTIONAL if option.optional else Arity.VALUE


def _arities(command, program, shown):
    if {Arity.VALUE} not in shown.arities.values():
        return  # this help shows no values at all
    for spelling, arities in shown.arities.items():
        option = program.options.get(spelling)
        if option is None or option.takes_rest or _arity(option) in arities:
            continue
        # Neither takes the next word. A long one's attached value is read rightly either way.
        if Arity.VALUE not in {_arity(option), *arities} and spelling.startswith("--"):
            continue
        message = f"is {_arity(option).value} in the entry; the help has `{shown.lines[spelling]}`"
        yield Difference(command, spelling, message)


def _synonyms(command, program, shown):
    """One option's spellings must mean the same, or the harmless one hides the other."""
    for spelling, synonyms in shown.synonyms.items():
        option = program.options.get(spelling)
        mattering = sorted(s for s in synonyms if s in program.options and _matters(program, s))
        if not mattering or spelling in mattering:
            continue
        if option and option.inert:
            yield Difference(command, spelling, f"is {mattering[0]}, but has no effect")
        elif not option and program.keys.open:
            yield Difference(command, spelling, f"is {mattering[0]}, but is not listed", False)


def _matters(program, spelling):
    option = program.options[spelling]
    return bool(option.changes or option.filter or set(option.roles) - {"text", "mention"})


def _short_help(command, program, shown):
    """A lone `-h` that wants a value is an error, but after a switch the program does its work."""
    is_switch = shown.arities.get("-h") == {Arity.SWITCH} and not shown.short_help
    if is_switch and program.behaviour.flags and "-h" in program.probes | program.help:
        yield Difference(command, "-h", f"is taken for help; the help has `{shown.lines['-h']}`")


def _subcommands(command, program, shown):
    if not program.children:
        return
    for spellings in shown.subcommands:
        known = [name for name in spellings if name in program.children]
        for name in spellings:
            if known and name not in known:
                yield Difference(command, name, f"is {known[0]}, but is not listed")
            elif not known:
                yield Difference(command, name, "is a subcommand with no entry", False)
