"""A program's start: finds its entry, and gives each of its words its role."""

import os.path
from collections.abc import Iterator, Sequence
from functools import cache

from ecluse_classifiers.analysis import Access, Flag, Resource
from ecluse_classifiers.evaluate import paths
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.guesses import guess_hosts, guess_paths
from ecluse_classifiers.evaluate.network import flag_network
from ecluse_classifiers.evaluate.outputs import output
from ecluse_classifiers.evaluate.roles import apply_forms, apply_role, finish_sed
from ecluse_classifiers.evaluate.scripts import run_executable
from ecluse_classifiers.evaluate.sentences import sentence
from ecluse_classifiers.evaluate.simple import ALSO_PROGRAMS, run_builtin
from ecluse_classifiers.evaluate.site import Site
from ecluse_classifiers.evaluate.transfers import transfer
from ecluse_classifiers.evaluate.variables import reveal
from ecluse_classifiers.places import Names
from ecluse_classifiers.programs.arguments import read_arguments, unknown_invocation
from ecluse_classifiers.programs.behaviour import Behaviour
from ecluse_classifiers.programs.call import Call, Given
from ecluse_classifiers.values import UNKNOWN, Computed, Value

_VAGUE = frozenset({Flag.NETWORK, Flag.GIT_WRITE, Flag.RUNS_CODE, Flag.UNKNOWN})


def start(ev: Evaluation, argv: Sequence[Value], tool: bool = False) -> Value:
    parent, state = ev.invocation, ev.state
    ev.invocation = len(ev.invocations)
    name = argv[0]
    if not isinstance(name, str):
        ev.invocations.append(unknown_invocation(None, argv, ev.span, parent, ev.script))
        ev.unknown("The program's name is computed when it runs.")
        printed: Value = UNKNOWN
    elif "/" in name and not (tool and name[0] not in "./~"):
        printed = _start_by_path(ev, name, argv, parent)
    else:
        name = name.rpartition("@")[0] or name if tool else name
        printed = _start_by_name(ev, name, argv, parent, tool)
    ev.invocation, ev.state = parent, state
    return printed


def _start_by_path(ev: Evaluation, path: str, argv: Sequence[Value], parent: int) -> Value:
    folders = ev.context.places.program_folders
    name, real = os.path.basename(path), paths.locate(ev, path) or path
    if ev.single_program or (os.path.dirname(path) in folders and real not in ev.files.made):
        return _start_by_name(ev, name, argv, parent, tool=False)
    ev.invocations.append(unknown_invocation(name, argv, ev.span, parent, ev.script))
    origin = ev.files.copies.get(real, real)
    if os.path.dirname(origin) in folders:
        # A link to a program, or a copy of it, is that program.
        paths.touch(ev, Access.LIST, path, follow=False)
        ev.flag(Flag.RUNS_CODE, f"Runs {shown(origin)} under another name.", (origin,))
        names = {name, os.path.basename(origin)}
    else:
        names = set() if run_executable(ev, argv) else {name}
    for known in filter(ev.context.programs.find, sorted(names)):
        start(ev, [known, *argv[1:]], tool=True)
    if not any(map(ev.context.programs.find, names)):
        guess_paths(ev, argv[1:])
    return UNKNOWN


def _start_by_name(
    ev: Evaluation, name: str, argv: Sequence[Value], parent: int, tool: bool
) -> Value:
    programs = ev.context.programs
    found = programs.find(name)
    if found is None and (words := programs.undashed(name)):
        argv, found = [*words, *argv[1:]], programs.find(words[0])
    if found is None and name in ALSO_PROGRAMS:
        ev.invocation = parent
        return run_builtin(ev, [name, *argv[1:]])[1]
    if found is None:
        ev.invocations.append(unknown_invocation(name, argv, ev.span, parent, ev.script))
        if not tool:
            ev.flag(Flag.UNKNOWN, f"{shown(name)} is not a known program.", (name,), name)
            guess_hosts(ev, argv[1:])
        guess_paths(ev, argv[1:])
    else:
        call = read_arguments(programs, *found, argv)
        ev.invocations.append(call.invocation(argv, ev.span, parent, ev.script))
    first_finding = len(ev.findings)
    printed = UNKNOWN if found is None else _judge(ev, call, argv)
    if tool and Flag.RUNS_CODE not in _flags_since(ev, first_finding):
        ev.flag(Flag.RUNS_CODE, f"Runs {shown(name)}, which the project may supply.", (name,))
    return printed


def _flags_since(ev: Evaluation, first: int) -> list[Flag]:
    return [found.flag for found in ev.findings[first:] if found.invocation == ev.invocation]


def _judge(ev: Evaluation, call: Call, argv: Sequence[Value]) -> Value:
    if argv[-1] in call.program.probes and len(argv) == len(call.subcommands) + 2:
        asks_help = argv[-1] in ("--help", "-h")
        if asks_help and Flag.RUNS_CODE in call.program.behaviour.flags:
            ev.flag(Flag.RUNS_CODE, sentence(Flag.RUNS_CODE, call.title))
        if asks_help or not call.subcommands:
            return UNKNOWN
    behaviour = call.behaviour(lambda value: paths.kind_of(ev, value) is not None)
    if call.unknown:
        option = call.unknown[0]
        ev.flag(
            Flag.UNKNOWN, f"{shown(option)} is not a known option of `{call.title}`.", word=option
        )
    if call.computed:
        ev.unknown(f"A computed word may be any option of `{call.title}`.")
    site, first_finding = Site(ev, call, behaviour), len(ev.findings)
    _apply_roles(site)
    if call.unlisted_values and (call.unknown or Flag.RUNS_CODE in behaviour.flags):
        guess_paths(ev, call.unlisted_values)
    if behaviour.uses:
        _note_uses(site)
    if behaviour.flags:
        _add_flags(site, first_finding)
    return UNKNOWN if ev.printed is None or call.unknown else output(site)


