"""A program's start: finds its entry, and gives each of its words its role."""

import os.path
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial

from msgspec import structs

from ecluse_classifiers.analysis import Access, Finding, Flag, Resource
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.paths import accesses
from ecluse_classifiers.evaluate.paths.guesses import guess_hosts, guess_paths
from ecluse_classifiers.evaluate.paths.losses import check_replacing
from ecluse_classifiers.evaluate.paths.transfers import transfer
from ecluse_classifiers.evaluate.roles.call_state import CallState
from ecluse_classifiers.evaluate.roles.dispatch import apply_forms, apply_role, finish_sed
from ecluse_classifiers.evaluate.roles.network import flag_network
from ecluse_classifiers.evaluate.roles.outputs import output
from ecluse_classifiers.evaluate.roles.probes import only_informs
from ecluse_classifiers.evaluate.roles.sentences import sentence
from ecluse_classifiers.evaluate.scripts.script_files import run_executable
from ecluse_classifiers.evaluate.shell import jobs
from ecluse_classifiers.evaluate.shell.simple import ALSO_PROGRAMS, run_builtin
from ecluse_classifiers.evaluate.shell.variables import reveal
from ecluse_classifiers.evaluate.state import Binding, State
from ecluse_classifiers.places import Names
from ecluse_classifiers.programs.arguments import read_arguments, unknown_invocation
from ecluse_classifiers.programs.behaviour import Behaviour
from ecluse_classifiers.programs.call import Given, ProgramCall
from ecluse_classifiers.programs.program import Program
from ecluse_classifiers.programs.schema import Forms
from ecluse_classifiers.values import UNKNOWN, Computed, Value, prefix_of

_VERB_PLACES = 4
_OPAQUE = frozenset({Flag.RUNS_CODE, Flag.UNKNOWN})
_VAGUE = _OPAQUE | {Flag.NETWORK, Flag.GIT_WRITE}


def start(ev: Evaluation, argv: Sequence[Value], tool: bool = False) -> Value:
    if not tool and "PATH" in ev.state.variables:
        _start_namesakes(ev, argv)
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
    is_plain = not state.variables and ev.state.cwd == ev.context.cwd
    if ev.invocation != parent and (not is_plain or 0 <= ev.fed_from < ev.invocation):
        _note_surroundings(ev, state)
    ev.invocation, ev.state = parent, state
    return printed


def _start_namesakes(ev: Evaluation, argv: Sequence[Value]) -> None:
    """With its own PATH, the command may find a link or a copy that it has made under that name."""
    if isinstance(argv[0], str) and "/" not in argv[0] and not ev.exhausted():
        made = (*ev.files.links, *ev.files.copies)
        ev.steps -= len(made) // 100
        for path in made:
            if os.path.basename(path) == argv[0]:
                start(ev, [path, *argv[1:]])


def _note_surroundings(ev: Evaluation, before: State) -> None:
    """Where the current invocation runs, once its own options have moved it, and with what."""
    variables = tuple(
        (name, _as_exported(name, value, before))
        for name, value in before.variables.items()
        if not name.islower() or name.startswith(("npm_", "pnpm_"))
    )
    cwd = "" if ev.state.cwd == ev.context.cwd else ev.state.cwd
    ev.invocations[ev.invocation] = structs.replace(
        ev.invocations[ev.invocation], cwd=cwd, variables=variables, fed_from=ev.fed_from
    )


def _as_exported(name: str, value: Binding, state: State) -> str | None:
    """One that is not exported reaches a program only if it was inherited too."""
    if value is None:
        return ""
    return value if isinstance(value, str) and f"export:{name}" in state.settings else None


def _start_by_path(ev: Evaluation, path: str, argv: Sequence[Value], parent: int) -> Value:
    folders = ev.context.places.program_folders
    name, real = os.path.basename(path), accesses.locate(ev, path) or path
    if ev.single_program or (os.path.dirname(path) in folders and real not in ev.files.made):
        return _start_by_name(ev, name, argv, parent, tool=False)
    ev.invocations.append(unknown_invocation(name, argv, ev.span, parent, ev.script))
    origin = ev.files.copies.get(real, real)
    if os.path.dirname(origin) in folders:
        # A link to a program, or a copy of it, is that program.
        accesses.touch(ev, Access.LIST, path, follow=False)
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
            _guess_verbs(ev, name, argv)
        guess_paths(ev, argv[1:])
    else:
        call = read_arguments(programs, *found, argv)
        ev.invocations.append(call.invocation(argv, ev.span, parent, ev.script))
    first_finding = len(ev.findings)
    printed = UNKNOWN if found is None else _judge(ev, call, argv)
    if tool and Flag.RUNS_CODE not in _flags_since(ev, first_finding):
        ev.flag(Flag.RUNS_CODE, f"Runs {shown(name)}, which the project may supply.", (name,))
    return printed


