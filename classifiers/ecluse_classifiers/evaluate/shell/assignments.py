"""Assignments, and the builtins that declare, unset and read variables."""

import re
from collections.abc import Callable, Sequence

from msgspec import structs

from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.expansion import arithmetic
from ecluse_classifiers.evaluate.expansion.patterns import MAX_WORDS, has_active_braces
from ecluse_classifiers.evaluate.expansion.words import expand, expand_whole, start_of_value
from ecluse_classifiers.evaluate.shell import jobs
from ecluse_classifiers.evaluate.shell.nested import run_text
from ecluse_classifiers.evaluate.shell.variables import (
    INHERITED,
    assign,
    lookup,
    reveal,
    scalar,
    set_option,
    store,
)
from ecluse_classifiers.evaluate.state import Binding
from ecluse_classifiers.syntax.tree import ArrayLiteral, Assignment, Text, Word
from ecluse_classifiers.values import (
    ANY_ELEMENTS,
    UNKNOWN,
    Computed,
    Value,
    after,
    blurred,
    is_uniform,
    joined,
    prefix_of,
    text_of,
    trace_of,
)

DECLARERS = frozenset({"export", "declare", "typeset", "local", "readonly"})
_ARRAY_PLACEHOLDER = "=\0"


def perform(ev: Evaluation, assignment: Assignment) -> Binding:
    """Returns the value that is replaced, which expanding the new one may have changed."""
    value = _value(ev, assignment.name, assignment.value)
    replaced = ev.state.variables.get(assignment.name, INHERITED)
    may_fail = f"readonly:{assignment.name}" in ev.state.settings
    if assignment.index is not None:
        may_fail |= _may_be_bad_subscript(ev, assignment.name, assignment.index)
        may_fail |= isinstance(value, tuple)
        if assignment.name == "BASH_CMDS" and assignment.index.literal:
            ev.renamed[assignment.index.literal] = scalar(value)
        assign(ev, assignment.name, ANY_ELEMENTS)
    else:
        set_variable(ev, assignment.name, value, assignment.append)
    if may_fail and (ev.has_lines or ev.foreign):
        ev.unknown("If this assignment fails, bash skips the rest of the line and goes on.")
    return replaced


def _may_be_bad_subscript(ev: Evaluation, name: str, word: Word) -> bool:
    """Expands it. An empty one is an error, and so is a negative one past an array's start."""
    if f"table:{name}" in ev.state.settings:
        return not prefix_of(expand_whole(ev, word)).strip("'\"")
    expression = arithmetic.evaluate_word(ev, word)
    return not (isinstance(expression, str) and expression.isdigit())


def set_variable(ev: Evaluation, name: str, value: Binding, append: bool = False) -> None:
    held = lookup(ev, name)
    if append and isinstance(value, tuple):
        value = _elements(held) + value
    elif append:
        value = joined([scalar(held), scalar(value)])
    if isinstance(held, tuple) and not isinstance(value, tuple):
        # Plain assignment sets an array's first element.
        value = (scalar(value), *(held if held[:1] == ANY_ELEMENTS else held[1:]))
    assign(ev, name, ANY_ELEMENTS if isinstance(value, tuple) and len(value) > MAX_WORDS else value)


def _elements(held: Binding) -> tuple[Value, ...]:
    if isinstance(held, Computed):
        return ANY_ELEMENTS
    return held if isinstance(held, tuple) else () if held is None else (held,)


def _value(ev: Evaluation, name: str, word: Word) -> Binding:
    array = word.parts[-1] if word.parts else None
    if not isinstance(array, ArrayLiteral):
        return expand_whole(ev, word, value_start=0)
    elements = [value for element in array.elements for value in expand(ev, element, in_array=True)]
    keyed = [element for element in array.elements if _is_keyed(element)]
    if f"table:{name}" in ev.state.settings:
        return ANY_ELEMENTS
    for element in keyed:
        text = expand_whole(ev, element)
        arithmetic.evaluate(ev, text.rpartition("]=")[0] if isinstance(text, str) else text)
    return ANY_ELEMENTS if keyed else tuple(elements)


