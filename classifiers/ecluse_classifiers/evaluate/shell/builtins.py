"""The builtins that steer the shell itself. Each returns its outcome, or None if the state in
which it ends does not depend on its status."""

import re
from collections.abc import Callable, Sequence
from itertools import chain

from msgspec import structs

from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.expansion.patterns import MAX_WORDS
from ecluse_classifiers.evaluate.scripts.script_files import script_text
from ecluse_classifiers.evaluate.shell import assignments, conditions, folders, jobs
from ecluse_classifiers.evaluate.shell.assignments import split_options
from ecluse_classifiers.evaluate.shell.nested import run_in_new_shell, run_text
from ecluse_classifiers.evaluate.shell.variables import reveal, set_option
from ecluse_classifiers.evaluate.state import Outcome, States, either, merged
from ecluse_classifiers.values import Computed, Value, after, joined, prefix_of

Builtin = Callable[[Evaluation, Sequence[Value]], Outcome | None]

_SET_LETTERS = {"f": "noglob", "P": "physical"} | dict.fromkeys("abeEhmnuvxCT", "")
#: Options whose effects are followed, and those that change nothing that is analysed.
_FOLLOWED = frozenset(
    {
        "noglob",
        "physical",
        "nullglob",
        "dotglob",
        "globstar",
        "nocaseglob",
        "nocasematch",
        "lastpipe",
    }
)
_INERT = frozenset(
    """allexport errexit errtrace functrace hashall monitor noclobber noexec notify nounset
    pipefail verbose xtrace extglob failglob expand_aliases inherit_errexit huponexit checkwinsize
    histappend shift_verbose""".split()
)
_MAX_TRAPS = 32


def _option(ev: Evaluation, name: Value, on: bool) -> None:
    if name in _FOLLOWED:
        set_option(ev, str(name), on)
    elif name not in _INERT and name != "":
        ev.unknown(f"The shell option {shown(name)} changes how commands are read.")


def _set(ev: Evaluation, argv: Sequence[Value]) -> None:
    if len(argv) == 1:
        reveal(ev, "*")
        return
    words = list(argv[:0:-1])
    while words and isinstance(words[-1], str) and words[-1][:1] in ("-", "+"):
        word = str(words.pop())
        if word == "--" or (word == "-" and words):
            break
        for letter in word[1:]:
            name = _SET_LETTERS.get(letter, word) if letter != "o" else words.pop() if words else ""
            _option(ev, name, word[0] == "-")
        if not words:
            return
    else:
        if words and isinstance(words[-1], Computed):
            _option(ev, words[-1], True)
    first = ev.state.arguments[0] if ev.state.arguments else Computed()
    arguments = (first, *words[::-1]) if len(words) <= MAX_WORDS else None
    ev.state = structs.replace(ev.state, arguments=arguments)


def _shopt(ev: Evaluation, argv: Sequence[Value]) -> None:
    letters, names = split_options(argv)
    if not re.fullmatch("(-[pqso]+)*|(-[pquo]+)*", letters):
        ev.unknown("Gives `shopt` options that bash refuses.")
    for name in names:
        if "s" in letters or "u" in letters or not isinstance(name, str):
            _option(ev, name, "s" in letters)


def _shift(ev: Evaluation, argv: Sequence[Value]) -> None:
    arguments, count = ev.state.arguments, argv[1] if argv[1:] else "1"
    if arguments is None:
        return
    if not (
        isinstance(count, str) and count.isascii() and count.isdigit() and len(count) < 9
    ) or any(isinstance(word, Computed) and word.many for word in arguments[: int(count) + 1]):
        arguments = None
    elif int(count) < len(arguments):
        arguments = (arguments[0], *arguments[int(count) + 1 :])
    ev.state = structs.replace(ev.state, arguments=arguments)


def _eval(ev: Evaluation, argv: Sequence[Value]) -> Outcome:
    return run_text(ev, joined([*argv[1 + (argv[1:2] == ["--"]) :]], " "))