def _guess_verbs(ev: Evaluation, name: str, argv: Sequence[Value]) -> None:
    if "--help" in argv or "--dry-run" in argv:
        return
    call = ProgramCall(name, ev.context.programs.entry("_shared"), argv)
    places = [index for index, word in enumerate(argv[:12]) if prefix_of(word)[:1] not in "-"]
    for index in places[1 : _VERB_PLACES + 1]:
        started = len(ev.invocations)
        if isinstance(argv[index], str):
            role = "verb" if index == len(argv) - 1 else "wrapped-program"
            apply_role(CallState(ev, call, Behaviour()), role, argv[index:])
        if len(ev.invocations) > started:  # the rest were that program's words
            return


def _flags_since(ev: Evaluation, first: int) -> list[Flag]:
    return [found.flag for found in ev.findings[first:] if found.invocation == ev.invocation]


def _judge(ev: Evaluation, call: ProgramCall, argv: Sequence[Value]) -> Value:
    program = call.program
    may_inform = program.help or argv[-1] in program.probes or len(argv) == 2
    if may_inform and only_informs(ev, call, argv):
        return UNKNOWN
    behaviour = program.behaviour
    if call.given or program.conditions or behaviour.instead is not None:
        behaviour = call.behaviour(partial(_exists, ev))
    if ev.script and _is_idle_probe(ev, call, behaviour):
        return UNKNOWN
    if call.unknown:
        option = call.unknown[0]
        ev.flag(
            Flag.UNKNOWN, f"{shown(option)} is not a known option of `{call.title}`.", word=option
        )
    if call.computed:
        ev.unknown(f"A computed word may be any option of `{call.title}`.")
    if behaviour.unconfined and not ev.context.sandboxed:
        behaviour = structs.replace(behaviour, flags=behaviour.flags + behaviour.unconfined)
    current = CallState(ev, call, behaviour)
    if behaviour.detaches:
        with jobs.in_background(ev, "abandoned"):
            _apply(current)
    else:
        _apply(current)
    return UNKNOWN if ev.printed is None or call.unknown else output(current)


def _exists(ev: Evaluation, value: Value) -> bool:
    return accesses.kind_of(ev, value) is not None


def _is_idle_probe(ev: Evaluation, call: ProgramCall, behaviour: Behaviour) -> bool:
    """A script such as `configure` asks other systems' tools about the machine. One that is not
    installed must not take the whole script out of the sandbox."""
    context = ev.context
    if not context.sandboxed or set(behaviour.flags) != {Flag.OUTSIDE_WORKSPACE}:
        return False
    folders = [*context.places.program_folders, *context.environment.get("PATH", "").split(":")]
    is_installed = any(context.files.kind(f"{folder}/{call.name}") for folder in folders)
    return (Resource.MACHINE, "") in behaviour.uses and not is_installed


def _apply(current: CallState) -> None:
    ev, call, behaviour = current.ev, current.call, current.behaviour
    first_finding = len(ev.findings)
    if (
        call.operands
        or call.given
        or behaviour.touches
        or behaviour.input
        or behaviour.default is not None
    ):
        _apply_roles(current)
    if call.unlisted_values and (call.unknown or not _OPAQUE.isdisjoint(behaviour.flags)):
        guess_paths(ev, call.unlisted_values)
    if behaviour.uses:
        _note_uses(current)
    if behaviour.flags:
        _add_flags(current, first_finding)


def _apply_roles(current: CallState) -> None:
    ev, call, behaviour = current.ev, current.call, current.behaviour
    late = _apply_options(current) if call.given else ()
    for value, role in behaviour.touches:
        apply_role(current, role, [_at_home(ev, value)])
    current.recursive = behaviour.recursive
    _apply_operands(current, [each for each in late if "base" in each.option.roles] if late else [])
    if current.sources or current.target is not None:
        for written in transfer(ev, current.sources, current.target, current.into, current.tree):
            accesses.write_beside(ev, written, current.suffixes)
    current.recursive = False
    for current.option in late:
        if current.option.option.takes_rest and current.option.values:
            apply_role(current, current.option.option.roles[0], current.option.values)
    current.option = None
    if ev.matches:
        _check_outputs(current)
    if current.sed_scripts:
        finish_sed(current)
    if behaviour.input:
        apply_role(current, behaviour.input, [ev.stdin])


def _check_outputs(current: CallState) -> None:
    """As with `sort -o "$f"` in a loop. Only now is it known whether the file was read first."""
    for given in current.call.given:
        if given.option.roles == ("write",) and given.values:
            check_replacing(current.ev, given.values[0])


def _at_home(ev: Evaluation, value: str) -> str:
    return ev.context.places.home + value[1:] if value.startswith("~/") else value


