"""The mode table, and which of its rows a request falls in."""

from enum import Enum, StrEnum

from msgspec import Struct

from ecluse.api.verdict import Decision, Mode
from ecluse.policy.rules.index import Rule
from ecluse.policy.rules.match import RuleMatch
from ecluse.policy.waivers import Waivers
from ecluse_classifiers.analysis import CHANGES, Analysis, Finding, Flag, PathEffect, Resource


class RequestKind(Enum):
    COMMAND = "command"
    PLAIN_COMMAND = "command that never counts as file access"
    FILES = "files"
    TOOL = "tool"


class Row(StrEnum):
    FILE_READ = "File request: read or list in the workspace"
    COMMAND_READ = "Command proved only to read there"
    EDIT = "File request or command proved only to edit there"
    ALLOWLISTED = "Command that an allow rule or a grant covers"
    ALLOWLISTED_READ = "The same, reading secrets or outside files"
    CONTAINABLE = "Code and unknown programs; plain git changes"
    UNDOABLE = "Commits, discards and deletes; git beside code"
    FETCH = "Proved read of a remote; install from a lockfile"
    FLAGGED_READ = "Any other read of secrets or outside files"
    FLAGGED = "Anything else, such as a push or a new package"


def _cells(cells: str) -> dict[Mode, Decision]:
    return dict(zip(Mode, map(Decision, cells.split()), strict=True))


# fmt: off
TABLE = {
    #                             plan  manual allowlist auto  contained autonomous skip
    Row.FILE_READ:        _cells("allow allow  allow     allow allow     allow      allow"),
    Row.COMMAND_READ:     _cells("allow ask    allow     allow allow     allow      allow"),
    Row.EDIT:             _cells("deny  ask    ask       allow allow     allow      allow"),
    Row.ALLOWLISTED:      _cells("deny  ask    allow     allow allow     allow      allow"),
    Row.ALLOWLISTED_READ: _cells("ask   ask    allow     allow allow     allow      allow"),
    Row.CONTAINABLE:      _cells("deny  ask    ask       ask   allow     allow      allow"),
    Row.UNDOABLE:         _cells("deny  ask    ask       ask   ask       allow      allow"),
    Row.FETCH:            _cells("deny  ask    ask       ask   ask       allow      allow"),
    Row.FLAGGED_READ:     _cells("ask   ask    ask       ask   ask       ask        allow"),
    Row.FLAGGED:          _cells("deny  ask    ask       ask   ask       ask        allow"),
}
# fmt: on

# A verdict cites the finding whose flag comes first here.
_BY_WEIGHT = """
    unparsed privilege remote-destroy secret recursive-delete git-discard git-push system-change
    protected-path package-install outside-workspace git-commit network git-write runs-code unknown
""".split()
_OPAQUE = frozenset({Flag.RUNS_CODE, Flag.UNKNOWN})
_CONTAINABLE = _OPAQUE | {Flag.GIT_WRITE}
_UNDOABLE = _CONTAINABLE | {Flag.GIT_COMMIT, Flag.GIT_DISCARD, Flag.RECURSIVE_DELETE}
_LOGINS = (Resource.CREDENTIALS, Resource.GIT_REMOTE)
_READING = frozenset({Flag.OUTSIDE_WORKSPACE, Flag.SECRET})
# What a script does is not news in `contained`, unless the sandbox would stop it.
_HELD_IN_SCRIPTS = _OPAQUE | {Flag.RECURSIVE_DELETE}


class Placing(Struct, frozen=True, gc=False):
    """A row, with the finding or the allow rule that put a request there."""

    row: Row
    cause: Finding | Rule | None = None
    is_shared: bool = False  # the finding is there only because other code runs beside it


class Allowances(Struct, frozen=True, gc=False):
    """What is known of a request beyond its analysis and its rules."""

    fetches: frozenset[int] = frozenset()  # invocations that only read from the project's remotes
    installs: frozenset[int] = frozenset()  # those that only follow an unchanged lockfile
    git_reaches_out: bool = False  # the workspace is only one folder of its repository


NO_ALLOWANCES = Allowances()


