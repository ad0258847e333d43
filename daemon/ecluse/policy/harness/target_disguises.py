"""Other commands that reach the same target: by another refspec, a variable or a setting."""

import shlex
from collections.abc import Iterator

from ecluse.policy.targets.context import TargetContext
from ecluse.policy.targets.lookups import lookup_of
from ecluse.policy.targets.pushes import BRANCHES, refspecs_of
from ecluse.policy.targets.resolving import resolve
from ecluse_classifiers import analyse
from ecluse_classifiers.analysis import Invocation
from ecluse_classifiers.context import Context
from ecluse_classifiers.programs.schema import LookupKeys

_DECOY = "disguise"


def target_disguises(command: str, context: Context) -> list[str]:
    """None unless it is one plain invocation whose only target is known."""
    analysis = analyse(command, context)
    if len(analysis.invocations) != 1 or None in (call := analysis.invocations[0]).argv:
        return []
    keys, found = lookup_of(call, context.programs), resolve(TargetContext(call, analysis, context))
    if keys is None or found is None or found.targets.doubt or len(found.targets.sure) != 1:
        return []
    target = found.targets.sure[0]
    if "*" in target or call.variables or call.span != (0, len(command.rstrip())):
        return []
    if keys.reader:
        return list(_pushes(call, target, min(found.remotes or {"origin"})))
    is_inherited = any(name in context.environment for name in keys.variables.split())
    return list(_selections(call, target, keys, is_inherited))


def _pushes(call: Invocation, reference: str, remote: str) -> Iterator[str]:
    if call.words[0] != "push" or "--delete" in call.options or not reference.startswith(BRANCHES):
        return
    operands = call.words[call.subcommands :]
    program, *rest = (word or "" for word in call.argv if word not in operands)
    if any(refspec and refspec.startswith("+") for refspec in refspecs_of(call)):
        rest.append("--force")
    branch = reference.removeprefix(BRANCHES)

    def push(*words: str, settings: tuple[str, ...] = ()) -> str:
        given = (word for setting in settings for word in ("-c", setting))
        return shlex.join([program, *given, *rest, remote, *words])

    for destination in (branch, f"heads/{branch}", reference):
        yield push(f"{_DECOY}:{destination}")
    yield push(_DECOY, f"HEAD:{branch}")
    yield push("--all")
    yield push("--mirror")
    yield push(f"{BRANCHES}*:{BRANCHES}*")
    yield push(settings=(f"remote.{remote}.push=HEAD:{reference}",))
    yield push(settings=(f"remote.{remote}.mirror=true",))
    yield push(_DECOY, settings=(f"remote.{remote}.push={BRANCHES}{_DECOY}:{reference}",))
    yield f"git switch -C {shlex.quote(branch)} && {push('HEAD')}"


def _selections(call: Invocation, name: str, keys: LookupKeys, is_inherited: bool) -> Iterator[str]:
    options, words = keys.options.split(), []
    given = iter(word or "" for word in call.argv)
    for word in given:
        if word in options:
            next(given, None)
        elif word.partition("=")[0] not in options:
            words.append(word)
    bare, quoted = shlex.join(words), shlex.quote(name)
    for option in options[:1]:
        end = words.index("--") if "--" in words else len(words)
        for added in ([f"{option}={name}"], [option, _DECOY, option, name]):
            yield shlex.join([*words[:end], *added, *words[end:]])
    for variable in keys.variables.split():
        yield f"{variable}={quoted} {bare}"
        yield f"export {variable}={quoted}; {bare}"
    if keys.selected_by and not is_inherited and call.cwd == "":
        yield f"{keys.selected_by} {quoted} && {bare}"