def _is_keyed(element: Word) -> bool:
    first = element.parts[0] if element.parts else None
    return isinstance(first, Text) and not first.quoted and first.value.startswith("[")


def expand_declaration(ev: Evaluation, words: Sequence[Word]) -> tuple[list[Value], list[Word]]:
    """The arguments of `export` and its kin, whose `name=value` words are not split. Array
    literals stand there as placeholders, and are returned apart."""
    argv: list[Value] = []
    arrays: list[Word] = []
    for word in words:
        start = start_of_value(word)
        if start is None:
            argv += expand(ev, word)
        elif isinstance(word.parts[-1], ArrayLiteral) and isinstance(first := word.parts[0], Text):
            argv.append(first.value[: start - 1] + _ARRAY_PLACEHOLDER)
            arrays.append(word)
        elif has_active_braces(word.parts):  # bash then forgets that it is an assignment
            argv += expand(ev, word)
        else:
            argv.append(expand_whole(ev, word, start))
    return argv, arrays


def split_options(argv: Sequence[Value]) -> tuple[str, Sequence[Value]]:
    """A builtin's option letters, as typed with their `-` or `+`, and its operands."""
    letters = ""
    for index, word in enumerate(argv[1:], 1):
        if word == "--":
            return letters, argv[index + 1 :]
        if not isinstance(word, str) or len(word) < 2 or word[0] not in "-+":
            return letters, argv[index:]
        letters += word
    return letters, ()


def declare(ev: Evaluation, argv: Sequence[Value], arrays: Sequence[Word] = ()) -> None:
    builtin = str(argv[0])
    letters, operands = split_options(argv)
    if "f" in letters or "F" in letters:
        for name in operands if builtin == "export" or "x" in letters else ():
            set_option(ev, f"function:{name}", "n" not in letters and "+" not in letters)
        return
    if not operands or ("p" in letters and builtin != "export"):
        for name in operands or (["*"] if builtin != "local" else []):
            reveal(ev, name if isinstance(name, str) else "*")
        return
    if not re.fullmatch("(-[aAgilrtux]+)*", letters) or (builtin == "local" and ev.returns is None):
        ev.unknown(f"Changes what variables mean with {shown(f'{builtin} {letters}'.strip())}.")
    letters += {"export": "x", "readonly": "r"}.get(builtin, "")
    local = ev.returns is not None and builtin not in ("export", "readonly") and "g" not in letters
    literals = iter(arrays)
    for operand in operands:
        _declare_one(ev, operand, letters, local, lambda: next(literals))


def _declare_one(
    ev: Evaluation, operand: Value, letters: str, local: bool, next_array: Callable[[], Word]
) -> None:
    exports = letters.endswith("x")  # to `export`, -n means something else
    reference, equals, _ = prefix_of(operand).partition("=")
    name = arithmetic.variable_name(ev, reference.rstrip("+") if equals else operand)
    if name is None:
        return
    value: Binding = after(operand, len(reference) + 1) if equals else None
    kinds = ("a" in letters, "A" in letters or f"table:{name}" in ev.state.settings)
    if all(kinds) or ("A" in letters and name in ev.state.variables):
        ev.unknown(f"Changes what kind of array {shown(name)} is, which can fail.")
    if "A" in letters:
        set_option(ev, f"table:{name}")
    if equals and value == _ARRAY_PLACEHOLDER[1:]:
        value = _value(ev, name, next_array())
    elif equals and ("a" in letters.lower() or isinstance(lookup(ev, name), tuple)):
        arithmetic.expand_again(ev, scalar(value))  # `declare -a x='($(a))'` runs a
        value = ANY_ELEMENTS
    if "n" in letters and isinstance(value, str) and not exports:
        ev.references[name] = value
        reveal(ev, value)
        return
    if local:
        _shadow(ev, name, letters)
    elif "g" in letters and ev.calls and name in ev.state.variables:
        ev.unknown(f"Sets the global {shown(name)}, which a local variable may hide.")
    _set_attributes(ev, name, letters.replace("r", ""))
    if equals:
        set_variable(ev, name, ANY_ELEMENTS if "[" in reference else value, reference.endswith("+"))
    _set_attributes(ev, name, letters)


