"""The narrowest allow rules for what people keep accepting."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ecluse.api.verdict import Decision, Mode, Situation, Tier
from ecluse.policy.harness.history import COMMAND, PastRequest
from ecluse.policy.harness.replay import situation_of
from ecluse.policy.judge import Judgement, judge
from ecluse.policy.loading.examples import empty_context
from ecluse.policy.loading.files import PolicyFile, Source, load
from ecluse.policy.loading.schema import AllowEntry
from ecluse.policy.loading.store import PolicyStore
from ecluse.policy.loading.writing import Draft, policy_text
from ecluse.policy.model import SHIPPED_PROFILES, Policy, shipped_profile
from ecluse.policy.rules.index import WAIVED
from ecluse.policy.rules.patterns import CommandPattern, PatternError, split_command
from ecluse_classifiers import analyse
from ecluse_classifiers.analysis import SHELL, Analysis, Flag, Invocation

Argv = tuple[str, ...]

# Whatever destroys, or reaches credentials or the system, deserves a person's look each time.
_SUGGESTED = WAIVED | {Flag.GIT_COMMIT, Flag.PACKAGE_INSTALL, Flag.NETWORK}
_SOURCE = Source("suggestions", Tier.USER)
_UNSPELLABLE = re.compile(r"[*•\n]")  # a wildcard, a masked secret, or a script


class _Part(Struct, frozen=True):
    """A simple command that made a request need an answer."""

    argv: Argv
    waive: frozenset[Flag]


def suggest(
    history: Sequence[PastRequest], store: PolicyStore, fallback: Situation, minimum: int
) -> list[tuple[AllowEntry, int]]:
    """Each rule with the prompts that it would have saved, were allowlists in use."""
    advisor = _Advisor(store, fallback)
    commands = [past for past in history if past.tool == COMMAND]
    asked = [past for past in commands if past.answer == "accepted" and advisor.asks(past)]
    parts = Counter(part for past in asked for part in set(_parts(advisor.judge(past).analysis)))
    entries = list(_entries(parts, minimum, store.policy()))
    rejected = advisor.savings(entries, [past for past in commands if past.answer == "rejected"])
    entries = [entry for entry in entries if entry not in rejected]
    saved = advisor.savings(entries, asked).most_common()
    return [(entry, count) for entry, count in saved if count >= minimum]


class _Advisor:
    def __init__(self, store: PolicyStore, fallback: Situation) -> None:
        self._store = store
        self._fallback = fallback

    def judge(self, past: PastRequest, added: PolicyFile | None = None) -> Judgement:
        mode = max(past.mode or Mode.ALLOWLIST, Mode.ALLOWLIST)
        situation = situation_of(past, self._fallback, mode)
        policy = self._store.policy(situation.workspace)
        return judge(past.command, situation, policy.within(policy.root, [added] if added else []))

    def asks(self, past: PastRequest) -> bool:
        return self.judge(past).verdict.decision is Decision.ASK

    def savings(self, entries: list[AllowEntry], history: list[PastRequest]) -> Counter[AllowEntry]:
        """For each rule, how many of the commands it helps to let through unasked."""
        policy = self._store.policy()
        text = policy_text(Draft("allow", entry) for entry in entries)
        file = load(_SOURCE, text, policy.programs[Tier.USER], policy.machine.home)
        saved: Counter[AllowEntry] = Counter()
        for past in history:
            judgement = self.judge(past, file)
            if judgement.verdict.decision is Decision.ALLOW:
                rules = {m.rule for m in judgement.matches if m.rule.file == _SOURCE.path}
                saved.update(entries[position] for position in sorted(r.position for r in rules))
        return saved


def _parts(analysis: Analysis) -> Iterator[_Part]:
    flags: dict[int, set[Flag]] = {}
    for finding in analysis.findings:
        top = finding.invocation
        while top != SHELL and analysis.invocations[top].parent != SHELL:
            top = analysis.invocations[top].parent
        flags.setdefault(top, set()).add(finding.flag)
    for top, found in flags.items():
        if top != SHELL and found <= _SUGGESTED and (argv := _spelling(analysis.invocations[top])):
            yield _Part(argv, frozenset(found - WAIVED))


def _spelling(invocation: Invocation) -> Argv:
    """Its words, with `*` in place of the first that no rule can spell and of all after it."""
    words: list[str] = []
    for word in invocation.argv:
        if word is None or _UNSPELLABLE.search(word):
            return (*words, "*") if words else ()
        words.append(word)
    try:
        split_command(shlex.join(words))
    except PatternError:
        return ()
    return tuple(words)


def _entries(parts: Counter[_Part], minimum: int, policy: Policy) -> Iterator[AllowEntry]:
    """Whole commands that recur, and then the longest beginnings that the others share."""
    groups: dict[_Part, Counter[_Part]] = {}
    for part, count in parts.items():
        if part.argv[-1] != "*":
            groups[part] = Counter({part: count})
        for length in range(1, min(len(part.argv) + (part.argv[-1] != "*"), 12)):
            beginning = _Part((*part.argv[:length], "*"), part.waive)
            groups.setdefault(beginning, Counter())[part] = count
    taken: set[_Part] = set()
    for group in sorted(groups, key=lambda group: (group.argv[-1] == "*", -len(group.argv))):
        count = sum(count for part, count in groups[group].items() if part not in taken)
        if count >= minimum and (group.argv[-1] != "*" or _may_end_openly(group, policy)):
            taken.update(groups[group])
            command = " ".join(word if word == "*" else shlex.quote(word) for word in group.argv)
            yield AllowEntry(command=command, exact=True, waive=tuple(sorted(group.waive)))


def _may_end_openly(group: _Part, policy: Policy) -> bool:
    """Whether the beginning settles what runs: `pytest *` does; `python *` and `curl *` do not."""
    if not group.waive <= {Flag.GIT_COMMIT}:
        return False
    context = empty_context(policy.places, policy.programs[Tier.USER])
    analysis = analyse(shlex.join(group.argv[:-1]), context)
    if not analysis.findings or not analysis.invocations:
        return False
    last = analysis.invocations[-1]
    if Flag.UNKNOWN in analysis.flags:
        return False
    names_its_code = len(last.words) > last.subcommands
    return Flag.RUNS_CODE not in analysis.flags or names_its_code or _is_shipped(last)


def _is_shipped(invocation: Invocation) -> bool:
    return any(
        isinstance(pattern, CommandPattern) and pattern.allows(invocation)
        for name in SHIPPED_PROFILES
        for rule in shipped_profile(name).rules
        for pattern in rule.patterns
    )
