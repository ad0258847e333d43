"""The roles of values that are programs in another language. Each yields what its program does."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from ecluse_classifiers.analysis import CHANGES
from ecluse_classifiers.evaluate.roles.call_state import CallState
from ecluse_classifiers.evaluate.scripts.script_files import run_file
from ecluse_classifiers.evaluate.shell.nested import flag_computed_code
from ecluse_classifiers.evaluate.shell.streams import note_settings
from ecluse_classifiers.languages import COMPUTED, Deed
from ecluse_classifiers.languages.awk import read_awk
from ecluse_classifiers.languages.sed import inserted_by, read_sed
from ecluse_classifiers.values import UNKNOWN, Computed, Shape, Value, joined, text_of, trace_of


def _script(read: Callable[[str], Iterable[Deed]], current: CallState, script: Value) -> list[Deed]:
    """A sed or awk program, which is harmless if its text shows nothing else."""
    current.code = text_of(script) or ""
    deeds = list(_with_input(current, read(current.code)))
    if not isinstance(script, str) and (deeds or script.shape is not Shape.NUMBER):
        current.ev.unknown(
            f"The program given to `{current.call.title}` is computed, and can run code."
        )
    return deeds


def _with_input(current: CallState, deeds: Iterable[Deed]) -> Iterator[Deed]:
    """A command that the program computes may well be a line of its input."""
    text = trace_of(current.ev.stdin)
    for role, value in deeds:
        if not role.endswith("shell") or not isinstance(value, Computed):
            yield role, value
        elif text and text != current.code:
            yield role.removeprefix(COMPUTED), Computed(made_from=text)
        elif not role.startswith(COMPUTED):
            yield role, value


def _part_of_sed_script(current: CallState, part: Value) -> list[Deed]:
    current.sed_scripts.append(part)
    return []


def whole_sed_script(current: CallState) -> list[Deed]:
    return _script(read_sed, current, joined(current.sed_scripts, "\n"))


def note_inserted_secrets(current: CallState) -> None:
    """What a sed script puts into a secret file is secret."""
    ev = current.ev
    written = (
        e.path for e in ev.paths[-16:] if e.invocation == ev.invocation and e.access in CHANGES
    )
    if any(ev.facts.is_secret(path) for path in written):
        for text in inserted_by("\n".join(map(trace_of, current.sed_scripts))):
            note_settings(ev, text)


def _from_file(role: str, current: CallState, file: Value) -> Iterator[Deed]:
    path = run_file(current.ev, file)
    text = current.ev.look_into(path) if path else None
    yield role, UNKNOWN if text is None else text


def _code(language: str, current: CallState, code: Value) -> Iterator[Deed]:
    # Imported here, since `ast` is slow to load.
    from ecluse_classifiers.languages.c_like import read_c_like
    from ecluse_classifiers.languages.python import read_python

    ev, text = current.ev, text_of(code)
    if not isinstance(code, str):
        flag_computed_code(ev)
    if text and not ev.single_program:
        home = ev.context.places.home
        current.code, is_python = text, language == "python"
        deeds = read_python(text, home) if is_python else read_c_like(text, language, home)
        ev.descend()  # it may hand further text to `eval`
        yield from _with_input(current, deeds)
        ev.depth -= 1
        yield "idiom", text


READERS: dict[str, Callable[[CallState, Value], Iterable[Deed]]] = {
    "sed": _part_of_sed_script,
    "awk": partial(_script, read_awk),
    "sed-file": partial(_from_file, "sed"),
    "awk-file": partial(_from_file, "awk"),
    **{language: partial(_code, language) for language in ("python", "javascript", "foreign-code")},
}