def _source(ev: Evaluation, argv: Sequence[Value]) -> Outcome | None:
    _, operands = split_options(argv)
    found = script_text(ev, operands[0]) if operands else None
    if found is None or found in ev.calls:
        return None
    before, saved = ev.state, (ev.returns, ev.calls)
    returned: States = []
    ev.returns, ev.calls = returned, (*ev.calls, found)
    if operands[1:]:
        ev.state = structs.replace(before, arguments=tuple(operands))
    states = merged(either(run_text(ev, found[1], found[0])), returned)
    ev.returns, ev.calls = saved
    if operands[1:]:
        states = [structs.replace(state, arguments=before.arguments) for state in states]
    return states, states


def _trap(ev: Evaluation, argv: Sequence[Value]) -> None:
    letters, operands = split_options(argv)
    if letters or not operands or operands[0] in ("", "-"):
        return
    if len(operands) == 1 and not (isinstance(operands[0], Computed) and operands[0].many):
        return
    states = either(run_text(ev, operands[0]))
    if states != [ev.state] and set(operands[1:]) - {"EXIT", "0", "INT", "TERM", "HUP"}:
        ev.unknown("A trap changes the shell at moments that cannot be followed.")
    if len(ev.traps) < _MAX_TRAPS:
        ev.traps.append((operands[0], ev.span, ev.script, []))
    else:
        ev.unknown("The command sets more traps than can be followed.")


def _alias(ev: Evaluation, argv: Sequence[Value]) -> None:
    for operand in split_options(argv)[1]:
        name, equals, _ = prefix_of(operand).partition("=")
        if equals and len(ev.state.aliases) < _MAX_TRAPS:
            text = after(operand, len(name) + 1)
            # In a shell that lives on, the alias waits for a later command.
            run_in_new_shell(ev, text)
            ev.state = structs.replace(ev.state, aliases={**ev.state.aliases, name: text})
        if (equals and name not in ev.state.aliases) or not isinstance(operand, str):
            ev.unknown("Defines an alias that cannot be followed.")
        elif name in _RESERVED_WORDS:
            ev.unknown(f"Changes the meaning of {shown(name)}.")


_RESERVED_WORDS = frozenset(
    """! [[ { } case coproc do done elif else esac fi for function if select then time until
    while""".split()
)


def _leave(ev: Evaluation, argv: Sequence[Value]) -> Outcome | None:
    """`exit`, `return`, `break` and `continue`. With operands, each may fail and go on instead."""
    name, count = argv[0], argv[1] if argv[1:] else "1"
    plain = len(argv) < 3 and isinstance(count, str) and count.isdigit()
    if name in ("exit", "return"):
        jobs.count(ev, "exits")
    if name == "return" and ev.returns is not None:
        ev.returns[:] = merged(ev.returns, [ev.state])
    elif name in ("break", "continue") and ev.loops:
        breaks, continues = ev.loops[-1]
        nearest = breaks if name == "break" else continues
        for states in [nearest] if count == "1" else chain(*ev.loops):
            states[:] = merged(states, [ev.state])
    elif name != "exit":
        return None
    return ([], []) if plain else None


def _let(ev: Evaluation, argv: Sequence[Value]) -> None:
    for expression in argv[1:]:
        ev.evaluate_number(expression)


def _wait(ev: Evaluation, argv: Sequence[Value]) -> None:
    jobs.count(ev, "awaited")
    if "p" in split_options(argv)[0]:
        ev.unknown("`wait -p` sets a variable.")


def _nothing(ev: Evaluation, argv: Sequence[Value]) -> None:
    return None


BUILTINS: dict[str, Builtin] = {
    "cd": folders.cd,
    "pushd": folders.pushd,
    "popd": folders.pushd,
    "set": _set,
    "shopt": _shopt,
    "shift": _shift,
    "eval": _eval,
    "source": _source,
    ".": _source,
    "trap": _trap,
    "alias": _alias,
    "let": _let,
    "wait": _wait,
    "test": conditions.test,
    "[": conditions.test,
    "unset": assignments.unset,
    "getopts": assignments.getopts,
    **dict.fromkeys(("read", "mapfile", "readarray"), assignments.read),
    **dict.fromkeys(assignments.DECLARERS, assignments.declare),
    **dict.fromkeys(("exit", "return", "break", "continue"), _leave),
    **dict.fromkeys((":", "true", "false", "unalias", "times", "caller"), _nothing),
}
