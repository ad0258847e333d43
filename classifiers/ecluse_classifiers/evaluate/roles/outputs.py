"""What a program prints, as far as its entry's `prints` tells."""

import os.path
import re
from collections.abc import Callable

from msgspec import structs

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.paths.accesses import kind_of, locate
from ecluse_classifiers.evaluate.roles import repository
from ecluse_classifiers.evaluate.roles.call_state import CallState
from ecluse_classifiers.evaluate.shell.streams import contents_of
from ecluse_classifiers.evaluate.shell.variables import lookup, scalar, user_name
from ecluse_classifiers.files import Kind
from ecluse_classifiers.languages.encodings import decoded, translated, unescaped
from ecluse_classifiers.languages.sed import inserted_by
from ecluse_classifiers.values import (
    ENDLESS,
    NUMBER,
    STORED,
    UNKNOWN,
    WORD,
    Computed,
    FoundPaths,
    Selection,
    Shape,
    Value,
    as_file,
    blurred,
    is_stored,
    is_uniform,
    path_of_program,
    text_of,
    trace_of,
)

_TEMPORARY = "/tmp/tmp.XXXXXXXXXX"
_STRING = re.compile(r"""["](?:[^"\\\n]|\\.){1,999}"|'(?:[^'\\\n]|\\.){1,999}'""")
_STORED_FILE = re.compile(r"(?:[^:{]|\{[^}]*\})*:(?:[0-3]:)?(.+)").fullmatch


def output(current: CallState) -> Value:
    printed, stdin = _printed(current), current.ev.stdin
    if stdin is not UNKNOWN and is_stored(stdin) and isinstance(printed, Computed):
        return structs.replace(printed, source=printed.source or stdin.source)
    return printed


def _printed(current: CallState) -> Value:
    ev, operands, prints = current.ev, current.call.operands, current.behaviour.prints
    if prints in ("input", "lines"):
        return _passed_on(current)
    if prints in ("basename", "dirname"):
        return _part_of_path(prints, operands) if not current.call.names else UNKNOWN
    if prints == "listing" or (prints == "names" and _are_files(ev, operands)):
        return Computed(listing=current.listing())
    if prints == "tracked" and (top := repository.work_tree(ev, ev.state.cwd or "")):
        return Computed(listing=FoundPaths(top, (".",), Selection(narrowed=True, ignored=False)))
    if prints == "operands":
        return Computed(guess="\n".join(filter(None, map(text_of, operands))) or None)
    if prints == "time":
        return _time(operands)
    if prints == "temporary":
        return _temporary(current)
    if prints == "workspace":
        return repository.work_tree(ev, ev.state.cwd or "") or UNKNOWN
    if prints == "cwd":
        return ev.state.cwd or UNKNOWN
    if prints == "other":
        return _made_from_input(current)
    return _FIXED.get(prints) or _OF_OPERANDS.get(prints, _filtered)(current)


def _made_from_input(current: CallState) -> Value:
    """Any program may print its input, and inline code may print its own strings."""
    text = trace_of(current.ev.stdin)
    if current.code:
        strings = [unescaped(found[0][1:-1]) for found in _STRING.finditer(current.code)]
        strings += inserted_by(current.code) if current.sed_scripts else ()
        # One that ends in a space has something computed put after it.
        lines = (string + "$computed" * string.endswith(" ") for string in strings)
        text = "\n".join([*lines, text if text != current.code else ""])
    return Computed(made_from=text) if text.strip() else UNKNOWN


def _repeated(current: CallState) -> Value:
    return structs.replace(ENDLESS, made_from=" ".join(map(trace_of, current.call.operands)))


def _variable(current: CallState) -> Value:
    ev, names = current.ev, current.call.operands
    if len(names) != 1 or not isinstance(names[0], str):
        return UNKNOWN
    value = scalar(lookup(ev, names[0]))
    if isinstance(value, str):  # it may not be exported, and a wrapper may clear it
        return blurred(value)
    return value if value.shape is Shape.WORD else UNKNOWN


