"""Records an effect on a real path, and flags what that place means."""

from ecluse_classifiers.analysis import CHANGES, Access, Extent, Flag, PathEffect, Resource
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.files import Kind
from ecluse_classifiers.places import is_within

VERBS = {
    Access.LIST: "Looks at",
    Access.READ: "Reads",
    Access.WRITE: "Writes",
    Access.ATTRIBUTES: "Changes the mode or owner of",
    Access.DELETE: "Deletes",
}


def record(
    ev: Evaluation, access: Access, path: str, named: str, extent: Extent, word: str | None = None
) -> None:
    places, workspace = ev.context.places, ev.context.workspace
    if path in places.harmless and access not in (Access.DELETE, Access.ATTRIBUTES):
        return
    ev.paths.append(PathEffect(access, path, named, extent, ev.span, ev.invocation))

    def flag(flag: Flag, what: str) -> None:
        ev.flag(flag, f"{VERBS[access]} {shown(ev.shorten(path))}, {what}.", (path,), word)

    inside = is_within(path, workspace)
    scratch = not inside and ev.context.is_scratch(path)
    if not inside and not scratch and not _is_writable(ev, access, path):
        flag(Flag.OUTSIDE_WORKSPACE, "which is outside the workspace")
        if access not in CHANGES and _is_shown(ev, ev.paths[-1]):
            ev.excuse_last_finding(may_work_there=access is Access.LIST)
    # Nothing in the session's own /tmp is the user's, so changing it loses no secret.
    if access is Access.LIST or (scratch and access is not Access.READ):
        return
    facts = ev.facts
    if facts.is_secret(path) or (named != path and facts.is_secret(named)):
        flag(Flag.SECRET, "which holds credentials")
    elif access is Access.READ and places.may_hold_login(path) and not ev.context.files.kind(path):
        flag(Flag.SECRET, "which may hold a login")
    if access is Access.READ:
        return
    if reason := facts.protection(path) or (named != path and facts.protection(named)):
        flag(Flag.PROTECTED_PATH, f"which {reason}")
    if not inside and not _is_writable(ev, access, path) and _changes_machine(ev, access, path):
        flag(Flag.SYSTEM_CHANGE, "which is part of the system")


def _is_writable(ev: Evaluation, access: Access, path: str) -> bool:
    further = ev.facts.further_folder(path)
    return bool(further and further.writable and (path, access) != (further.path, Access.DELETE))


def _is_shown(ev: Evaluation, effect: PathEffect) -> bool:
    """Whether the session may read it, though it lies outside the workspace."""
    path, named = effect.path, effect.named
    if ev.facts.further_folder(path):
        return True
    context, toolchains = ev.context, ev.context.places.toolchains
    if not context.sandboxed:
        return False
    if toolchains.match(path) and (toolchains.match(named) or is_within(named, context.workspace)):
        return True
    if path in context.places.prefixes and effect.extent is Extent.ONE:
        return True
    if not ev.script:
        return False
    # A script such as `configure` probes the machine, as any code in the sandbox may.
    is_top = path == "/" and effect.access is Access.LIST
    return is_top or path.startswith(context.places.probed) or not context.files.kind(path)


def _changes_machine(ev: Evaluation, access: Access, path: str) -> bool:
    places = ev.context.places
    if access is Access.WRITE and path in places.power:
        ev.use(Resource.POWER, path)
    elif access is Access.WRITE and is_disk(ev, path):
        ev.use(Resource.DISK, path)
        return True
    return path.startswith(places.system)


def is_disk(ev: Evaluation, path: str) -> bool:
    return ev.context.places.disks.match(path) is not None or ev.files.kind(path) is Kind.DISK
