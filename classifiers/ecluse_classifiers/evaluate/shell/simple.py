"""A simple command: its expansions and redirects, then a function, a builtin or a program."""

import re
from collections.abc import Callable, Sequence

from msgspec import structs

from ecluse_classifiers.analysis import Flag, Resource
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.expansion.words import expand_words
from ecluse_classifiers.evaluate.shell import assignments, printing
from ecluse_classifiers.evaluate.shell.assignments import DECLARERS, split_options
from ecluse_classifiers.evaluate.shell.builtins import BUILTINS
from ecluse_classifiers.evaluate.shell.nested import mixed, run_text, share_input
from ecluse_classifiers.evaluate.shell.redirects import apply_redirects, doubt_assignments
from ecluse_classifiers.evaluate.shell.streams import Destination, deliver
from ecluse_classifiers.evaluate.shell.variables import restore, set_option
from ecluse_classifiers.evaluate.state import (
    UNCERTAIN,
    ZSH,
    Binding,
    Outcome,
    State,
    States,
    either,
    merged,
)
from ecluse_classifiers.programs.arguments import unknown_invocation
from ecluse_classifiers.syntax.tree import Function, Simple, Text, Word
from ecluse_classifiers.values import (
    UNKNOWN,
    Computed,
    Value,
    guessed,
    joined,
    path_of_program,
    text_of,
)


def _pwd(ev: Evaluation, argv: Sequence[Value]) -> Value:
    folder = ev.state.cwd if "-P" in argv or "physical" in ev.state.settings else ev.state.pwd
    return UNKNOWN if folder is None else folder + "\n"


_PRINTERS: dict[str, Callable[[Evaluation, Sequence[Value]], Value]] = {
    "echo": printing.echo,
    "printf": printing.printf,
    "pwd": _pwd,
    "dirs": lambda ev, argv: UNKNOWN,
}
_is_path_of = re.compile(r"=\w[\w.-]*").fullmatch
_PREFIXES = frozenset({"command", "builtin", "exec"})
#: The builtins that do nothing but print or test, and so act the same as the programs so named.
ALSO_PROGRAMS = frozenset({"echo", "printf", "pwd", "test", "[", "true", "false"})
_ORDINARY = frozenset({"read", "cd", "true", "false", "test", "["})
_SILENT = frozenset({"cd", ":", "true", "false", "test", "["})
_PRINTING_NOTHING = (["echo"], ["echo", "-n"], ["echo", ""], ["printf", ""], ["cat", "/dev/null"])


def run_simple(ev: Evaluation, node: Simple, states: States) -> Outcome:
    if len(states) == 1:
        return _run(ev, node, states)
    succeeded: States = []
    failed: States = []
    for state in states[:1] if ev.exhausted() else states:
        outcome = _run(ev, node, [state])
        succeeded, failed = merged(succeeded, outcome[0]), merged(failed, outcome[1])
    return succeeded, failed


def _run(ev: Evaluation, node: Simple, states: States) -> Outcome:
    ev.state = before = states[0]
    ev.steps -= 1
    words = node.words
    if not ev.foreign:
        ev.span, ev.words = (node.start, node.end), words
    outermost, fed_from, first = not ev.in_flow, ev.fed_from, len(ev.invocations)
    if outermost:
        ev.in_flow, ev.flow_start = True, len(ev.findings)
    if ev.traps or UNCERTAIN in before.settings:
        _note_state(ev, before)
    arrays: list[Word] = []
    if words and words[0].literal in DECLARERS:
        argv, arrays = assignments.expand_declaration(ev, words)
    else:
        argv = expand_words(ev, words)
    if argv and type(argv[0]) is Computed:
        argv[0] = _with_likely_name(ev, words[0], argv[0])
    if fed_from < 0 and len(ev.invocations) > first:  # its words hold substitutions
        ev.fed_from = first
    if node.redirects or node.assignments or not argv:
        outcome = _run_dressed(ev, node, argv, arrays)
    else:
        outcome = _dispatch(ev, argv, arrays)
    ev.fed_from = fed_from
    if outermost:
        ev.in_flow = False
    if outcome is None:
        states = states if ev.state is before else [ev.state]
        return states, states
    return outcome


def _with_likely_name(ev: Evaluation, word: Word, name: Computed) -> Computed:
    """`$VENV/bin/pip` is pip wherever that folder is, and `r${x}m` is rm unless x is set."""
    written = "".join(part.value for part in word.parts if type(part) is Text)
    likely = written.rpartition("/")[2]
    if name.guess or not likely or not ev.context.programs.find(likely):
        return name
    return structs.replace(name, guess=likely)


