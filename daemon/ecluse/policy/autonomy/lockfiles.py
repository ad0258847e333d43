"""Which installs only follow manifests and a lockfile that are as the session found them."""

import hashlib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

from ecluse.policy.rules.index import ancestors
from ecluse_classifiers.analysis import CHANGES, SHELL, Access, Analysis, Flag, Invocation, Resource
from ecluse_classifiers.context import Context
from ecluse_classifiers.files import Kind, walk
from ecluse_classifiers.places import Names, is_within

_LARGEST = 64 << 20
# With one of these, another part of the command may change a manifest first.
_CHANGING = frozenset(
    {Flag.GIT_WRITE, Flag.GIT_COMMIT, Flag.GIT_DISCARD, Flag.RUNS_CODE, Flag.UNKNOWN}
)
#: These run code without starting a program. None is a name that is computed.
_IN_THE_SHELL = (None, "source", ".", "eval", "trap", "enable")
_is_pips_launcher = re.compile(r"(?:(?:\./)?\.?v?env/bin/)?(?:python[\d.]* -m )?pip[\d.]* ").match


class Installer(Struct, frozen=True, forbid_unknown_fields=True):
    commands: tuple[str, ...] = ()  # by their main names, with no operands
    options: tuple[str, ...] = ()  # the only ones that they may have
    lockfiles: tuple[str, ...] = ()  # one must lie in the command's folder, or above it
    manifests: tuple[str, ...] = ()  # the other files, at any depth, that say what is installed
    #: Finds signs in the manifests that the install runs the project's own code, which could do
    #: anything with the registry and with the real stores of packages.
    own_code: str = "(?!)"
    #: In place of `lockfiles`: an option that names them, and what each of their lines must be.
    named_by: str = ""
    locked_line: str = ""
    #: What it installs is used from the real store, which other code is never given.
    lives_in_store: bool = False


@cache
def _installers() -> dict[str, Installer]:
    tables = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes())
    merged = (tables.get(table.pop("like", ""), {}) | table for table in tables.values())
    found = [msgspec.convert(table, Installer) for table in merged]
    return {command: each for each in found for command in each.commands}


def locked_installs(analysis: Analysis, context: Context, opened: float) -> frozenset[int]:
    """`opened` is when the session began. Without one, the files count as they are.

    It is all of the command's installs, or none."""
    calls = analysis.invocations
    flagged = {f.invocation for f in analysis.findings if f.flag is Flag.PACKAGE_INSTALL}
    if SHELL in flagged or not _code_comes_after(analysis, flagged):
        return frozenset()
    if any(use.resource in (Resource.INSTALL_SETTING, Resource.HOST) for use in analysis.uses):
        return frozenset()
    folders = _working_folders(analysis, context, flagged)
    for call in (calls[index] for index in flagged):
        installer = _installer(call)
        if not installer or _is_rewritten(installer, analysis, flagged):
            return frozenset()
        if installer.lives_in_store and other_code(analysis, flagged):
            return frozenset()
        if not all(_is_locked(installer, call, each, context, opened) for each in folders):
            return frozenset()
    return frozenset(flagged)


def other_code(analysis: Analysis, installs: Collection[int]) -> set[int]:
    """The invocations that may change a manifest or misuse the registry, and what starts them."""
    calls = analysis.invocations
    own = {*installs, *(each for index in installs for each in _launchers(calls, index))}
    code = {f.invocation for f in analysis.findings if f.flag in _CHANGING} - own
    for index in range(len(calls) - 1, -1, -1):
        if index in code and calls[index].parent != SHELL:
            code.add(calls[index].parent)
    return code


def _launchers(calls: Sequence[Invocation], index: int) -> Iterator[int]:
    """What merely starts pip: `python -m`, or a virtual environment's script."""
    while (index := calls[index].parent) != SHELL:
        if not _is_pips_launcher(" ".join(map(str, calls[index].argv))):
            return
        yield index


