"""What must hold for every policy, whatever its rules."""

import operator
from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ecluse.api.verdict import Decision, Mode, Tier
from ecluse.policy.judge import judge
from ecluse.policy.loading.files import Source, load
from ecluse.policy.model import Policy
from ecluse.policy.rules.conditions import Circumstances
from ecluse_classifiers.analysis import Flag
from ecluse_classifiers.programs import BUILT_IN
from tests.support.policy import rule

SUBJECTS = [
    *({"command": c} for c in ["git", "git push", "git add", "git push -f", "rm", "cat", "*"]),
    *({"command": c} for c in ["mystery", "curl", "touch", "env", "bash", "npm test"]),
    *({"flag": f} for f in ["network", "git-write", "unknown", "secret", "recursive-delete"]),
    *({"path": p} for p in ["src", "*.py", "~/data", ".env"]),
    {"path": "src/app.py", "access": "write"},
    {"host": "*.example.com"},
    {"host": ["*.com", "a.test"], "unless": {"host": "api.*"}},
    {"command": ["kubectl", "git push"], "target": ["prod", "main"]},
    {"command": "kubectl", "unless": {"target": "dev"}},
    {"command": "kubectl --context prod"},
    {"command": "git push origin main"},
    {"command": "git", "unless": {"command": "git push origin dev"}},
    {"flag": "network", "target": "prod"},
    {"package": ["pypi:x", "npm:*"]},
    {"package": "pypi:*", "unless": {"package": "pypi:x"}},
    {"command": ["rm", "cat"], "cwd": "src"},
    {"command": "*", "unless": {"cwd": "src"}},
]
#: What any rule may have besides. Some of these hold for the one who is tested, and some do not.
SCOPES = [
    *[{}] * 6,
    *({"workspace": each} for each in ["workspace", "~/elsewhere"]),
    *({"expires": each} for each in ["2030-01-01", "2032-01-01"]),
    *({"unless": {"group": each}} for each in ["sre", "sales"]),
    *({"unless": {"user": "kim", "until": each}} for each in ["2030-01-01", "2032-01-01"]),
]
KIM = Circumstances("kim", frozenset({"sre"}), date(2031, 1, 1))
COMMANDS = [
    *["true", "ls", "cat src/app.py", "cat .env", "grep -r x .", "cat ~/data/a", "touch ~/data/a"],
    *["touch a", "echo x > src/app.py", "rm -r src", "rm -rf /", "git add .", "git push -f"],
    *["git commit -m x", "git $(cat x)", "$(cat x)", "mystery", "env A=1 mystery", "npm test"],
    *["curl api.example.com", "bash task.sh", "sudo ls", "pip install x", "mystery > out"],
    *["cp -r src lib", "mv src lib", "rm -r src ../other"],
    *[
        "git push origin a:main",
        "git push origin a:dev",
        "npm i x",
        "pip install y",
        "cd src; cat a",
    ],
    *[
        "kubectl --context prod get po",
        "kubectl --context dev get po",
        "kubectl get po",
        "curl a.test",
    ],
]
WAIVERS = [[], ["network"], [flag.value for flag in Flag if flag is not Flag.UNPARSED]]

