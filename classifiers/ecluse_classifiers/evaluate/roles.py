"""What each role of docs/programs.md does with a value."""

import os.path
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

from msgspec import structs

from ecluse_classifiers.analysis import SHELL, Access, Flag, Resource
from ecluse_classifiers.evaluate import git, network, paths, scripts, wrapped
from ecluse_classifiers.evaluate.evaluation import shown
from ecluse_classifiers.evaluate.folders import enter
from ecluse_classifiers.evaluate.makefiles import make_target
from ecluse_classifiers.evaluate.nested import flag_computed_code
from ecluse_classifiers.evaluate.paths import locate, touch
from ecluse_classifiers.evaluate.sentences import sentence
from ecluse_classifiers.evaluate.site import Site
from ecluse_classifiers.evaluate.variables import reveal
from ecluse_classifiers.files import Kind
from ecluse_classifiers.languages import Deed
from ecluse_classifiers.languages.awk import read_awk
from ecluse_classifiers.languages.sed import read_sed
from ecluse_classifiers.programs.schema import Forms
from ecluse_classifiers.values import (
    UNKNOWN,
    Computed,
    Shape,
    Value,
    after,
    joined,
    stand_in,
    text_of,
)

Role = Callable[[Site, Value], object]

_MAX_NEW_FOLDERS = 32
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
    site.ev.unknown(f"What `{site.call.title}` does with {shown(value)} is not known.")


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


def _access(*accesses: Access, tree: bool = False) -> Role:
    def role(site: Site, value: Value) -> None:
        site.note_path(value)
        if value != "-":
            selection = site.selection if tree or site.recursive else None
            for access in accesses:
                touch(site.ev, access, value, selection)

    return role


def _inspect(site: Site, value: Value) -> None:
    site.note_path(value)
    touch(site.ev, Access.LIST, value, site.tree, site.behaviour.follow)


def _write(site: Site, value: Value, append: bool = False) -> None:
    ev = site.ev
    path = None if value == "-" else touch(ev, Access.WRITE, value, site.tree)
    if path and site.behaviour.prints == "input" and isinstance(ev.stdin, str):
        ev.write_literally(path, ev.stdin, append)


def _delete(site: Site, value: Value, tree: bool = False, narrowed: bool = False) -> None:
    site.note_path(value)
    selection = site.selection if tree or site.recursive else None
    if selection and narrowed:
        selection = structs.replace(selection, narrowed=True)
    paths.delete(site.ev, value, selection)


def _mkdir(site: Site, value: Value) -> None:
    ev, files = site.ev, site.ev.files
    path = locate(ev, value) if isinstance(value, str) else None
    missing = []
    while path and files.kind(path) is None:
        missing.append(path)
        path = path.rpartition("/")[0]
    touch(ev, Access.WRITE, value)
    for folder in missing[:_MAX_NEW_FOLDERS]:
        files.make(folder, Kind.FOLDER)
    plain = site.call.names <= {"--parents"} and ev.invocations[ev.invocation].parent == SHELL
    if plain and not site.behaviour.flags and (len(missing) == 1 or site.call.names):
        on_a_folder = ev.context.files.kind(path or "/") is Kind.FOLDER
        ev.sure_folders += missing[:_MAX_NEW_FOLDERS] if on_a_folder else []


def _new_repository(site: Site, value: Value) -> None:
    _mkdir(site, value)
    touch(site.ev, Access.WRITE, joined([value, "/.git"]))


def _unpack(site: Site, value: Value) -> None:
    paths.guard_settings_folder(site.ev, paths.fill(site.ev, value))
    site.ev.unknown(f"Writes files whose names are not known beforehand in {shown(value)}.")


def _rewrite(site: Site, value: Value) -> None:
    if paths.kind_of(site.ev, value) is Kind.FOLDER:
        paths.fill(site.ev, value)
    elif value != "-":
        touch(site.ev, Access.WRITE, value)


def _name_prefix(site: Site, value: Value) -> None:
    """Files are written whose names start with the value."""
    touch(site.ev, Access.WRITE, joined([value, "0"]))
    if isinstance(value, str):
        folder, name = os.path.split(value)
        paths.fill(site.ev, folder or ".")
        for entry in site.ev.files.entries(locate(site.ev, folder or ".") or "") or ():
            if name and entry.startswith(name):
                touch(site.ev, Access.WRITE, os.path.join(folder, entry))


def _folder(site: Site, value: Value) -> None:
    folder = enter(site.ev, value)
    site.ev.state = structs.replace(site.ev.state, cwd=folder, pwd=folder)


def _source(how: str) -> Role:
    def role(site: Site, value: Value) -> None:
        site.sources = site.sources or []
        site.sources.append((how, value))

    return role


def _target(site: Site, value: Value, into: bool) -> None:
    site.targets += ((value, into),)


def _resource(resource: Resource, verb: str) -> Role:
    def role(site: Site, value: Value) -> None:
        name = value if isinstance(value, str) else None
        site.ev.use(resource, name)
        message = f"`{site.call.title}` {verb} {shown(value)}."
        site.ev.flag(Flag.SYSTEM_CHANGE, message, (name,) if name else (), name)

    return role


def _disk(site: Site, value: Value) -> None:
    path = touch(site.ev, Access.WRITE, value)
    if path is None and value != "/dev/null":
        site.ev.use(Resource.DISK, None)
    elif path and path.startswith("/dev/"):
        site.ev.use(Resource.DISK, path)


