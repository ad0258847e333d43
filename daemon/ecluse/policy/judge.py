"""From a request to its analysis and verdict. Everything that needs a verdict comes here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from msgspec import Struct, structs

from ecluse.api.verdict import Decision, Situation, Tier, Verdict
from ecluse.policy.autonomy.allowances import allowances
from ecluse.policy.decide import decide
from ecluse.policy.model import Policy
from ecluse.policy.packages.registries import registry_matches
from ecluse.policy.rules.index import Rule
from ecluse.policy.rules.match import RuleMatch
from ecluse.policy.rules.patterns import tool_invocation
from ecluse.policy.standing import granted_matches, is_granted_secret, profiles_in_force
from ecluse.policy.table import NO_ALLOWANCES, RequestKind
from ecluse.policy.trials import trial_matches, trial_verdicts
from ecluse_classifiers import analyse, analyse_accesses
from ecluse_classifiers.analysis import Access, Analysis, Extent, Finding, Flag, Resource
from ecluse_classifiers.context import Context
from ecluse_classifiers.values import ANY_PART, Selection

Analyser = Callable[[Context], Analysis]

_NOTHING = Analysis()


class Judgement(Struct, frozen=True, gc=False):
    analysis: Analysis
    verdict: Verdict
    matches: Sequence[RuleMatch] = ()
    trials: tuple[Verdict, ...] = ()  # what rules that are not enforced would have said


def judge(
    command: str,
    situation: Situation,
    policy: Policy,
    extra: Analysis = _NOTHING,
    settle: Callable[[Analysis], Analysis] | None = None,
) -> Judgement:
    """Judge a shell command, along with the `extra` grants that it asks for.

    `settle` revises an analysis by what a session knows, where the sandbox will hold the command.
    """

    if extra is _NOTHING and settle is None:
        return _judge(partial(analyse, command), _command_kind(policy), situation, policy)

    def settled(context: Context) -> Analysis:
        found = analyser(context)
        return settle(found) if settle and context.sandboxed else found

    def analyser(context: Context) -> Analysis:
        if extra == _NOTHING:
            return analyse(command, context)
        found = analyse(command, _unmasked(context) if _leaves_sandbox(extra) else context)
        return structs.replace(
            found,
            findings=found.findings + extra.findings,
            paths=found.paths + extra.paths,
            uses=found.uses + extra.uses,
        )

    return _judge(settled, _command_kind(policy), situation, policy)


def judge_again(
    analysis: Analysis, request: RequestKind | None, situation: Situation, policy: Policy
) -> Verdict:
    """What another policy makes of a request. Without a kind, it is a command."""
    return _judge(lambda _: analysis, request or _command_kind(policy), situation, policy).verdict


def _command_kind(policy: Policy) -> RequestKind:
    return RequestKind.COMMAND if policy.shell_as_file_access else RequestKind.PLAIN_COMMAND


def judge_files(
    accesses: Iterable[tuple[Access, str, Extent]],
    situation: Situation,
    policy: Policy,
    some: Selection = ANY_PART,
) -> Judgement:
    """Judge a file request."""
    analyser = partial(analyse_accesses, list(accesses), some=some)
    return _judge(analyser, RequestKind.FILES, situation, policy)


def judge_tool(name: str, situation: Situation, policy: Policy) -> Judgement:
    """Judge a call of one of a client's other tools, of which only the name is understood."""
    finding = Finding(Flag.UNKNOWN, (0, 0), f"What the tool {name} does is not known.", (name,), 0)
    analysis = Analysis((finding,), (tool_invocation(name),))
    return _judge(lambda _: analysis, RequestKind.TOOL, situation, policy)