def _apply_operands(current: CallState, bases: list[Given]) -> None:
    """Each operand is relative to the `base` options before it."""
    bases.reverse()
    for position, role, words in _operand_roles(current):
        while bases and bases[-1].operands_before <= position:
            apply_role(current, "base", bases.pop().values or [""])
        if role != "text":
            apply_role(current, role, words)
    if bases:
        # Some programs obey one that comes last, too.
        for base in reversed(bases):
            apply_role(current, "base", base.values or [""])
        _apply_operands(current, [])


def _apply_options(current: CallState) -> list[Given]:
    """Apply the options' values, folders first. Returns those that must wait for the operands."""
    late = []
    options = current.call.given
    for given in sorted(options, key=_is_no_folder) if len(options) > 1 else options:
        if given.option.takes_rest or "base" in given.option.roles:
            late.append(given)
            continue
        current.option = given
        for role, value in zip(given.option.roles, given.values, strict=False):
            apply_role(current, role, [value])
    current.option = None
    return late


def _is_no_folder(given: Given) -> bool:
    return "folder" not in given.option.roles


def _operand_roles(current: CallState) -> Iterator[tuple[int, str, Sequence[Value]]]:
    """Each operand's position, its role, and the words that the role takes."""
    call, behaviour = current.call, current.behaviour
    roles, operands = behaviour.operands, call.operands
    if behaviour.default is not None and len(operands) <= len(roles.first) + len(roles.last):
        split = min(len(roles.first), len(operands))
        if roles.repeated or len(operands) < len(roles.first):
            operands = [
                *operands[:split],
                _at_home(current.ev, behaviour.default),
                *operands[split:],
            ]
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
            current.ev.unknown(f"What `{call.title}` does with {shown(operand)} is not known.")
            guess_paths(current.ev, operands[position:])
            return
        if isinstance(operand, Computed) and operand.many and role != roles.repeated:
            current.ev.unknown(f"A computed word may be any of the operands of `{call.title}`.")
        yield position, role, (operand,)


def _note_uses(current: CallState) -> None:
    for resource, name in current.behaviour.uses:
        if resource is Resource.VARIABLE:
            reveal(current.ev, name)
        else:
            current.ev.use(resource, name or current.call.name)


def _add_flags(current: CallState, first_finding: int) -> None:
    """The entry's own flags, but for those that a role has reported in more detail."""
    ev, behaviour = current.ev, current.behaviour
    flags = [*dict.fromkeys(behaviour.flags)]
    if len(ev.findings) > first_finding:
        found = _flags_since(ev, first_finding)
        flags = [flag for flag in flags if flag not in found]
    for flag in flags:
        deed = behaviour.says if flag is (behaviour.said_of or flags[0]) else ""
        _add_flag(current, flag, deed)
    # A verdict cites the first finding that it rests on, which should be the most telling.
    if len(ev.findings) > first_finding + 1 and not _VAGUE.issuperset(behaviour.flags):
        _put_first(ev, first_finding, set(behaviour.flags) - _VAGUE)


def _put_first(ev: Evaluation, first: int, flags: set[Flag]) -> None:
    def is_other(found: Finding) -> bool:
        return found.invocation != ev.invocation or found.flag not in flags

    ev.findings[first:] = sorted(ev.findings[first:], key=is_other)


def _add_flag(current: CallState, flag: Flag, deed: str) -> None:
    ev, title = current.ev, current.call.title
    if flag is Flag.NETWORK:
        hosts = tuple(name for kind, name in current.behaviour.uses if kind is Resource.HOST)
        deed = deed or (f"connects to {shown(hosts[0])}" if hosts else "")
        flag_network(ev, sentence(flag, title, deed=deed), hosts)
    elif flag is Flag.PACKAGE_INSTALL and current.packages:
        names = ", ".join(map(shown, current.packages))
        ev.flag(flag, sentence(flag, title, deed=f"installs or fetches {names}"), current.packages)
    else:
        ev.flag(flag, sentence(flag, title, deed=deed))


def on_assignment(ev: Evaluation, name: str, value: Value) -> None:
    """Judge a value that is given to a variable which programs obey."""
    if name in ev.context.places.secret_variables and isinstance(value, str):
        ev.note_secret(value)
    if name.islower() and not name.startswith("npm_"):
        return
    entry = ev.context.programs.entry("_variables")
    if forms := _forms_of_variable(entry, name):
        call = ProgramCall(f"{name}=", entry, ())
        apply_forms(CallState(ev, call, Behaviour()), forms, [value])


@lru_cache(256)
def _forms_of_variable(entry: Program, name: str) -> Forms | None:
    fitting = (forms for names, forms in entry.behaviour.roles.items() if name in _patterns(names))
    return next(fitting, None)


@cache
def _patterns(names: str) -> Names:
    return Names(names.split("|"))