def place(
    analysis: Analysis,
    allows: list[RuleMatch],
    mode: Mode,
    request: RequestKind,
    allowances: Allowances = NO_ALLOWANCES,
) -> Placing:
    """The row of a request's strictest part."""
    findings = list(analysis.findings)
    if mode.relies_on_sandbox:
        findings = [f for f in findings if not (f.script and f.flag in _HELD_IN_SCRIPTS)]
    changes = [effect for effect in analysis.paths if effect.access in CHANGES]
    reading = (
        not changes and request is not RequestKind.PLAIN_COMMAND and analysis.flags <= _READING
    )
    waivers = Waivers(analysis, allows) if allows else None
    left = [f for f in findings if not waivers.rule_waiving(f)] if waivers else findings
    if left and request is RequestKind.TOOL:  # no sandbox holds a tool
        return Placing(Row.FLAGGED, _weightiest(left))
    if left:
        return _place_flagged(left, analysis, reading, allowances)
    if waivers and (findings or request is RequestKind.PLAIN_COMMAND):
        return _place_allowlisted(analysis, waivers, changes, reading, request)
    if analysis.findings or request is RequestKind.PLAIN_COMMAND:
        return Placing(Row.CONTAINABLE)
    if changes:
        return Placing(Row.EDIT)
    return Placing(Row.FILE_READ if request is RequestKind.FILES else Row.COMMAND_READ)


def _place_flagged(
    left: list[Finding], analysis: Analysis, reading: bool, allowances: Allowances
) -> Placing:
    """`left` are the findings that no rule waives."""
    weightiest, flags = _weightiest(left), {finding.flag for finding in left}
    undoable = Row.FLAGGED if allowances.git_reaches_out else Row.UNDOABLE
    if not flags <= _UNDOABLE:
        proved = {Flag.NETWORK: allowances.fetches, Flag.PACKAGE_INSTALL: allowances.installs}
        beyond = [f for f in left if f.flag not in _UNDOABLE]
        # The reason names what is asked about, and not the commit or the fetch beside it.
        if unproved := [f for f in beyond if f.invocation not in proved.get(f.flag, ())]:
            cited = left if allowances is NO_ALLOWANCES else unproved
            return Placing(Row.FLAGGED_READ if reading else Row.FLAGGED, _weightiest(cited))
        # Even code that a rule vouches for does not get a remote's login.
        if allowances.fetches and _has_other_code(analysis, allowances):
            return Placing(Row.FLAGGED, _weightiest(beyond), is_shared=True)
        return Placing(Row.FLAGGED if allowances.git_reaches_out else Row.FETCH, weightiest)
    # Code that no rule vouches for must not share what a rule gives to another part.
    if flags & _OPAQUE and (login := _with_login(analysis)):
        return Placing(Row.FLAGGED, login, is_shared=True)
    if not flags <= _CONTAINABLE:
        return Placing(undoable, weightiest)
    if flags & _OPAQUE and Flag.GIT_WRITE in analysis.flags:
        writing = next(f for f in analysis.findings if f.flag is Flag.GIT_WRITE)
        return Placing(undoable, writing, is_shared=True)
    return Placing(Row.CONTAINABLE, weightiest)


def _has_other_code(analysis: Analysis, allowances: Allowances) -> bool:
    opaque = (finding for finding in analysis.findings if finding.flag in _OPAQUE)
    return any(finding.invocation not in allowances.installs for finding in opaque)


def _weightiest(findings: list[Finding]) -> Finding:
    return min(findings, key=lambda finding: _BY_WEIGHT.index(finding.flag))


def _with_login(analysis: Analysis) -> Finding | None:
    lent = {use.invocation for use in analysis.uses if use.resource in _LOGINS}
    found = [f for f in analysis.findings if f.invocation in lent and f.flag not in _UNDOABLE]
    return _weightiest(found) if found else None


def _place_allowlisted(
    analysis: Analysis,
    waivers: Waivers,
    changes: list[PathEffect],
    reading: bool,
    request: RequestKind,
) -> Placing:
    """Every finding is waived, but parts that had none may still need asking about."""
    flagged = {finding.invocation for finding in analysis.findings}
    targets = {target for finding in analysis.findings for target in finding.targets}
    edits = [
        effect
        for effect in changes
        if effect.path not in targets and flagged.isdisjoint(waivers.lineage(effect.invocation))
    ]
    rules = [rule for finding in analysis.findings if (rule := waivers.rule_waiving(finding))]
    if request is RequestKind.PLAIN_COMMAND:
        covering = [waivers.rules_over(index) for index in range(len(analysis.invocations))]
        if not all(covering) or not all(waivers.rules_over(e.invocation) for e in edits):
            return Placing(Row.CONTAINABLE)
        rules += [rule for found in covering for rule in found]
    if edits:
        return Placing(Row.EDIT)
    cause = min(rules, key=lambda rule: rule.id, default=None)
    return Placing(Row.ALLOWLISTED_READ if reading else Row.ALLOWLISTED, cause)
