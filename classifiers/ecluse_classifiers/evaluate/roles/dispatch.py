"""Applies a role of docs/programs.md to a value."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from ecluse_classifiers.analysis import Flag, Resource
from ecluse_classifiers.evaluate.evaluation import shown
from ecluse_classifiers.evaluate.roles import code_roles, git, git_contents, network, wrapped
from ecluse_classifiers.evaluate.roles.call_state import CallState, Role
from ecluse_classifiers.evaluate.roles.file_roles import FILE_ROLES
from ecluse_classifiers.evaluate.roles.sentences import sentence
from ecluse_classifiers.evaluate.scripts import justfiles, mise, script_files, taskfiles
from ecluse_classifiers.evaluate.scripts.makefiles import make_target
from ecluse_classifiers.evaluate.shell import jobs
from ecluse_classifiers.evaluate.shell.variables import reveal
from ecluse_classifiers.languages import Deed
from ecluse_classifiers.languages.encodings import decoded
from ecluse_classifiers.programs.call import expression_of
from ecluse_classifiers.programs.schema import SECRET_VALUE, Forms
from ecluse_classifiers.values import (
    UNKNOWN,
    Computed,
    Shape,
    Value,
    after,
    stand_in,
    text_of,
)

_MAX_PACKAGES = 100
_FLAGS = {flag.value: flag for flag in Flag}


def apply_role(current: CallState, role: str, words: Sequence[Value], in_own: str = "") -> None:
    """`words` is one value, or for a role that takes the rest, all that remain."""
    if "+" in role:
        for part in role.split("+"):
            apply_role(current, part, words, in_own)
    elif role != in_own and (forms := current.behaviour.roles.get(role)):
        apply_forms(current, forms, words, role)
    elif handler := ROLES.get(role):
        handler(current, words[0])
    elif role in REST_ROLES:
        if not current.ev.single_program:
            REST_ROLES[role](current, words)
    elif role in _FLAGS:
        _flag(current, _FLAGS[role], words[0])
    else:
        apply_forms(
            current, current.ev.context.programs.entry("_shared").behaviour.roles[role], words
        )


def apply_forms(current: CallState, forms: Forms, words: Sequence[Value], name: str = "") -> None:
    """The first form whose expression matches decides. A computed value could match any."""
    value = words[0]
    text = value if isinstance(value, str) else stand_in(value)
    if text is None:
        assert isinstance(value, Computed)
        if any(role not in ("text", SECRET_VALUE) for _, role in forms) and not value.listing:
            current.ev.unknown(f"What `{current.call.title}` does depends on a computed value.")
        text = value.prefix + "\0"
    for expression, role in forms:
        if found := expression_of(expression).fullmatch(text):
            if role == "text" and role not in current.behaviour.roles:
                return
            group = 1 if found.re.groups and found[1] is not None else 0
            apply_role(current, role, [_part_of(value, found, group), *words[1:]], name)
            return
    _flag(current, Flag.UNKNOWN, value)


def _part_of(value: Value, found: re.Match[str], group: int) -> Value:
    if group == 0 or found[group] == found.string:
        return value
    if isinstance(value, str) or found.end(group) <= len(value.prefix):
        return found[group]
    if found.start(group) <= len(value.prefix) and found.end(group) == len(found.string):
        return after(value, found.start(group))
    return UNKNOWN if value.shape is Shape.ANY else Computed(guess=found[group], shape=value.shape)


def _flag(current: CallState, flag: Flag, value: Value) -> None:
    if flag is Flag.UNKNOWN:
        current.ev.unknown(f"What `{current.call.title}` does with {shown(value)} is not known.")
    else:
        current.ev.flag(flag, sentence(flag, current.call.title, value), word=text_of(value))


def _resource(resource: Resource, verb: str) -> Role:
    def role(current: CallState, value: Value) -> None:
        name = value if isinstance(value, str) else None
        current.ev.use(resource, name)
        message = f"`{current.call.title}` {verb} {shown(value)}."
        current.ev.flag(Flag.SYSTEM_CHANGE, message, (name,) if name else (), name)

    return role


def _package(current: CallState, value: Value) -> None:
    if isinstance(value, str) and len(current.packages) < _MAX_PACKAGES:
        current.packages += (value,)


def _git_setting(current: CallState, value: Value) -> None:
    current.git_settings.append(value)
    apply_role(current, "git-key", [value])


def _do(current: CallState, deeds: Iterable[Deed]) -> None:
    """Apply what a reader of another language has found."""
    behaviour, recursive, walked = current.behaviour, current.recursive, len(current.walked)
    current.behaviour, current.recursive = type(behaviour)(), False
    for role, value in deeds:
        apply_role(current, role, value if isinstance(value, list) else [value])
    current.behaviour, current.recursive = behaviour, recursive
    del current.walked[walked:]


def _doing(read: Callable[[CallState, Value], Iterable[Deed]]) -> Role:
    return lambda current, value: _do(current, read(current, value))


def finish_sed(current: CallState) -> None:
    code_roles.note_inserted_secrets(current)
    _do(current, code_roles.whole_sed_script(current))


def _note(attribute: str) -> Role:
    return lambda current, value: setattr(current, attribute, value)


def _shell(current: CallState, value: Value) -> None:
    if not current.ev.single_program:
        wrapped.shell_text(current, value)


def _make(current: CallState, goal: Value) -> None:
    current.ev.steps -= len(current.call.operands)
    if not current.ev.single_program and not current.ev.exhausted():
        make_target(current.ev, goal, current.task_file, current.call.operands)


def _taskfile_task(current: CallState, name: Value) -> None:
    current.ev.steps -= len(current.call.operands)
    if not current.ev.single_program and not current.ev.exhausted():
        taskfiles.run(current.ev, name, current.task_file, current.call.operands)


def _encoded_statement(current: CallState, value: Value) -> None:
    """PowerShell takes UTF-16 in base64."""
    text = decoded("from-base64", text_of(value) or "") or ""
    if "statement" in current.behaviour.roles:
        apply_role(current, "statement", [text.encode("latin-1").decode("utf-16le", "replace")])


def _delimiter(current: CallState, value: Value) -> None:
    current.delimiters = (*current.delimiters[-1:], value)


def _renamed_program(current: CallState, path: Value) -> None:
    for name in filter(None, map(text_of, current.call.operands)):
        current.ev.renamed[name] = path


ROLES: dict[str, Role] = {
    **dict.fromkeys(("text", "arguments", "arguments-from-elsewhere"), lambda current, value: None),
    **FILE_ROLES,
    **{name: _doing(reader) for name, reader in code_roles.READERS.items()},
    "run": lambda current, value: script_files.run_file(current.ev, value),
    "shell": _shell,
    "make-target": _make,
    "makefile": _note("task_file"),
    "taskfile-task": _taskfile_task,
    "task-file": _note("task_file"),
    "placeholder": _note("placeholder"),
    "delimiter": _delimiter,
    "encoded-statement": _encoded_statement,
    "pause": lambda current, value: jobs.pause(current.ev, value),
    "renamed-program": _renamed_program,
    **dict.fromkeys(("host", "url"), lambda current, value: network.reach(current.ev, value)),
    "package": _package,
    SECRET_VALUE: lambda current, value: current.ev.note_secret(value),
    "process": _resource(Resource.PROCESS, "signals"),
    "service": _resource(Resource.SERVICE, "changes the service"),
    "power": lambda current, value: current.ev.use(Resource.POWER, current.call.name),
    "fork-bomb": lambda current, value: current.ev.use(Resource.FORK_BOMB, current.call.name),
    "variable": lambda current, value: reveal(current.ev, value if isinstance(value, str) else "*"),
    "remote-write": lambda current, value: current.ev.use(Resource.REMOTE_WRITE, current.call.name),
    "install-setting": lambda current, value: current.ev.use(
        Resource.INSTALL_SETTING, current.call.name
    ),
    "repository": git.use_repository,
    "git-remote": git.use_remote,
    "git-file": git.write_git_file,
    "git-shows": git_contents.show,
    "git-cloned": git_contents.clone,
    "git-setting": _git_setting,
    "new-remote": git.add_remote,
    "package-hook": lambda current, value: script_files.package_hook(current.ev, value),
    "toolchain-file": lambda current, value: script_files.toolchain_file(current.ev, value),
}
REST_ROLES: dict[str, Callable[[CallState, Sequence[Value]], None]] = {
    "command": wrapped.command,
    "command-nearby": wrapped.command_nearby,
    "tool": partial(wrapped.command, tool=True),
    "fetched-tool": wrapped.fetched_tool,
    "shell-words": wrapped.shell_words,
    "shell-command": wrapped.shell_command,
    "shell-file": lambda current, words: script_files.run_script(current.ev, words),
    "package-script": lambda current, words: script_files.package_script(current.ev, words),
    "git-alias": git.run_alias,
    "just-recipe": lambda current, words: justfiles.run(current.ev, words, current.task_file),
    "mise-task": lambda current, words: mise.run(current.ev, words),
}
