"""Applies a role of docs/programs.md to a value."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

from ecluse_classifiers.analysis import Flag, Resource
from ecluse_classifiers.evaluate import code_roles, git, network, scripts, wrapped
from ecluse_classifiers.evaluate.evaluation import shown
from ecluse_classifiers.evaluate.file_roles import FILE_ROLES
from ecluse_classifiers.evaluate.makefiles import make_target
from ecluse_classifiers.evaluate.sentences import sentence
from ecluse_classifiers.evaluate.site import Role, Site
from ecluse_classifiers.evaluate.variables import reveal
from ecluse_classifiers.languages import Deed
from ecluse_classifiers.programs.schema import Forms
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
_compiled = cache(partial(re.compile, flags=re.S))


def apply_role(site: Site, role: str, words: Sequence[Value], in_own: str = "") -> None:
    """`words` is one value, or for a role that takes the rest, all that remain."""
    if "+" in role:
        for part in role.split("+"):
            apply_role(site, part, words, in_own)
    elif role != in_own and (forms := site.behaviour.roles.get(role)):
        apply_forms(site, forms, words, role)
    elif handler := ROLES.get(role):
        handler(site, words[0])
    elif role in REST_ROLES:
        if not site.ev.single_program:
            REST_ROLES[role](site, words)
    elif role in _FLAGS:
        _flag(site, _FLAGS[role], words[0])
    else:
        apply_forms(site, site.ev.context.programs.entry("_shared").behaviour.roles[role], words)


def apply_forms(site: Site, forms: Forms, words: Sequence[Value], name: str = "") -> None:
    """The first form whose expression matches decides. A computed value could match any."""
    value = words[0]
    text = stand_in(value)
    if text is None:
        assert isinstance(value, Computed)
        if any(role != "text" for _, role in forms) and not value.listing:
            site.ev.unknown(f"What `{site.call.title}` does depends on a computed value.")
        text = value.prefix + "\0"
    for expression, role in forms:
        if found := _compiled(expression).fullmatch(text):
            group = 1 if found.re.groups and found[1] is not None else 0
            apply_role(site, role, [_part_of(value, found, group), *words[1:]], name)
            return
    _flag(site, Flag.UNKNOWN, value)


def _part_of(value: Value, found: re.Match[str], group: int) -> Value:
    if group == 0 or found[group] == found.string:
        return value
    if isinstance(value, str) or found.end(group) <= len(value.prefix):
        return found[group]
    if found.start(group) <= len(value.prefix) and found.end(group) == len(found.string):
        return after(value, found.start(group))
    return UNKNOWN if value.shape is Shape.ANY else Computed(guess=found[group], shape=value.shape)


def _flag(site: Site, flag: Flag, value: Value) -> None:
    if flag is Flag.UNKNOWN:
        site.ev.unknown(f"What `{site.call.title}` does with {shown(value)} is not known.")
    else:
        site.ev.flag(flag, sentence(flag, site.call.title, value), word=text_of(value))


def _resource(resource: Resource, verb: str) -> Role:
    def role(site: Site, value: Value) -> None:
        name = value if isinstance(value, str) else None
        site.ev.use(resource, name)
        message = f"`{site.call.title}` {verb} {shown(value)}."
        site.ev.flag(Flag.SYSTEM_CHANGE, message, (name,) if name else (), name)

    return role


def _package(site: Site, value: Value) -> None:
    if isinstance(value, str) and len(site.packages) < _MAX_PACKAGES:
        site.packages += (value,)


def _git_setting(site: Site, value: Value) -> None:
    site.git_settings.append(value)
    apply_role(site, "git-key", [value])


def _do(site: Site, deeds: Iterable[Deed]) -> None:
    """Apply what a reader of another language has found."""
    behaviour, recursive, walked = site.behaviour, site.recursive, len(site.walked)
    site.behaviour, site.recursive = type(behaviour)(), False
    for role, value in deeds:
        apply_role(site, role, value if isinstance(value, list) else [value])
    site.behaviour, site.recursive = behaviour, recursive
    del site.walked[walked:]


def _doing(read: Callable[[Site, Value], Iterable[Deed]]) -> Role:
    return lambda site, value: _do(site, read(site, value))


def finish_sed(site: Site) -> None:
    _do(site, code_roles.whole_sed_script(site))


def _note(attribute: str) -> Role:
    return lambda site, value: setattr(site, attribute, value)


def _shell(site: Site, value: Value) -> None:
    if not site.ev.single_program:
        wrapped.shell_text(site, value)


def _make(site: Site, goal: Value) -> None:
    site.ev.steps -= len(site.call.operands)
    if not site.ev.single_program and not site.ev.exhausted():
        make_target(site.ev, goal, site.makefile, site.call.operands)


ROLES: dict[str, Role] = {
    **dict.fromkeys(("text", "arguments", "arguments-from-elsewhere"), lambda site, value: None),
    **FILE_ROLES,
    **{name: _doing(reader) for name, reader in code_roles.READERS.items()},
    "run": lambda site, value: scripts.run_file(site.ev, value),
    "shell": _shell,
    "make-target": _make,
    "makefile": _note("makefile"),
    "placeholder": _note("placeholder"),
    **dict.fromkeys(("host", "url"), lambda site, value: network.reach(site.ev, value)),
    "package": _package,
    "process": _resource(Resource.PROCESS, "signals"),
    "service": _resource(Resource.SERVICE, "changes the service"),
    "power": lambda site, value: site.ev.use(Resource.POWER, site.call.name),
    "fork-bomb": lambda site, value: site.ev.use(Resource.FORK_BOMB, site.call.name),
    "variable": lambda site, value: reveal(site.ev, value if isinstance(value, str) else "*"),
    "repository": git.use_repository,
    "git-remote": git.use_remote,
    "git-file": git.write_git_file,
    "git-setting": _git_setting,
    "new-remote": git.add_remote,
    "package-hook": lambda site, value: scripts.package_hook(site.ev, value),
    "toolchain-file": lambda site, value: scripts.toolchain_file(site.ev, value),
}
REST_ROLES: dict[str, Callable[[Site, Sequence[Value]], None]] = {
    "command": wrapped.command,
    "command-nearby": wrapped.command_nearby,
    "tool": partial(wrapped.command, tool=True),
    "fetched-tool": wrapped.fetched_tool,
    "shell-words": wrapped.shell_words,
    "shell-command": wrapped.shell_command,
    "shell-file": lambda site, words: scripts.run_script(site.ev, words),
    "package-script": lambda site, words: scripts.package_script(site.ev, words),
    "git-alias": git.run_alias,
}
