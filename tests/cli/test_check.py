import json
import socket
import subprocess
import sys

import pytest

from ecluse.cli.explain import explain
from tests.support.policy import desk, rule  # noqa: F401


@pytest.fixture
def cli(desk):  # noqa: F811
    desk.user(rule("ban", id="no-push", command="git push"), rule("ask", command="wc"))
    return desk.cli


@pytest.mark.parametrize(("command", "status"), [("ls", 0), ("rm -r src", 3), ("git push", 4)])
def test_the_exit_status_tells_the_decision(cli, command, status):
    assert cli("check", "--mode", "auto", command).returncode == status


def test_words_after_two_dashes_are_one_programs_arguments(cli):
    assert cli("check", "--mode", "auto", "--", "echo", "-n", "a; git push").returncode == 0
    assert cli("check", "--mode", "auto", "--", "git", "push", "-f").returncode == 4


@pytest.mark.parametrize("words", [["ls", "-la"], ["git", "push"]])
def test_an_unquoted_command_gets_a_hint(cli, words):
    done = cli("check", *words)
    assert (done.returncode, "ecluse check 'ls -la'" in done.stderr) == (2, True)


def test_json_in_the_default_mode(cli):
    answer = json.loads(cli("check", "--json", "ls; rm -r src").stdout)
    assert (answer["verdict"], answer["mode"]) == ("ask", "manual")
    assert [(f["flag"], f["span"][1]) for f in answer["findings"]] == [("recursive-delete", 13)]


def test_without_a_sandbox_contained_asks(cli):
    assert cli("check", "--mode", "contained", "mystery", ECLUSE_SANDBOX="none").returncode == 3


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_secret_in_the_command_is_masked(cli, options):
    token = "ghp_" + "a1B2c3" * 6
    shown = cli("check", *options, f"cat ../{token}").stdout
    assert "outside-workspace" in shown
    assert token[4:] not in shown


def test_a_deep_check_shows_the_change_without_making_it(cli, desk):  # noqa: F811
    preview = json.loads(cli("check", "--deep", "--json", "echo hi > a").stdout)["preview"]
    assert preview["unavailable"] or "+hi" in preview["diff"]
    assert not (desk.workspace / "a").exists()
    assert "never previewed" in cli("check", "--deep", "git push").stdout


def test_a_bad_workspace_is_named(cli):
    done = cli("check", "--workspace", "/", "ls")
    assert done.returncode == 2
    assert "/ cannot be a workspace" in done.stderr


def test_a_batch_answers_every_line_and_goes_on_past_bad_ones(cli):
    requests = [
        {"command": "mystery", "mode": "contained"},
        {"command": "git push"},
        {"command": "wc", "mode": "auto"},
        {"command": "ls\0"},
        {"command": "ls", "mode": "fast"},
        {"command": "ls", "workspace": "/"},
        {"command": 1},
    ]
    lines = "\ufeff" + "\r\n".join(map(json.dumps, requests)) + '\n\n{"broken\n' + "[" * 9999
    done = cli("check", "--batch", stdin=lines, ECLUSE_SANDBOX="none")
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert [answer["verdict"] for answer in answers] == ["allow", "deny", "ask"] + ["deny"] * 6
    assert [answer["tier"] for answer in answers] == [None, "user"] + [None] * 7
    assert (answers[0]["flags"], answers[3]["flags"]) == (["unknown"], ["unparsed"])
    assert answers[0]["micros"] > 0


def test_check_imports_nothing_heavy():
    program = "import sys, ecluse.cli.check; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"grpc", "rich", "asyncio", "wcmatch", "sqlite3"} & set(modules)


def underlined(command, verdict):
    """The text above each underline, with the label beside it."""
    found, above = [], ""
    for line in explain(command, verdict).splitlines():
        if "^" in line:
            found.append((above[line.index("^") : line.rindex("^") + 1], line.split("^ ")[1]))
        else:
            above = line
    return found


@pytest.mark.parametrize("before", ["ls; ", "ls\n\t", "echo '\x1b[2J'; ", f"echo {'x' * 500}; "])
def test_findings_and_the_rule_are_underlined(desk, cli, monkeypatch, before):  # noqa: F811
    monkeypatch.setenv("NO_COLOR", "1")
    command = f"{before}git push; ls"
    marks = underlined(command, desk.verdict(command))
    assert ("git push", "user rule no-push") in marks
    assert any(text == "git push" and label.startswith("git-push: ") for text, label in marks)
    assert "\x1b" not in explain(command, desk.verdict(command))


def test_autonomous_asks_about_a_port_only_if_the_machine_uses_it(cli):
    def answer(command):
        line = json.dumps({"command": command, "mode": "autonomous"})
        found = json.loads(cli("check", "--batch", stdin=line).stdout)
        return found["verdict"], found["flags"]

    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f"curl localhost:{server.getsockname()[1]}"
        assert answer(command) == ("ask", ["network"])
    assert answer(command) == ("allow", ["network"])
    assert answer(f"{command} example.com")[0] == "ask"