def _code_comes_after(analysis: Analysis, installs: set[int]) -> bool:
    """The sandbox closes the registry when other code starts, which it can see of a program."""
    code, calls = other_code(analysis, installs), analysis.invocations
    return not code or (
        min(code) > max(installs)
        and not any(calls[index].program in _IN_THE_SHELL for index in code)
        and not any(None in call.argv for call in calls[: max(installs) + 1])
    )


def _installer(call: Invocation) -> Installer | None:
    found = _installers().get(" ".join(map(str, (call.program, *call.words))))
    names = {option.partition("=")[0] for option in call.options}
    return found if found and None not in call.argv and names <= set(found.options) else None


def _working_folders(analysis: Analysis, context: Context, installs: set[int]) -> set[str]:
    """Where `cd` or an option leads, or else where the command starts."""
    calls = enumerate(analysis.invocations)
    moving = installs | {index for index, call in calls if call.program in ("cd", "pushd")}
    listed = (e for e in analysis.paths if e.access is Access.LIST and e.invocation in moving)
    return {effect.path for effect in listed} or {context.cwd}


def _is_rewritten(installer: Installer, analysis: Analysis, installs: set[int]) -> bool:
    """Whether the command changes more than logs and the folders of installed packages."""
    names = Names([*installer.lockfiles, *installer.manifests])
    return any(
        os.path.basename(effect.path) in names
        or (effect.access is not Access.DELETE and SHELL < effect.invocation < max(installs))
        for effect in analysis.paths
        if effect.access in CHANGES
        and effect.invocation not in installs
        and not effect.path.endswith(".log")
    )


def _is_locked(
    installer: Installer, call: Invocation, folder: str, context: Context, opened: float
) -> bool:
    if installer.named_by:
        values = (option.partition("=") for option in call.options)
        named = [value for name, _, value in values if name == installer.named_by and value]
        paths = [os.path.realpath(os.path.join(folder, name)) for name in named]
        return bool(paths) and all(_is_pinned(installer, path, context, opened) for path in paths)
    inside = [each for each in (folder, *ancestors(folder)) if is_within(each, context.workspace)]
    has_lockfile = (context.files.kind(f"{f}/{n}") for f in inside for n in installer.lockfiles)
    if not any(has_lockfile) or any(_is_skipped(each, context) for each in inside[:-1]):
        return False
    for path in _named(Names([*installer.lockfiles, *installer.manifests]), context):
        contents = context.files.read(path, _LARGEST)
        if contents is None or not is_as_it_was(path, contents, opened):
            return False
        is_manifest = os.path.basename(path) not in installer.lockfiles
        if is_manifest and re.search(installer.own_code, contents.decode(errors="replace")):
            return False
    return True


def _is_pinned(installer: Installer, path: str, context: Context, opened: float) -> bool:
    is_own = is_within(path, context.workspace)
    is_named_so = os.path.basename(path) in Names(installer.manifests)
    contents = context.files.read(path, _LARGEST) if is_own and is_named_so else None
    if contents is None or not is_as_it_was(path, contents, opened):
        return False
    lines = (line.strip() for line in contents.decode("utf-8-sig", "replace").splitlines())
    return all(re.fullmatch(installer.locked_line, line) for line in lines)


def _is_skipped(folder: str, context: Context) -> bool:
    return folder.endswith("/.git") or context.facts.is_rebuildable(folder)


def _named(names: Names, context: Context) -> Iterator[str]:
    found = walk(context.workspace, context.files.entries, lambda f: not _is_skipped(f, context))
    for folder, entries in found:
        files = (name for name, kind in entries.items() if kind is not Kind.FOLDER)
        yield from (f"{folder}/{name}" for name in files if name in names)


def is_as_it_was(path: str, contents: bytes, opened: float) -> bool:
    """No program can set back the time of a file's last change. An install writes its lockfile
    anew with the same text, so the text of a file that was once seen to be old is kept in mind."""
    if not opened:
        return True
    digest, known = hashlib.sha256(contents).digest(), _digests(opened)
    if max(os.lstat(path).st_ctime, os.stat(path).st_ctime) < opened:
        known[path] = digest
    return known.get(path) == digest


@lru_cache(maxsize=64)
def _digests(_opened: float) -> dict[str, bytes]:
    return {}
