import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ecluse.policy.harness.disguise import disguises
from ecluse.policy.harness.runner import run_suite, unreached
from ecluse.policy.harness.suite import Suite
from ecluse.policy.loading.documents import DocumentError
from tests.support.daemon import daemon  # noqa: F401
from tests.support.policy import rule

EXAMPLES = sorted((Path(__file__).parents[3] / "examples/policies").glob("*.suite.toml"))
POLICY = "version = 1\n" + rule("ban", id="no-push", command="git push") + rule("ask", host="a.b")


def suite(desk, *cases, head='organisation = "org.toml"\n'):
    desk.write("org.toml", POLICY)
    return str(desk.write("a.suite.toml", head + "".join(rule("case", **case) for case in cases)))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_pass_in_disguise_and_reach_every_rule(path):
    report = run_suite(Suite(str(path)), disguise=True)
    assert [result for result in report.results if result.failures] == []
    assert unreached([report]) == []


def test_each_expectation_can_fail(desk):
    push = {"command": "git push", "expect": "deny"}
    wrong = [
        {"expect": "ask"},
        {"tier": "user"},
        {"rule": "x"},
        {"flags": ["secret"]},
        {"flags": []},
    ]
    right = {"tier": "organisation", "rule": "no-push", "flags": ["git-push"]}
    report = run_suite(Suite(suite(desk, *(push | keys for keys in [*wrong, right]))))
    assert [bool(result.failures) for result in report.results] == [True] * 5 + [False]
    assert report.results[0].failures[0] == "expected ask, got deny"


def test_a_suite_as_people_type_it(desk):
    push = {"Command": "git push", "mode": "AUTO", "expect": "Deny", "tier": "Organisation"}
    found = {"rule": "No-Push", "flags": "GIT-PUSH"}
    read = {"command": "grep -r x .", "mode": "auto", "sandboxed": "false", "expect": "ASK"}
    head = 'ORGANISATION = "org.toml"\nfiles = ["src/", "src/.env"]\n'
    report = run_suite(Suite(suite(desk, push | found, read, head=head)))
    assert [result.failures for result in report.results] == [(), ()]


def test_a_suite_ignores_this_machine_and_runs_nothing(desk, monkeypatch):
    desk.user(rule("ban", command="touch"))
    monkeypatch.setenv("ECLUSE_ORG_POLICY", str(desk.user_file))
    case = {"command": f"touch {desk.folder}/ran", "mode": "skip", "expect": "allow"}
    assert run_suite(Suite(suite(desk, case))).results[0].failures == ()
    assert not (desk.folder / "ran").exists()


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ('[[case]]\ncommand = "ls"\nexpect = "alow"', 3, "did you mean `allow`"),
        ('[[case]]\ncommand = "ls"\nexpect = "ask"\nteir = "user"', 4, "did you mean `tier`"),
        ('\n[[case]]\nexpect = "ask"', 2, "exactly one of"),
        ('[[case]]\npath = "a"\nexpect = "ask"', 1, "go together"),
        ('[[case]]\ncommand = "ls"\nexpect = "ask"\ncwd = ".."', 4, "outside the workspace"),
        ("case = []", 1, "no cases"),
        ('user = "gone.toml"\n[[case]]\ncommand = "ls"\nexpect = "ask"', None, "cannot be read"),
        ('[files]\n"../../x" = ""\n[[case]]\ncommand = "ls"\nexpect = "ask"', 2, "must lie in"),
        (
            '[symlinks]\nup = "../.."\n"up/x" = "y"\n[[case]]\ncommand = "ls"\nexpect = "ask"',
            3,
            "must lie in",
        ),
    ],
)
def test_a_broken_suite_says_where(desk, text, line, message):
    with pytest.raises(DocumentError, match=message) as raised:
        run_suite(Suite(str(desk.write("a.toml", text))))
    assert raised.value.problems[0].line == line


def test_the_command_reports_failures_unreached_rules_and_junit(desk):
    cases = [{"command": "git push", "expect": "deny"}, {"command": "ls <a", "expect": "deny"}]
    done = desk.cli("policy", "test", suite(desk, *cases), "gone.toml", "--junit", "out.xml")
    assert done.returncode == 1
    assert "a.suite.toml:5: ls <a [manual]\n     expected deny, got ask" in done.stdout
    assert "no case reached:\n     ask a.b" in done.stdout
    totals = ElementTree.parse(desk.workspace / "out.xml").getroot().attrib
    assert totals == {"tests": "3", "failures": "1", "errors": "1"}
    assert desk.cli("policy", "test", suite(desk, cases[0])).returncode == 0


def test_disguises_find_a_ban_that_goes_by_spelling(desk):
    path = suite(desk, {"command": "git push -f origin", "expect": "deny"})
    desk.write("org.toml", "version = 1\n" + rule("ban", command="git push -f *", exact=True))
    [result] = run_suite(Suite(path), disguise=True).results
    assert "this disguise gets ask: git push origin -f" in result.failures


def test_bash_runs_the_same_command_under_every_disguise(tmp_path):
    stand_ins = {"probe": 'echo "$*" >> "$LOG"', "sudo": 'shift $(($# - 3)); exec "$@"'}
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    spellings = [each for each in disguises("probe one 'a b'") if "bin/probe" not in each]
    assert len(spellings) >= 60
    for number, spelling in enumerate(spellings):
        log = tmp_path / f"log{number}"
        environment = {"PATH": f"{tmp_path}:/usr/bin:/bin", "LOG": str(log)}
        subprocess.run(["bash", "-c", spelling], env=environment, cwd=tmp_path, capture_output=True)
        assert log.read_text() == "one a b\n", spelling


def test_pytest_collects_suites(desk):
    suite(desk, {"command": "git push", "expect": "deny"}, {"command": "ls", "expect": "deny"})
    plugin = ["-p", "ecluse.policy.harness.pytest_plugin", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *plugin, "--ecluse-disguise"],
        cwd=desk.workspace,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert "1 failed, 1 passed" in done.stdout
    assert "expected deny, got ask" in done.stdout


def test_a_live_daemons_own_policy_is_what_is_tested(desk, daemon):  # noqa: F811
    path = suite(
        desk,
        {"command": "deploy", "expect": "deny", "tier": "user"},
        {"command": "git push", "mode": "skip", "expect": "allow"},
        {"command": "pytest", "mode": "auto", "profile": "python", "expect": "allow"},
        {"path": ".env", "access": "write", "expect": "ask", "flags": ["secret"]},
        {"tool": "mail", "expect": "ask"},
    )
    daemon.policy("version = 1\n" + rule("ban", command="deploy"))
    done = daemon.cli("policy", "test", "--daemon", path)
    assert (done.returncode, done.stdout) == (0, "5 passed, 0 failed\n"), done.stderr
