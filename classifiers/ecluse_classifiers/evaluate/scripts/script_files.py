"""Looks inside the workspace's shell scripts and package.json scripts."""

import json
import os.path
import re
from collections.abc import Sequence
from itertools import accumulate

from msgspec import structs

from ecluse_classifiers.analysis import Access, Flag
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.paths.accesses import mention, touch
from ecluse_classifiers.evaluate.shell.nested import flag_computed_code, run_in_new_shell
from ecluse_classifiers.places import is_within
from ecluse_classifiers.values import Value, stand_in, text_of, trace_of

names_a_shell = re.compile(r"#!.{0,200}?\b(?:ba|da|a|k|z)?sh\b").match
STANDARD_INPUT = ("/dev/stdin", "/dev/fd/0", "/proc/self/fd/0", "-")


def run_file(ev: Evaluation, file: Value) -> str | None:
    """Record that a file of code is run. Returns its path if it may be looked into."""
    if stand_in(file) in ev.piped or file in STANDARD_INPUT:
        flag_computed_code(ev)
        return None
    path = touch(ev, Access.READ, file)
    download = ev.flows_from(Flag.NETWORK)
    message = f"Runs the code in {shown(file)}{', after a download' if download else ''}."
    ev.flag(Flag.RUNS_CODE, message, (path,) if path else ())
    if path in ev.files.made and path not in ev.files.texts:
        ev.unknown(f"The command itself writes {shown(file)}.")
    if path and (is_within(path, ev.context.workspace) or ev.context.is_scratch(path)):
        return None if ev.single_program else path
    return None


def script_text(ev: Evaluation, file: Value) -> tuple[str, Value] | None:
    """The path and text of a shell script that is run. The command's own text has no path."""
    path = run_file(ev, file)
    if (name := stand_in(file)) in ev.piped or file in STANDARD_INPUT:
        return "", ev.piped.get(str(name), ev.stdin)
    if path and trace_of(ev.contents.get(path, "")):
        return "", ev.contents[path]
    text = ev.look_into(path) if path else None
    return None if path is None or text is None else (_origin(ev, path), text)


def _origin(ev: Evaluation, path: str) -> str:
    """A script that the command itself writes is part of the command, not of the project."""
    return "" if path in ev.files.texts else path


def run_script(ev: Evaluation, argv: Sequence[Value]) -> None:
    if found := script_text(ev, argv[0]):
        run_in_new_shell(ev, found[1], argv, found[0])


def run_executable(ev: Evaluation, argv: Sequence[Value]) -> bool:
    """A program that is named by its path. True if it is a shell script that was looked into."""
    path = run_file(ev, argv[0])
    if path and trace_of(ev.contents.get(path, "")):
        run_in_new_shell(ev, ev.contents[path], argv)
    text = ev.look_into(path) if path else None
    if path is None or text is None or (text.startswith("#!") and not names_a_shell(text)):
        return False
    run_in_new_shell(ev, text, argv, _origin(ev, path))
    return bool(text)


def nearest(ev: Evaluation, name: str) -> str | None:
    """The file of that name in the current folder, or in the closest above it in the workspace."""
    folder = ev.state.cwd
    while folder and is_within(folder, ev.context.workspace):
        if ev.files.kind(f"{folder}/{name}"):
            return f"{folder}/{name}"
        folder = folder.rpartition("/")[0]
    return None


def toolchain_file(ev: Evaluation, name: Value) -> None:
    """A file, here or in any folder above, that picks the program which really starts."""
    folders = accumulate((ev.state.cwd or "").split("/"), "{}/{}".format)
    if ev.state.cwd is None or any(ev.files.kind(f"{folder}/{name}") for folder in folders):
        ev.flag(Flag.RUNS_CODE, f"Runs the toolchain that {shown(name)} names.")


def package_hook(ev: Evaluation, name: Value) -> None:
    """A script that a package manager runs by itself, if the package has one."""
    manifest = nearest(ev, "package.json")
    if manifest and name in _scripts(ev, manifest) and not ev.single_program:
        package_script(ev, [name])


def package_script(ev: Evaluation, words: Sequence[Value]) -> None:
    name, manifest = text_of(words[0]) or "", nearest(ev, "package.json")
    ev.flag(Flag.RUNS_CODE, f"Runs the package's script {shown(words[0])}.")
    scripts = _scripts(ev, manifest) if manifest else {}
    if manifest is None or name not in scripts:
        if "/" not in name and nearest(ev, f"node_modules/.bin/{name}"):
            ev.start(words, tool=True)
        else:
            mention(ev, name)
        return
    state = ev.state
    ev.state = structs.replace(state, cwd=os.path.dirname(manifest), pwd=os.path.dirname(manifest))
    arguments = [word for word in words[1:] if word != "--"]
    for step in (f"pre{name}", name, f"post{name}"):
        text = scripts.get(step)
        if isinstance(text, str):
            given = arguments if step == name else []
            run_in_new_shell(ev, text + ' "$@"' * bool(given), ["sh", *given], manifest)
    ev.state = state


def _scripts(ev: Evaluation, manifest: str) -> dict[str, object]:
    try:
        document = json.loads(ev.look_into(manifest) or "")
    except ValueError:
        return {}
    scripts = document.get("scripts") if isinstance(document, dict) else None
    return scripts if isinstance(scripts, dict) else {}