def _note_state(ev: Evaluation, state: State) -> None:
    for *_, seen in ev.traps:
        seen[:] = merged(seen, [state])
    if UNCERTAIN in state.settings:
        ev.unknown("The command has more branches than can be followed.")


def _run_dressed(
    ev: Evaluation, node: Simple, argv: list[Value], arrays: Sequence[Word]
) -> Outcome | None:
    """A command with assignments or redirects. Without a name, its assignments come first."""
    stdin, printed = ev.stdin, ev.printed
    for assignment in () if argv else node.assignments:
        assignments.perform(ev, assignment)
    destination = _redirect(ev, node, argv) if node.redirects else None
    if not argv:
        if printed is not None and node.redirects:  # `$(< file)`
            printed.append(
                ev.stdin if isinstance(ev.stdin, Computed) and ev.stdin.source else UNKNOWN
            )
        elif printed is not None:
            printed.append("")
        ev.stdin = stdin
        return None
    before = ev.state
    replaced: dict[str, Binding] = {}
    for assignment in node.assignments:
        replaced.setdefault(assignment.name, assignments.perform(ev, assignment))
        set_option(ev, f"export:{assignment.name}")
    output: list[Value] = []
    if destination:
        ev.printed = output if destination.path else None
    outcome = _dispatch(ev, argv, arrays)
    if destination and output:
        deliver(ev, destination, output[0] if len(output) == 1 else mixed(output))
    if destination and printed is not None:
        printed.append("" if destination.path and destination.path not in ev.readers else UNKNOWN)
    ev.stdin, ev.printed = UNKNOWN if argv == ["exec"] else stdin, printed
    if node.redirects and (outcome is not None or argv[0] in BUILTINS):
        succeeded, failed = outcome or ([ev.state], [ev.state])
        outcome = succeeded, merged(failed, [before])  # a redirect can fail
    if not node.assignments:
        return outcome
    succeeded, failed = outcome or ([ev.state], [ev.state])
    # After a function or a special builtin, the assignments last in some shells.
    if argv[0] in before.functions or (argv[0] in BUILTINS and argv[0] not in _ORDINARY):
        replaced = dict.fromkeys(replaced, UNKNOWN)
    return _undone(ev, succeeded, replaced, before), _undone(ev, failed, replaced, before)


def _redirect(ev: Evaluation, node: Simple, argv: list[Value]) -> Destination | None:
    before = ev.state
    silent = not argv or argv[0] in _SILENT or argv in _PRINTING_NOTHING
    destination = apply_redirects(ev, node.redirects, silent)
    if ev.state is not before and not (argv and _runs_in_shell(before, argv[0])):
        doubt_assignments(ev, before)
    return destination


def _runs_in_shell(state: State, name: Value) -> bool:
    return name == "exec" or name in BUILTINS or name in _PRINTERS or name in state.functions


def _undone(ev: Evaluation, states: States, replaced: dict[str, Binding], before: State) -> States:
    """The states without the assignments that were for this command only."""
    undone = []
    for ev.state in states:
        for name in replaced:
            restore(ev, name, replaced)
            set_option(ev, f"export:{name}", f"export:{name}" in before.settings)
        undone.append(ev.state)
    return undone


def _dispatch(ev: Evaluation, argv: list[Value], arrays: Sequence[Word]) -> Outcome | None:
    state, name = ev.state, argv[0]
    if state.aliases and name in state.aliases:
        _expand_alias(ev, argv)
    if ev.renamed and name in ev.renamed:
        ev.start([ev.renamed[str(name)], *argv[1:]])
    if ZSH in state.settings:  # where `=rm` is the path of rm
        argv = [Computed(guess=w[1:]) if isinstance(w, str) and _is_path_of(w) else w for w in argv]
    if Computed in map(type, argv):
        _try_guesses(ev, argv)
    if name in state.functions:
        return call_function(ev, state.functions[str(name)], argv)
    if arrays:
        assignments.declare(ev, argv, arrays)
        return None
    return _builtin_or_program(ev, argv)


def _expand_alias(ev: Evaluation, argv: list[Value]) -> None:
    """Whether bash expands an alias depends on lines and options, so both readings are judged."""
    state = ev.state
    ev.unknown(f"{shown(argv[0])} may be an alias.")
    others = {name: text for name, text in state.aliases.items() if name != argv[0]}
    ev.state = structs.replace(state, aliases=others, arguments=tuple(argv))
    run_text(ev, joined([state.aliases[str(argv[0])], ' "$@"']))
    ev.state = state


