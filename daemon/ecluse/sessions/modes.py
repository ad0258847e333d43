"""Which mode a session may have, and who may give it."""

import os

from ecluse import settings
from ecluse.api.errors import InvalidError, NotPermittedError
from ecluse.api.skip import QUESTIONS, SkipAnswers
from ecluse.api.verdict import Mode
from ecluse.audit.records import Event, Record
from ecluse.audit.trail import AuditTrail
from ecluse.disk.paths import between
from ecluse.policy.model import Policy
from ecluse.workspace.repository import Repository

_OTHER_SYSTEMS = (".hg", ".jj", ".svn")


def default_mode(policy: Policy, at_least: Mode = Mode.PLAN) -> Mode:
    """The user's default or, if the policy forbids that, the highest permitted mode below it."""
    return policy.permitted(max(settings.load(policy).default_mode, at_least))


def store_default(mode: Mode, policy: Policy, trail: AuditTrail) -> None:
    if mode is Mode.SKIP:
        raise InvalidError("skip is never stored: choose it for one session at a time")
    require_permitted(mode, "", policy)
    for file in policy.files:
        if (highest := file.settings.default_mode) and highest < mode:
            raise NotPermittedError(f"{file.path} keeps the default mode at {highest} or below")
    trail.append(Record(event=Event.MODE, mode=mode, message="Chosen as the default mode."), policy)
    settings.store_default_mode(mode)


def require_rise(
    mode: Mode, start: Mode, answers: SkipAnswers | None, *, approver: bool, ceiling: Mode
) -> None:
    """Raises unless this caller may go from `start` to `mode`, below a parent at `ceiling`."""
    if mode <= start:
        return
    if mode > ceiling:
        raise NotPermittedError(f"a sub-agent's mode is at most its parent's, which is {ceiling}")
    if not approver:
        raise NotPermittedError(f"only the approver socket can raise a mode, here from {start}")
    if mode is Mode.SKIP:
        if answers is None:
            raise InvalidError(f"the skip mode needs three answers: {' '.join(QUESTIONS)}")
        if objection := answers.objection():
            raise NotPermittedError(objection)


def require_permitted(mode: Mode, profile: str, policy: Policy) -> None:
    # A broken policy refuses each request by itself, and names the file and line.
    if not policy.broken and (objection := policy.objection(mode, profile)):
        raise (InvalidError if mode in policy.modes else NotPermittedError)(objection)


def notices(mode: Mode, workspace: str, is_contained: bool) -> list[str]:
    """What a person should know of this mode in this place."""
    found = []
    if Mode.AUTO <= mode < Mode.SKIP and not _is_versioned(workspace):
        found.append(f"{workspace} has no version control, and {mode} edits files unasked.")
    if mode.relies_on_sandbox and not is_contained:
        found.append(f"Without the full sandbox, {mode} decides as auto. See `ecluse doctor`.")
    return found


def _is_versioned(folder: str) -> bool:
    marks = (f"{each}/{name}" for each in (folder, *between("", folder)) for name in _OTHER_SYSTEMS)
    return Repository.around(folder) is not None or any(map(os.path.lexists, marks))