def _apply_roles(site: Site) -> None:
    ev, call, behaviour = site.ev, site.call, site.behaviour
    late = _apply_options(site) if call.given else ()
    for value, role in behaviour.touches:
        apply_role(site, role, [_at_home(ev, value)])
    site.recursive = behaviour.recursive
    _apply_operands(site, [given for given in late if "base" in given.option.roles])
    if site.sources or site.target is not None:
        for written in transfer(ev, site.sources, site.target, site.into, site.tree):
            paths.write_beside(ev, written, site.suffixes)
    site.recursive = False
    for site.option in late:
        if site.option.option.takes_rest and site.option.values:
            apply_role(site, site.option.option.roles[0], site.option.values)
    site.option = None
    if site.sed_scripts:
        finish_sed(site)
    if behaviour.input:
        apply_role(site, behaviour.input, [ev.stdin])


def _at_home(ev: Evaluation, value: str) -> str:
    return ev.context.places.home + value[1:] if value.startswith("~/") else value


def _apply_operands(site: Site, bases: list[Given]) -> None:
    """Each operand is relative to the `base` options before it."""
    bases.reverse()
    for position, role, words in _operand_roles(site):
        while bases and bases[-1].operands_before <= position:
            apply_role(site, "base", bases.pop().values or [""])
        if role != "text":
            apply_role(site, role, words)
    if bases:
        # Some programs obey one that comes last, too.
        for base in reversed(bases):
            apply_role(site, "base", base.values or [""])
        _apply_operands(site, [])


def _apply_options(site: Site) -> list[Given]:
    """Apply the options' values, folders first. Returns those that must wait for the operands."""
    late = []
    for given in sorted(site.call.given, key=lambda given: "folder" not in given.option.roles):
        if given.option.takes_rest or "base" in given.option.roles:
            late.append(given)
            continue
        site.option = given
        for role, value in zip(given.option.roles, given.values, strict=False):
            apply_role(site, role, [value])
    site.option = None
    return late


def _operand_roles(site: Site) -> Iterator[tuple[int, str, Sequence[Value]]]:
    """Each operand's position, its role, and the words that the role takes."""
    call, behaviour = site.call, site.behaviour
    roles, operands = behaviour.operands, call.operands
    if behaviour.default is not None and len(operands) <= len(roles.first) + len(roles.last):
        split = min(len(roles.first), len(operands))
        if roles.repeated or len(operands) < len(roles.first):
            operands = [*operands[:split], _at_home(site.ev, behaviour.default), *operands[split:]]
    last_from = max(len(operands) - len(roles.last), len(roles.first))
    for position, operand in enumerate(operands):
        if position < len(roles.first):
            role = roles.first[position]
        elif position == roles.rest_at:
            yield position, roles.repeated or "", operands[position:]
            return
        elif position >= last_from and roles.last:
            role = roles.last[position - last_from]
        elif roles.repeated:
            yield position, roles.repeated, (operand,)
            continue
        else:
            site.ev.unknown(f"What `{call.title}` does with {shown(operand)} is not known.")
            guess_paths(site.ev, operands[position:])
            return
        if isinstance(operand, Computed) and operand.many and role != roles.repeated:
            site.ev.unknown(f"A computed word may be any of the operands of `{call.title}`.")
        yield position, role, (operand,)


def _note_uses(site: Site) -> None:
    for resource, name in site.behaviour.uses:
        if resource is Resource.VARIABLE:
            reveal(site.ev, name)
        else:
            site.ev.use(resource, name or site.call.name)


def _add_flags(site: Site, first_finding: int) -> None:
    """The entry's own flags, but for those that a role has reported in more detail."""
    ev, behaviour = site.ev, site.behaviour
    found = _flags_since(ev, first_finding)
    flags = [flag for flag in dict.fromkeys(behaviour.flags) if flag not in found]
    for flag in flags:
        deed = behaviour.says if flag is (behaviour.said_of or flags[0]) else ""
        _add_flag(site, flag, deed)
    # A verdict cites the first finding that it rests on, which should be the most telling.
    own = {(ev.invocation, flag) for flag in behaviour.flags if flag not in _VAGUE}
    if own:
        recent = ev.findings[first_finding:]
        ev.findings[first_finding:] = sorted(
            recent, key=lambda f: (f.invocation, f.flag) not in own
        )


def _add_flag(site: Site, flag: Flag, deed: str) -> None:
    ev, title = site.ev, site.call.title
    if flag is Flag.NETWORK:
        hosts = tuple(name for kind, name in site.behaviour.uses if kind is Resource.HOST)
        deed = deed or (f"connects to {shown(hosts[0])}" if hosts else "")
        flag_network(ev, sentence(flag, title, deed=deed), hosts)
    elif flag is Flag.PACKAGE_INSTALL and site.packages:
        names = ", ".join(map(shown, site.packages))
        ev.flag(flag, sentence(flag, title, deed=f"installs or fetches {names}"), site.packages)
    else:
        ev.flag(flag, sentence(flag, title, deed=deed))


def on_assignment(ev: Evaluation, name: str, value: Value) -> None:
    """Judge a value that is given to a variable which programs obey."""
    if name.islower() and not name.startswith("npm_"):
        return
    entry = ev.context.programs.entry("_variables")
    for names, forms in entry.behaviour.roles.items():
        if name in _patterns(names):
            apply_forms(Site(ev, Call(f"{name}=", entry, ()), Behaviour()), forms, [value])
            return


@cache
def _patterns(names: str) -> Names:
    return Names(names.split("|"))
