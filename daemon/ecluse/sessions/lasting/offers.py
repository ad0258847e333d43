"""The lasting answers that go with a request. All of this blocks."""

import os
from collections.abc import Iterable, Mapping, Sequence

from msgspec import structs

from ecluse.api.results import Offer, Topic
from ecluse.api.verdict import Decision, Mode, Remember, Situation
from ecluse.grants.derive import grants_for
from ecluse.grants.standing import why_void
from ecluse.policy import narrowest
from ecluse.policy.judge import judge_again
from ecluse.policy.loading.adding import loaded
from ecluse.policy.loading.documents import DocumentError
from ecluse.policy.loading.schema import AllowEntry, GrantEntry
from ecluse.policy.loading.writing import table_text
from ecluse.policy.model import Policy
from ecluse.policy.table import RequestKind
from ecluse.sessions.operations.proposals import Proposal
from ecluse.text.masking import find_secrets
from ecluse_classifiers.places import is_within

_MOST_RULES = 8  # more than that, and nobody reads them
_MOST_FINDINGS = 100
_KINDS = {Topic.FILE: RequestKind.FILES, Topic.TOOL: RequestKind.TOOL}


def for_request(proposal: Proposal, environment: Mapping[str, str]) -> tuple[Offer, ...]:
    """Rules are offered only once they are seen to let this very request through."""
    situation, policy, analysis = proposal.situation, proposal.policy, proposal.analysis
    is_plain = len(analysis.findings) <= _MOST_FINDINGS and not proposal.masker.secrets
    if not (is_plain and may_last(situation.mode, policy)) or _needs_a_person(
        proposal, environment
    ):
        return ()
    grants = [spelt_for_project(name, situation, policy) for name in proposal.extra]
    own = structs.replace(
        analysis, findings=tuple(f for f in analysis.findings if _own(f.span, grants))
    )

    def suffice(entries: list[AllowEntry]) -> bool:
        trial = _with(rules_text(entries, grants), policy)
        kind = _KINDS.get(proposal.topic)
        return bool(
            trial and judge_again(analysis, kind, situation, trial).decision is Decision.ALLOW
        )

    candidates = narrowest.allow_entries(own, policy.root)
    entries = narrowest.fewest(candidates, suffice) if len(candidates) <= _MOST_RULES else None
    return () if entries is None else _offers(entries, grants, policy)


def for_grants(names: Sequence[str], situation: Situation, policy: Policy) -> tuple[Offer, ...]:
    if not may_last(situation.mode, policy) or objection(names, situation, policy):
        return ()
    return _offers([], names, policy)


def objection(names: Sequence[str], situation: Situation, policy: Policy) -> str:
    """Why one of these could not be a standing grant. Empty if all could."""
    trial = _with(rules_text([], names), policy)
    for name in names:
        if cause := why_void(name, situation, trial) if trial else "it cannot be written as a rule":
            return f"{name} would give nothing: {cause}"
    return ""


def may_last(mode: Mode, policy: Policy) -> bool:
    """Below `allowlist`, rules allow nothing."""
    return policy.lasting_answers and mode > Mode.MANUAL


def spelt_for_project(name: str, situation: Situation, policy: Policy) -> str:
    """A request's paths start at its folder, and a standing grant's at the workspace's top."""
    kind, _, value = (part.strip() for part in name.partition(":"))
    if kind.lower() not in ("read", "write") or value.startswith("~"):
        return name.strip()
    path = os.path.normpath(os.path.join(situation.cwd, value))
    return f"{kind}:{os.path.relpath(path, policy.root) if is_within(path, policy.root) else path}"


def rules_text(entries: Iterable[AllowEntry], grants: Sequence[str], workspace: str = "") -> str:
    where = narrowest.literal_pattern(workspace) or None
    tables = [table_text("allow", structs.replace(entry, workspace=where)) for entry in entries]
    if grants:
        tables.append(table_text("grant", GrantEntry(tuple(dict.fromkeys(grants)), where)))
    return "\n".join(f"{table}\n" for table in tables)


def _offers(entries: list[AllowEntry], grants: Sequence[str], policy: Policy) -> tuple[Offer, ...]:
    offers = (
        Offer(Remember.SESSION, rules_text(entries, grants)),
        Offer(Remember.PROJECT, rules_text(entries, grants, policy.root)),
    )
    return tuple(
        offer
        for offer in offers
        if offer.rules and not find_secrets(offer.rules) and _with(offer.rules, policy)
    )


def _own(span: tuple[int, int], grants: Sequence[str]) -> bool:
    """The finding of an extra grant stands nowhere in the command."""
    return not grants or span != (0, 0)


def _with(rules: str, policy: Policy) -> Policy | None:
    try:
        return policy.within(policy.root, [loaded(rules, "the offer", policy)])
    except DocumentError:
        return None


def _needs_a_person(proposal: Proposal, environment: Mapping[str, str]) -> bool:
    """Some grants, such as another project's whole folder, go only with an answer."""
    if proposal.grants is None or not proposal.grants.paths:
        return False
    policy = proposal.policy
    given = proposal.analysis, policy.context(proposal.situation), environment
    asked, unasked = (grants_for(*given, policy.permits_registry, each) for each in (True, False))
    return asked != unasked
