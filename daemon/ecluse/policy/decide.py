"""The decision: one pure function from what a request does, and the rules it met, to a verdict."""

from collections.abc import Iterable

from ecluse.api.verdict import Decision, Mode, Verdict
from ecluse.policy.rules.index import Rule
from ecluse.policy.rules.match import RuleMatch
from ecluse.policy.table import NO_ALLOWANCES, TABLE, Allowances, Placing, RequestKind, Row, place
from ecluse.policy.targets.model import Doubt
from ecluse_classifiers.analysis import Analysis, Finding, Flag

ALLOW, ASK, DENY = Decision.ALLOW, Decision.ASK, Decision.DENY


def decide(
    analysis: Analysis,
    matches: list[RuleMatch],
    mode: Mode,
    request: RequestKind,
    confined: bool,
    allowances: Allowances = NO_ALLOWANCES,
) -> Verdict:
    """`confined` says that the full sandbox will hold the request, and enforce bans as it runs."""
    chosen, mode = mode, Mode.AUTO if mode.relies_on_sandbox and not confined else mode
    bans, doubts, asks, allows = _sort(matches, mode)
    if bans:
        return ruling(DENY, bans, analysis.findings)
    for finding in analysis.findings:
        if finding.flag is Flag.UNPARSED:
            return Verdict(DENY, finding.message, analysis.findings)
    if confined:  # the sandbox settles them, but a target must be known before anything starts
        doubts = [match for match in doubts if match.doubt >= Doubt.COMPUTED]
    if doubts and mode is Mode.SKIP:
        return ruling(DENY, doubts, analysis.findings)
    placing = place(analysis, allows, mode, request, allowances)
    decision = TABLE[placing.row][mode]
    if decision is not DENY and (asks or doubts):
        return ruling(ASK, asks or doubts, analysis.findings)
    return _by_mode(decision, placing, chosen, analysis.findings)


def _sort(
    matches: list[RuleMatch], mode: Mode
) -> tuple[list[RuleMatch], list[RuleMatch], list[RuleMatch], list[RuleMatch]]:
    """The matches that count in a mode: bans, possible bans, ask rules and allow rules."""
    bans: list[RuleMatch] = []
    doubts: list[RuleMatch] = []
    asks: list[RuleMatch] = []
    allows: list[RuleMatch] = []
    for match in matches:
        decision = match.rule.decision
        if not match.rule.applies_in(mode):
            continue
        if decision is ALLOW:
            if match.certain:
                allows.append(match)
        elif decision is DENY and match.certain:
            bans.append(match)
        elif (
            not match.in_script
            or match.doubt is Doubt.OPAQUE
            or (match.certain and not mode.relies_on_sandbox)
        ):
            (doubts if decision is DENY else asks).append(match)
    return bans, doubts, asks, allows


def ruling(
    decision: Decision, matches: Iterable[RuleMatch], findings: tuple[Finding, ...] = ()
) -> Verdict:
    """The verdict of the highest rule among the matches, whatever their order."""
    match = min(matches, key=lambda m: (not m.certain, -m.rule.tier.rank, m.rule.id, m.fact.span))
    rule = match.rule
    name = f"{rule.tier} rule `{rule.id}`"
    if rule.decision is ASK:
        opening = f"The {name} asks first."
    elif match.certain:
        opening = f"Banned by the {name}."
    elif match.doubt >= Doubt.COMPUTED:
        opening = f"It may break the {name}."
    else:
        opening = f"It may break the {name}, and no sandbox will enforce that."
    reason = " ".join(
        filter(None, [opening, match.note, rule.reason, rule.instead and "Instead:", rule.instead])
    )
    return Verdict(decision, reason, findings, rule.id, rule.tier, match.fact.span)


_OUTCOMES = {ALLOW: "allows", ASK: "asks about", DENY: "refuses"}
_DESCRIPTIONS = {
    Row.FILE_READ: "It only reads in the workspace.",
    Row.COMMAND_READ: "It only reads in the workspace.",
    Row.EDIT: "It edits files in the workspace.",
    Row.CONTAINABLE: "It runs a command.",
}


def _by_mode(
    decision: Decision, placing: Placing, mode: Mode, findings: tuple[Finding, ...]
) -> Verdict:
    cause = placing.cause
    if isinstance(cause, Rule) and decision is ALLOW:
        reason = f"Allowed by the {cause.tier} rule `{cause.id}`. {cause.reason}".rstrip()
        return Verdict(decision, reason, findings, cause.id, cause.tier)
    if isinstance(cause, Finding):
        what = cause.message.rstrip(".") + (
            ", while other code runs." if placing.is_shared else "."
        )
    else:
        what = _DESCRIPTIONS.get(placing.row, "It is in the allowlist.")
    is_for_want_of_sandbox = TABLE[placing.row][mode] is not decision
    since = ", since it would run outside the full sandbox" if is_for_want_of_sandbox else ""
    return Verdict(decision, f"{what} The {mode} mode {_OUTCOMES[decision]} that{since}.", findings)