def _real_path(current: CallState) -> Value:
    texts = filter(None, map(text_of, current.call.operands))
    return Computed(guess="\n".join(locate(current.ev, text) or text for text in texts) or None)


def _stored(current: CallState) -> Value:
    """A file as git has it, given as `revision:path`; or else all of them."""
    word = text_of(current.call.operands[-1]) if current.call.operands else None
    found = _STORED_FILE(word or "")
    return Computed(source=STORED + (os.path.normpath(found[1]) if found else ""))


def _filtered(current: CallState) -> Value:
    """What a decoder makes of its input, or of a file that the command wrote."""
    ev, prints = current.ev, current.behaviour.prints
    files = [file for file in current.walked if file != "-"]
    text = trace_of(_contents(ev, files[0]) if files else ev.stdin)
    sets = [*map(trace_of, current.call.operands), "", ""]
    if not text:
        return UNKNOWN
    if prints == "reversed":
        return Computed(guess="\n".join(line[::-1] for line in text.split("\n")))
    if prints == "translated":
        deletes = not sets[1]
        changed = text.translate(dict.fromkeys(map(ord, sets[0]))) if deletes else None
        return Computed(made_from=changed or translated(text, sets[0], sets[1]))
    return Computed(guess=decoded(prints, text))


def _contents(ev: Evaluation, file: Value) -> Value:
    if not isinstance(file := as_file(file), str):
        return UNKNOWN
    return ev.piped.get(file) or contents_of(ev, locate(ev, file) or "")


_FIXED: dict[str, Value] = {
    "number": NUMBER,
    "word": WORD,
    "names": UNKNOWN,
    "tracked": UNKNOWN,
}
_OF_OPERANDS: dict[str, Callable[[CallState], Value]] = {
    "variable": _variable,
    "endless": _repeated,
    "user": lambda current: user_name(current.ev),
    "real-path": _real_path,
    "program": lambda current: path_of_program(current.call.operands),
    "stored": _stored,
}


def _are_files(ev: Evaluation, operands: list[Value]) -> bool:
    return all(kind_of(ev, operand) is Kind.FILE for operand in operands)


def _time(operands: list[Value]) -> Value:
    """Some moment, in a `+format` whose fields are all numbers."""
    if len(operands) != 1 or not isinstance(operands[0], str):
        return UNKNOWN
    form = operands[0][1:].replace("%F", "1-1-1").replace("%T", "1:1:1")
    return Computed(guess=re.sub(r"%\d?.", "1", form), shape=Shape.NUMBER)


def _temporary(current: CallState) -> Value:
    """A stand-in for a new name in /tmp."""
    template, *others = current.call.operands or [_TEMPORARY]
    plain = isinstance(template, str) and os.path.dirname(template) == "/tmp" and not others
    return template if plain and "TMPDIR" not in current.ev.state.variables else UNKNOWN


def _passed_on(current: CallState) -> Value:
    stdin, whole = current.ev.stdin, current.behaviour.prints == "input"
    files = [file for file in current.walked if file != "-"]
    if not files:
        if whole or is_uniform(stdin):
            return stdin
        return Computed(guess=text_of(stdin), made_from=trace_of(stdin))
    if whole and len(current.walked) == 1:
        return _contents(current.ev, files[0])
    return Computed(made_from="".join(trace_of(_contents(current.ev, file)) for file in files[:8]))


def _part_of_path(part: str, operands: list[Value]) -> Value:
    path, suffix = [*map(text_of, operands), None, ""][:2] if operands else (None, "")
    if path is None or len(operands) > 2 or (suffix is None and len(operands) == 2):
        return UNKNOWN
    folder, name = os.path.split(path.rstrip("/") or path[:1])
    name = name.removesuffix(suffix or "") or name or folder
    text = name if part == "basename" else folder or "."
    exact = all(isinstance(operand, str) for operand in operands)
    return text + "\n" if exact and (part == "basename" or not suffix) else Computed(guess=text)
