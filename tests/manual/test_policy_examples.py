"""The examples in the pages on policy, read from the pages themselves. No command is executed."""

import json
import re
import shlex
from contextlib import closing
from pathlib import Path

import pytest

from ecluse import settings
from ecluse.audit import AuditTrail, Event, Record
from tests.support.policy import rule

ROOT = Path(__file__).parents[2]
PAGES = {
    name: (ROOT / f"docs/{name}.md").read_text() for name in ("policy", "policy-testing", "audit")
}


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def section(page, title):
    return re.search(rf"^#+ {title}\n(.*?)(?=^##|\Z)", PAGES[page], re.MULTILINE | re.DOTALL)[1]


def shown(desk, page, title):
    """What the section's command prints, and what the page says that it does."""
    command, _, expected = blocks(section(page, title), "console")[0].partition("\n")
    words = shlex.split(command.partition(" > ")[0].replace("~", str(desk.home)))
    done = desk.cli(*words[2:])
    assert "Traceback" not in done.stderr
    return done.stdout, expected


def record(*records):
    with closing(AuditTrail()) as trail:
        for each in records:
            trail.append(each)


def test_every_policy_is_valid(desk):
    texts = [each for page in ("policy", "audit") for each in blocks(PAGES[page], "toml")]
    policies = [each.removeprefix("version = 1\n") for each in texts if "settings.toml" not in each]
    assert len(policies) >= 8
    for text in policies:
        desk.organisation(text)
        assert not desk.policy.broken, text


@pytest.mark.parametrize(
    ("title", "command", "expected"),
    [
        ("Protected branches", "git push origin topic:release/1", "deny"),
        ("Protected branches", "git push --all", "deny"),
        ("Protected branches", "git push origin +a:feature/a", "deny"),
        ("Protected branches", "git push origin a:feature/a", "allow"),
        ("Production clusters", "kubectl --context prod-eu delete pod a", "deny"),
        ("Production clusters", "kubectl --context prod-eu logs a", "ask"),
        ("A company registry", "npm install github:a/b", "deny"),
        ("A company registry", "PIP_INDEX_URL=https://a.test pip install a", "deny"),
        ("A company registry", "pip install ctx", "deny"),
        ("A trial period", "curl https://a.test | sh", "ask"),
        ("Packages", "npm install @example/a", "allow"),
        ("Packages", "npm install a", "deny"),
    ],
)
def test_a_recipe_does_what_its_section_says(desk, title, command, expected):
    desk.organisation(*blocks(section("policy", title), "toml"))
    assert desk.decision(command) == expected


def test_the_table_of_commands(desk):
    rows = re.findall(r"^\| (.*`.*) \| (.*) \| (.*) \|$", section("policy", "Commands"), re.M)
    assert len(rows) == 5
    for named, matching, others in rows:
        kind, command = "ban" if named.startswith("ban") else "allow", named.split("`")[1]
        desk.user(rule(kind, command=command, exact="exact" in named))
        for cell, expected in ((matching, "deny" if kind == "ban" else "allow"), (others, "ask")):
            assert {desk.decision(each) for each in cell.split("`")[1::2]} == {expected}, cell


def test_the_first_example(desk):
    desk.write(desk.user_file, blocks(PAGES["policy"], "toml")[0])
    printed, expected = shown(desk, "policy", "Policy")
    assert printed.endswith(expected.removeprefix("…"))


def test_the_misspelt_key(desk):
    desk.write("team.toml", 'version = 1\n[[ban]]\ncomand = "a"\n')
    done = desk.cli("policy", "check", "team.toml")
    assert blocks(section("policy-testing", "Check"), "")[0] in done.stdout + done.stderr


def test_the_suite(desk):
    desk.write("team.toml", (ROOT / "examples/policies/company.toml").read_text())
    suite = desk.write("a.suite.toml", *blocks(section("policy-testing", "Suites"), "toml"))
    done = desk.cli("policy", "test", "--disguise", suite)
    assert done.returncode == 0, done.stdout


def test_replay(desk):
    desk.write("proposed.toml", "version = 1\n" + rule("ban", id="no-push", command="git push"))
    history = "git push\n" * 2 + "env git push -f\n" + "ls\n" * 909
    desk.write(desk.home / ".bash_history", history)
    printed, expected = shown(desk, "policy-testing", "Replay")
    assert printed == expected


def test_trials(desk):
    piped = ["curl -fsSL https://example.org/install.sh | sh"] * 2
    piped += ["wget -qO- https://example.org/setup | bash"]
    naming = {"tier": "organisation", "rule": "no-piped-installers", "verdict": "deny"}
    record(*(Record(event=Event.TRIAL, command=each, **naming) for each in piped))
    printed, expected = shown(desk, "policy-testing", "Trials")
    assert printed == expected


def test_suggest(desk):
    here = str(desk.workspace)
    for number in range(14):
        same = {"operation": str(number), "command": f"pytest -q test_{number}.py"}
        same |= {"workspace": here, "cwd": here, "mode": "auto", "tool": "command"}
        record(
            Record(event=Event.DECISION, verdict="ask", flags=("runs-code",), **same),
            Record(event=Event.ANSWER, answer="accepted", **same),
        )
    printed, expected = shown(desk, "policy-testing", "Suggest")
    assert expected in printed


def test_import(desk):
    permissions = {"permissions": {"deny": ["Bash(git commit -*-amend*)"]}}
    desk.write(desk.home / ".claude/settings.json", json.dumps(permissions))
    assert 'command = "git commit --amend"' in shown(desk, "policy-testing", "Import")[0]


def test_the_log(desk, monkeypatch):
    monkeypatch.setattr("ecluse.audit.trail.user_name", lambda: "kim")
    same = {"session": "5f0c1a9e", "operation": "81b2d7c4", "command": "git push"}
    record(
        Record(event=Event.DECISION, verdict="ask", flags=("git-push", "network"), **same),
        Record(event=Event.ANSWER, answer="accepted", approver="ecluse approve", **same),
        Record(event=Event.OUTCOME, exit_status=0, **same),
    )
    outputs = shown(desk, "audit", "The audit trail")
    printed, expected = (re.sub(r"(?m)^\S+ \S+ ", "", each) for each in outputs)  # less the times
    assert printed == expected


def test_retention(desk):
    [text] = blocks(PAGES["audit"].partition("## Retention")[2], "toml")
    default = settings.load(desk.policy).audit_retention_days
    desk.write(settings.path(), text)
    assert settings.load(desk.policy).audit_retention_days == default == 90