subjects = st.builds(operator.or_, st.sampled_from(SCOPES), st.sampled_from(SUBJECTS))
bans = subjects.map(lambda keys: rule("ban", **keys))
trials = st.builds(
    lambda k, keys: rule(k, **keys, enforce=False), st.sampled_from(["ban", "ask"]), subjects
)
rules = st.lists(
    bans
    | trials
    | subjects.map(lambda keys: rule("ask", **keys))
    | st.builds(lambda k, w: rule("allow", **k, waive=w), subjects, st.sampled_from(WAIVERS)),
    max_size=4,
)
commands = st.lists(st.sampled_from(COMMANDS), min_size=1, max_size=2).map("; ".join)
seeded = settings(
    max_examples=80,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@pytest.fixture
def verdicts(desk):
    """The verdicts on a command in every mode, with and without the sandbox."""
    desk.write("task.sh", "rm -r src; git add .\n")
    situations = [desk.situation(mode, sandboxed) for mode in Mode for sandboxed in (True, False)]
    sources = [
        Source("organisation", Tier.ORGANISATION),
        Source("user", Tier.USER),
        Source("workspace", Tier.USER, only_tightens=True),
    ]

    def of(command, *tiers):
        files = [
            load(source, "version = 1\n" + "\n".join(parts), BUILT_IN, str(desk.home))
            for source, parts in zip(sources, tiers, strict=False)
        ]
        policy = Policy(desk.machine, files[:2], circumstances=KIM).within(
            str(desk.workspace), files[2:]
        )
        found = [judge(command, situation, policy).verdict for situation in situations]
        assert not [verdict for verdict in found if "Ecluse failed" in verdict.reason]
        return found

    return of


def assert_no_looser(new, old):
    assert all(a.decision >= b.decision for a, b in zip(new, old, strict=True))


@seeded
@given(commands, rules, rules, bans, st.integers(0, 2))
def test_adding_a_ban_never_loosens(verdicts, command, organisation, user, ban, tier):
    tiers = [organisation, user, []]
    before = verdicts(command, *tiers)
    tiers[tier] = [*tiers[tier], ban]
    assert_no_looser(verdicts(command, *tiers), before)


@settings(seeded, max_examples=25)
@given(commands, rules, rules, trials)
def test_a_rule_on_trial_changes_no_verdict(verdicts, command, organisation, user, trial):
    assert verdicts(command, [*organisation, trial], user) == verdicts(command, organisation, user)


@pytest.mark.parametrize("keys", SUBJECTS, ids=str)
def test_no_exception_to_the_same_ban_in_a_lower_tier_lifts_it(verdicts, keys):
    def deciders(*tiers):
        everything = "; ".join(each for each in COMMANDS if each not in ("rm -rf /", "$(cat x)"))
        return [(verdict.decision, verdict.tier) for verdict in verdicts(everything, *tiers)]

    ban, allow = rule("ban", id="same", **keys), rule("allow", **keys, waive=WAIVERS[-1])
    assert (Decision.DENY, Tier.ORGANISATION) in deciders([ban])
    user = rule("ban", id="same", **keys | {"unless": [{"group": "sre"}, {"user": "kim"}]})
    local = rule("ban", id="same", **keys, enforce=False, expires="2030-01-01")
    assert deciders([ban], [user, allow], [local]) == deciders([ban])


@seeded
@given(commands, rules, rules, st.data())
def test_the_order_of_rules_is_irrelevant(verdicts, command, organisation, user, data):
    shuffled = [data.draw(st.permutations(tier)) for tier in (organisation, user)]
    assert verdicts(command, *shuffled) == verdicts(command, organisation, user)


@seeded
@given(commands, rules, rules, rules, st.sampled_from(["", "shell_as_file_access = false"]))
def test_no_lower_tier_lifts_a_higher_ban(verdicts, command, organisation, user, local, setting):
    workspace = [setting, *local]
    tiers = [organisation, user, workspace]
    whole = verdicts(command, *tiers)
    for count in range(3):
        for higher, verdict in zip(verdicts(command, *tiers[:count]), whole, strict=True):
            if higher.decision is Decision.DENY:
                assert verdict.decision is Decision.DENY
    assert_no_looser(whole, verdicts(command, organisation, user))


@seeded
@given(
    commands, st.sampled_from(["; ", " && ", " || ", " | ", "\n"]), commands, rules, st.booleans()
)
def test_appending_a_command_never_loosens(verdicts, first, joint, second, user, as_files):
    user = [f"shell_as_file_access = {str(as_files).lower()}", *user]
    assert_no_looser(verdicts(first + joint + second, [], user), verdicts(first, [], user))