def _package(site: Site, value: Value) -> None:
    site.packages += (value,) if isinstance(value, str) and len(site.packages) < 100 else ()


def _git_setting(site: Site, value: Value) -> None:
    site.git_settings += (value,)
    apply_role(site, "git-key", [value])


def _do(site: Site, deeds: Iterable[Deed]) -> None:
    """Apply what a reader of another language has found."""
    behaviour, recursive, walked = site.behaviour, site.recursive, len(site.walked)
    site.behaviour, site.recursive = type(behaviour)(), False
    for role, value in deeds:
        apply_role(site, role, value if isinstance(value, list) else [value])
    site.behaviour, site.recursive = behaviour, recursive
    del site.walked[walked:]


def judge_script(site: Site, read: Callable[[str], Iterable[Deed]], script: Value) -> None:
    """A sed or awk program, which is harmless if its text shows nothing else."""
    text = script if isinstance(script, str) or script.shape is Shape.NUMBER else None
    if text is None:
        site.ev.unknown(f"The program given to `{site.call.title}` is computed, and can run code.")
    deeds = list(read(text_of(script) or ""))
    if deeds and text is not None and not isinstance(script, str):
        site.ev.unknown(f"What `{site.call.title}` does depends on a computed value.")
    _do(site, deeds)


def finish_sed(site: Site) -> None:
    judge_script(site, read_sed, joined([*site.sed_scripts], "\n"))


def _sed(site: Site, value: Value) -> None:
    site.sed_scripts += (value,)


def _from_file(role: str) -> Role:
    def from_file(site: Site, file: Value) -> None:
        path = touch(site.ev, Access.READ, file)
        text = site.ev.look_into(path) if path else None
        if path and text is not None and "\r" not in text:
            site.ev.trusted_files.append(path)
        else:
            site.ev.flag(Flag.RUNS_CODE, f"Runs the program in {shown(file)}.")
        apply_role(site, role, [UNKNOWN if text is None else text])

    return from_file


def _code(language: str) -> Role:
    def role(site: Site, code: Value) -> None:
        # Imported here, since `ast` is slow to load.
        from ecluse_classifiers.languages.c_like import read_c_like
        from ecluse_classifiers.languages.python import read_python

        ev, text = site.ev, text_of(code)
        if not isinstance(code, str):
            flag_computed_code(ev)
        if text and not ev.single_program:
            home = ev.context.places.home
            found = (
                read_python(text, home)
                if language == "python"
                else read_c_like(text, language, home)
            )
            _do(site, found)

    return role


def _note(attribute: str) -> Role:
    return lambda site, value: setattr(site, attribute, value)


def _shell(site: Site, value: Value) -> None:
    if not site.ev.single_program:
        wrapped.shell_text(site, value)


def _make(site: Site, goal: Value) -> None:
    if not site.ev.single_program:
        make_target(site.ev, goal, site.makefile, site.call.operands)


ROLES: dict[str, Role] = {
    **dict.fromkeys(("text", "arguments", "arguments-from-elsewhere"), lambda site, value: None),
    "list": _access(Access.LIST),
    "inspect": _inspect,
    "read": _access(Access.READ),
    "write": _write,
    "append": partial(_write, append=True),
    "edit": _access(Access.READ, Access.WRITE),
    "delete": _delete,
    "attributes": _access(Access.ATTRIBUTES),
    "mkdir": _mkdir,
    "new-repository": _new_repository,
    "list-tree": _access(Access.LIST, tree=True),
    "read-tree": _access(Access.READ, tree=True),
    "edit-tree": _access(Access.WRITE, tree=True),
    "delete-tree": partial(_delete, tree=True),
    "delete-some": partial(_delete, tree=True, narrowed=True),
    "unpack": _unpack,
    "rewrite": _rewrite,
    "mention": lambda site, value: paths.mention(site.ev, value),
    "folder": _folder,
    "base": _folder,
    **{how: _source(how) for how in ("copy", "move", "hardlink", "symlink")},
    "into": partial(_target, into=True),
    "onto": partial(_target, into=False),
    "run": lambda site, value: scripts.run_file(site.ev, value),
    "shell": _shell,
    **{language: _code(language) for language in ("python", "javascript", "foreign-code")},
    "sed": _sed,
    "awk": lambda site, value: judge_script(site, read_awk, value),
    "sed-file": _from_file("sed"),
    "awk-file": _from_file("awk"),
    "make-target": _make,
    "makefile": _note("makefile"),
    "placeholder": _note("placeholder"),
    **dict.fromkeys(("host", "url"), lambda site, value: network.reach(site.ev, value)),
    "package": _package,
    "process": _resource(Resource.PROCESS, "signals"),
    "service": _resource(Resource.SERVICE, "changes the service"),
    "disk": _disk,
    "variable": lambda site, value: reveal(site.ev, value if isinstance(value, str) else "*"),
    "repository": git.use_repository,
    "git-remote": git.use_remote,
    "git-file": git.write_git_file,
    "git-setting": _git_setting,
    "new-remote": git.add_remote,
    "package-hook": lambda site, value: scripts.package_hook(site.ev, value),
    "name-suffix": lambda site, value: setattr(site, "suffixes", (*site.suffixes, value)),
    "suffixed": lambda site, value: paths.write_beside(site.ev, value, site.suffixes),
    "name-prefix": _name_prefix,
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