def _shadow(ev: Evaluation, name: str, letters: str) -> None:
    state = ev.state
    if name not in state.shadowed:
        shadowed = {**state.shadowed, name: state.variables.get(name, INHERITED)}
        ev.state = structs.replace(state, shadowed=shadowed)
        locked = f"attribute:{name}" in state.settings
        store(ev, name, UNKNOWN if locked or "x" in letters else None)


def _set_attributes(ev: Evaluation, name: str, letters: str) -> None:
    if "x" in letters:
        set_option(ev, f"export:{name}")
    if "i" in letters:
        set_option(ev, f"integer:{name}")
    if "r" in letters:
        set_option(ev, f"readonly:{name}")
    if re.search("[ilru]", letters):
        set_option(ev, f"attribute:{name}")


def unset(ev: Evaluation, argv: Sequence[Value]) -> None:
    letters, operands = split_options(argv)
    for operand in operands:
        name = arithmetic.variable_name(ev, operand)
        if name is None:
            continue
        if "f" in letters or ("v" not in letters and name not in ev.state.variables):
            functions = {other: f for other, f in ev.state.functions.items() if other != name}
            ev.state = structs.replace(ev.state, functions=functions)
        if "f" in letters:
            continue
        if name == "PATH":
            ev.on_assignment(name, "")  # bash then looks for programs in the current folder
        # Unsetting a caller's local variable uncovers the one that it hid.
        sure = name == operand and f"attribute:{name}" not in ev.state.settings
        kept = blurred(scalar(lookup(ev, name))) if name == operand and not sure else UNKNOWN
        store(ev, name, None if sure and len(ev.calls) < 2 else kept)
        set_option(ev, f"export:{name}", False)


def read(ev: Evaluation, argv: Sequence[Value]) -> None:
    """`read` and `mapfile`, which set the variables that they name from their input."""
    names: list[Value] = []
    plain = argv[0] == "read"
    words, stdin = iter(argv[1:]), ev.stdin
    for word in words:
        found = re.match(r"-[erst]*?([adinNpucCOst])(.*)", word) if isinstance(word, str) else None
        takes_value = found and found[1] not in ("s" if argv[0] == "read" else "t")
        if found and takes_value:
            value = found[2] or next(words, "")
            names += [value] if found[1] == "a" else []
            plain = plain and (found[1] in "pt" or (found[1] == "d" and value == ""))
            if found[1] == "u":
                stdin = ev.piped.get(f"/dev/fd/{text_of(value)}", UNKNOWN)
            if found[1] == "C":
                run_text(ev, blurred(value))  # with the line added, any number of times
        elif not prefix_of(word).startswith("-") or not isinstance(word, str):
            names.append(word)
    whole_lines = plain and len(names) == 1 and ev.state.variables.get("IFS", "") == ""
    listed = ev.stdin if is_uniform(ev.stdin) else UNKNOWN
    text = trace_of(stdin)
    line = text.partition("\n")[0].split(None, max(len(names) - 1, 0))
    if stdin is UNKNOWN:  # the user, or another process, has to write a line first
        jobs.count(ev, "pauses")
    for index, name in enumerate(names or ["REPLY" if argv[0] == "read" else "MAPFILE"]):
        value = listed if whole_lines else UNKNOWN if plain else ANY_ELEMENTS
        if text and listed is UNKNOWN and (plain or "-a" not in argv):
            # Of several lines, a loop may get any.
            single = index < len(line) and "\n" not in text.strip()
            likely = Computed(guess=line[index] if single else None, made_from=text)
            value = likely if plain else (structs.replace(likely, many=True),)
        set_variable(ev, arithmetic.variable_name(ev, name) or "_", value)


def getopts(ev: Evaluation, argv: Sequence[Value]) -> None:
    for name in (*argv[2:3], "OPTARG"):
        assign(ev, arithmetic.variable_name(ev, name) or "_", UNKNOWN)