def _judge(
    analyser: Analyser, request: RequestKind, situation: Situation, policy: Policy
) -> Judgement:
    try:
        if policy.broken:
            return Judgement(_NOTHING, broken_policy(policy))
        analysis, matches, confined = examine(analyser, situation, policy)
        if request is RequestKind.FILES:  # what these read is not masked
            matches = [match for match in matches if not is_granted_secret(match)]
        known = allowances(analysis, situation, policy) if confined else NO_ALLOWANCES
        verdict = decide(analysis, matches, situation.mode, request, confined, known)
        if verdict.decision is not Decision.DENY or verdict.tier is None:
            verdict = _objection(situation, policy, analysis) or verdict
        trials = trials_of(analysis, situation, policy, confined) if policy.trial_matcher else ()
        return Judgement(analysis, verdict, matches, trials)
    except Exception as error:
        return Judgement(_NOTHING, failure(error))


def trials_of(
    analysis: Analysis, situation: Situation, policy: Policy, confined: bool
) -> tuple[Verdict, ...]:
    context = structs.replace(policy.context(situation), sandboxed=confined)
    matches = trial_matches(analysis, context, policy)
    return trial_verdicts(analysis, matches, situation.mode, confined)


def examine(
    analyser: Analyser, situation: Situation, policy: Policy
) -> tuple[Analysis, list[RuleMatch], bool]:
    """The analysis, the rules that it matches, and whether the full sandbox will hold it."""
    context = policy.context(situation)
    analysis = analyser(context)
    if analysis.uses and context.sandboxed and _leaves_sandbox(analysis):
        context = _unmasked(context)
        analysis = analyser(context)
    profile = (
        profiles_in_force(situation.profile, policy)
        if policy.standing_grants
        else situation.profile
    )
    matches = _matches(analysis, context, policy, profile)
    # A tier's own programs may explain a command away, but not to the tiers above it.
    for tier in (Tier.ORGANISATION, Tier.SYSTEM):
        if policy.programs[tier] is not context.programs:
            context = structs.replace(context, programs=policy.programs[tier])
            theirs = analyser(context)
            matches += [
                match
                for match in _matches(theirs, context, policy, "")
                if match.rule.tier >= tier and match.rule.decision is not Decision.ALLOW
            ]
    return analysis, matches, context.sandboxed


def _matches(analysis: Analysis, context: Context, policy: Policy, profile: str) -> list[RuleMatch]:
    matches = list(policy.system.matches(analysis, context.files))
    if matches and any(match.certain for match in matches):
        return matches  # no rule can change that, so nothing need search the tree of `rm -r /`
    for matcher in policy.matchers(profile):
        matches += matcher.matches(analysis, context)
    if policy.standing_grants and analysis.findings:
        matches += granted_matches(analysis, context, policy)
    if not policy.unconfined:
        matches += _unconfined_matches(analysis, policy)
    if policy.registries:
        matches += registry_matches(analysis, context, policy)
    return matches and [match.placed_in(analysis) for match in matches]


def _unconfined_matches(analysis: Analysis, policy: Policy) -> Iterator[RuleMatch]:
    """The ban that follows from `unconfined = false`."""
    tier = max(file.tier for file in policy.files if not file.settings.unconfined)
    rule = Rule("unconfined", Decision.DENY, tier, "It would have to run outside the sandbox.")
    return (RuleMatch(rule, use) for use in analysis.uses if use.resource is Resource.MACHINE)


def _leaves_sandbox(analysis: Analysis) -> bool:
    return any(use.resource is Resource.MACHINE for use in analysis.uses)


def _unmasked(context: Context) -> Context:
    return structs.replace(context, sandboxed=False)


def _objection(situation: Situation, policy: Policy, analysis: Analysis) -> Verdict | None:
    objection = policy.objection(situation.mode, situation.profile)
    if objection is None:
        return None
    verdict = Verdict(Decision.DENY, f"Refused: {objection}", analysis.findings)
    if situation.mode in policy.modes:
        return verdict
    return structs.replace(verdict, rule="modes", tier=policy.file_forbidding(situation.mode).tier)


def broken_policy(policy: Policy) -> Verdict:
    return Verdict(Decision.DENY, f"Nothing runs while the policy is broken: {policy.broken[0]}")


def failure(error: Exception) -> Verdict:
    return Verdict(Decision.DENY, f"Refused, because Ecluse failed while judging it: {error!r}")