def _try_guesses(ev: Evaluation, argv: list[Value]) -> None:
    """Judge the command as it is if each guess is right. That can only add findings."""
    likely = guessed(argv)
    if likely != argv and text_of(argv[0]) not in BUILTINS and not ev.exhausted():
        saved = ev.state, ev.printed
        ev.printed = None
        _builtin_or_program(ev, likely)
        ev.state, ev.printed = saved


def _builtin_or_program(ev: Evaluation, argv: Sequence[Value]) -> Outcome | None:
    name = argv[0]
    if name in _PREFIXES:
        return _after_prefix(ev, argv)
    outcome = None
    if name in BUILTINS or name in _PRINTERS:
        outcome, output = run_builtin(ev, argv)
    else:
        output = ev.start(argv)
        while ev.sure_folders:
            set_option(ev, f"made:{ev.sure_folders.pop()}")
    if ev.printed is not None:
        ev.printed.append(output)
    return outcome


def run_builtin(ev: Evaluation, argv: Sequence[Value]) -> tuple[Outcome | None, Value]:
    """A builtin's outcome and what it prints."""
    name, parent = str(argv[0]), ev.invocation
    ev.invocation = len(ev.invocations)
    ev.invocations.append(unknown_invocation(name, argv, ev.span, parent, ev.script))
    result: tuple[Outcome | None, Value]
    if name in _PRINTERS:
        result = None, _PRINTERS[name](ev, argv)
    else:
        result = BUILTINS[name](ev, argv), "" if name in _SILENT and "-" not in argv else UNKNOWN
    ev.invocation = parent
    return result


def _after_prefix(ev: Evaluation, argv: Sequence[Value]) -> Outcome | None:
    """`command`, `builtin` and `exec`, which pass over functions."""
    letters, rest = split_options(argv)
    if argv[0] == "exec" and letters:
        ev.unknown("`exec` changes the program's name or environment.")
        rest = rest[letters.endswith("a") :]
    if not rest or (argv[0] == "command" and "v" in letters.lower()):
        if ev.printed is not None:
            ev.printed.append(path_of_program(rest[:1]) if rest else "")
        return None
    ev.descend()
    outcome = _builtin_or_program(ev, rest)
    ev.depth -= 1
    return outcome


def call_function(ev: Evaluation, function: Function, argv: Sequence[Value] | None) -> Outcome:
    caller = ev.state
    if ev.printed is not None:
        ev.printed.append(UNKNOWN)
    if any(function is active for active in ev.calls):
        _recur(ev, function, argv or ())
    if any(function is active for active in ev.calls) or (argv and ev.exhausted()):
        return [caller], [caller]
    ev.uncalled.pop(id(function), None)
    saved = ev.calls, ev.loops, ev.returns, ev.stdin, ev.depth, ev.concurrent, ev.foreign
    returned: States = []
    ev.descend()
    ev.calls, ev.loops, ev.returns, ev.concurrent = (*ev.calls, function), (), returned, False
    ev.foreign = ev.foreign or id(function) in ev.foreign_functions
    share_input(ev)
    zeroth = caller.arguments[0] if caller.arguments else UNKNOWN
    arguments = (zeroth, *argv[1:]) if argv else None
    entry = structs.replace(caller, arguments=arguments, shadowed={})
    ended = merged(either(ev.run(function.body, [entry])), returned)
    ev.calls, ev.loops, ev.returns, ev.stdin, ev.depth, ev.concurrent, ev.foreign = saved
    states = [_returned(ev, state, caller) for state in ended]
    return states, states


def _recur(ev: Evaluation, function: Function, argv: Sequence[Value]) -> None:
    ev.unknown(f"The function {shown(function.name)} calls itself.")
    # With new arguments, as in a walk of a tree, it may well come to an end.
    goes_nowhere = not argv[1:] or tuple(argv[1:]) == (ev.state.arguments or ())[1:]
    if goes_nowhere and any(function is active for active in ev.calls[: ev.forked_at]):
        ev.use(Resource.FORK_BOMB, function.name)
        message = f"The function {shown(function.name)} starts copies of itself without end."
        ev.flag(Flag.SYSTEM_CHANGE, message, (function.name,))


def _returned(ev: Evaluation, state: State, caller: State) -> State:
    ev.state = structs.replace(state, arguments=caller.arguments, shadowed=caller.shadowed)
    for name in state.shadowed:
        restore(ev, name, state.shadowed)
    return ev.state
