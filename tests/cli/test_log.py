import json
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner

from ecluse.audit import Answer, AuditTrail, Event, Record
from ecluse.cli.main import main
from ecluse.client import Write
from tests.support.daemon import Daemon

PUSH = {"session": "aaaa", "operation": "op1", "workspace": "/w", "command": "git push"}


@pytest.fixture
def trail(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name.removeprefix("XDG_").split("_")[0].lower()))
    with closing(AuditTrail()) as trail:
        trail.append(Record(event=Event.DECISION, verdict="ask", flags=("git-push",), **PUSH))
        trail.append(Record(event=Event.ANSWER, answer=Answer.ACCEPTED, message="Go on", **PUSH))
        trail.append(Record(event=Event.OUTCOME, exit_status=0, **PUSH))
        hostile = "echo \x1b[2J\u202e\nforged"
        trail.append(Record(event=Event.DECISION, session="bbbb", verdict="allow", command=hostile))
        yield trail


def log(*arguments):
    return CliRunner().invoke(main, ["log", *arguments], catch_exceptions=False)


def test_one_safe_line_for_each_entry(trail):
    assert [" ".join(line.split()[2:]) for line in log().stdout.splitlines()] == [
        "aaaa op1 ask git push (git-push)",
        "aaaa op1 accepted git push (Go on)",
        "aaaa op1 exit 0 git push",
        r"bbbb allow echo \x1b[2J\u202e\nforged",
    ]


@pytest.mark.parametrize(
    ("arguments", "numbers"),
    [
        ("", [1, 2, 3, 4]),
        ("-n 2", [3, 4]),
        ("op1", [1, 2, 3]),
        ("bb", [4]),
        ("--session aa --event answer --event OUTCOME", [2, 3]),
        ("--verdict ask --flag git-push --workspace /w/", [1]),
        ("--grep FORGED --since 1h", [4]),
        ("--until 2001-01-01", []),
    ],
)
def test_filters_and_export(trail, arguments, numbers):
    output = log("--json", *arguments.split()).stdout
    assert output.isascii()
    assert [json.loads(line)["number"] for line in output.splitlines()] == numbers


@pytest.mark.parametrize("arguments", ["--since soon", "--diff --json", "--verify -f", "--event x"])
def test_bad_usage(trail, arguments):
    assert log(*arguments.split()).exit_code == 2


def test_verifying(trail):
    assert (log("--verify").exit_code, "4 entries" in log("--verify").stdout) == (0, True)
    with closing(sqlite3.connect(trail.path)) as database:
        database.executescript("UPDATE entries SET record = 'x' WHERE number = 2")
    assert (log("--verify").exit_code, "Entry 2" in log("--verify").stdout) == (1, True)
    assert json.loads(log("--verify", "--json").stdout)["problems"] == ["Entry 2 was altered."]
    assert "Entry 2 of the audit trail is damaged" in log().stderr


def test_following(trail):
    arguments = [sys.executable, "-m", "ecluse", "log", "-f", "-n", "1", "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as follower:
        try:
            assert json.loads(follower.stdout.readline())["number"] == 4
            trail.append(Record(event=Event.CLOSED))
            assert json.loads(follower.stdout.readline())["event"] == "closed"
        finally:
            follower.send_signal(signal.SIGTERM)


def test_diffs_of_what_a_daemon_did_after_it_has_stopped(tmp_path):
    with Daemon(tmp_path) as daemon:
        (daemon.workspace / "sub").mkdir()
        parent = daemon.open("auto")
        child = daemon.open(parent_id=parent, workspace=str(daemon.workspace / "sub"))
        daemon.agent.access_file(parent, Write("top", "parent\n"))
        daemon.agent.access_file(child, Write("f", "one\n"))
        last = daemon.agent.access_file(child, Write("f", "one\nPASSWORD=hunter2\n")).permit

    def diff(*arguments):
        return daemon.cli("log", "--diff", *arguments).stdout

    assert "+parent\n" in diff(parent)
    assert diff(last.operation_id[:8]).endswith(" one\n+PASSWORD=•••••••\n")
    assert diff() == diff(last.operation_id)
    assert diff("--session", child[:8]).endswith("+one\n+PASSWORD=•••••••\n")


def test_a_diff_needs_an_id_that_names_one_thing(trail):
    trail.append(Record(event=Event.DECISION, session="bbbb", operation="op2"))
    assert "Several ids" in log("--diff", "op").stderr
    assert "No operation" in log("--diff").stderr
    assert "No id" in log("--diff", "zz").stderr


def test_a_new_default_mode_is_shown_without_a_session(trail):
    trail.append(Record(event=Event.MODE, mode="auto"))
    assert log("-n", "1").stdout.split()[2:] == ["mode", "auto"]


def test_an_answer_with_a_message_reads_as_one_note(trail):
    who = {"approver": "claude", "approver_user": "kim", "message": "Not now."}
    trail.append(Record(event=Event.ANSWER, answer=Answer.REJECTED, **who, **PUSH))
    assert re.search(r"git push  \(Not now, by \S+ in claude\)$", log().stdout)
