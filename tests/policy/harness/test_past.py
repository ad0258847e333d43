"""Reading past commands, replaying them, and suggesting rules from them."""

import pytest

from ecluse import audit
from ecluse.client import Delete, ListFolder, Move, Patch, Read, Search, ToolCall, Write
from ecluse.policy.harness.history import PastRequest, read_history
from ecluse.policy.harness.suggest import suggest
from ecluse.policy.loading.documents import DocumentError
from tests.support.daemon import daemon  # noqa: F401
from tests.support.policy import rule


@pytest.mark.parametrize(
    "text",
    [
        "#1700000000\nls\n#1700000001\nif a\nthen b; fi\n",
        ": 1700000000:0;ls\n: 1700000001:2;if a\\\nthen b; fi\n",
        "- cmd: ls\n  when: 1700000000\n- cmd: if a\\nthen b; fi\n  when: 1700000001\n",
        '{"command": "ls"}\n\n{"event": "opened"}\n{"command": "if a\\nthen b; fi", "x": 1}',
    ],
    ids=["bash", "zsh", "fish", "json"],
)
def test_histories(text):
    assert read_history("h", text) == [PastRequest("ls"), PastRequest("if a\nthen b; fi")]


@pytest.mark.parametrize("end", ["\r\n", "\r"])
@pytest.mark.parametrize("line", ["git push", '{"command": "git push", "mode": "AUTO"}'])
def test_a_history_as_other_systems_save_it(desk, line, end):
    desk.user(rule("ban", command="git push"))
    desk.write("history", "\ufeff" + (line + end) * 2)
    assert "2 of 2 verdicts change" in desk.cli("policy", "replay", "history").stdout


def test_a_bad_json_line_is_named():
    with pytest.raises(DocumentError, match=r"h\.jsonl:2"):
        read_history("h.jsonl", '{"command": "ls"}\n{"command": 1}')


def test_replay_groups_changes_by_rule(desk):
    desk.user(rule("ban", id="old", command="deploy"))
    desk.write("new.toml", "version = 1\n" + rule("ban", id="no-push", command="git push"))
    desk.write("history", "git push\nls\ngit push\nenv git push -f\ndeploy\n")
    assert desk.cli("policy", "replay", "history", "--user", "new.toml").stdout.splitlines() == [
        "user rule no-push: 3 ask -> deny",
        "      2  git push",
        "      1  env git push -f",
        "without the user rule old: 1 deny -> ask",
        "      1  deploy",
        "4 of 5 verdicts change: 3 stricter, 1 looser",
    ]


def test_a_policy_file_is_never_taken_for_a_history(desk):
    desk.write("new.toml", "version = 1\n" + rule("ban", command="git push"))
    shown = desk.cli("policy", "replay", "new.toml", "-", stdin="git push\n").stdout
    assert shown.endswith("1 of 1 verdicts change: 1 stricter, 0 looser\n")


def test_file_requests_and_tool_calls_are_replayed(daemon):  # noqa: F811
    (daemon.workspace / "db").mkdir()
    for name in ("db/a.sql", "b.sql"):
        (daemon.workspace / name).write_text("x")
    session = daemon.open(mode="auto")
    reads = [Read("db/a.sql"), ListFolder("db"), Search("x"), Delete("b.sql")]
    edits = [Write("db/a.sql", ""), Patch("db/a.sql"), Move("b.sql", "db/a.sql"), Move("db", "c")]
    for request in [*reads, *edits, Delete("db", recursive=True)]:
        daemon.agent.check(session, file=request)
    daemon.agent.check(session, tool=ToolCall("send"))
    bans = rule("ban", path="db/a.sql", access="write") + rule("ban", tool="send")
    (daemon.workspace / "new.toml").write_text(f"version = 1\n{bans}")
    (daemon.workspace / "log.jsonl").write_text(daemon.cli("log", "--json").stdout)
    for history in ([], ["log.jsonl"]):
        assert "0 of 10 verdicts" in daemon.cli("policy", "replay", *history).stdout
        shown = daemon.cli("policy", "replay", "new.toml", *history).stdout
        assert "1  Move b.sql to db/a.sql" in shown
        assert "6 of 10 verdicts change: 6 stricter" in shown


def test_replay_and_suggest_read_the_audit_trail(desk):
    trail = audit.AuditTrail()
    for operation in "abc":
        known = {"session": "s", "operation": operation, "workspace": str(desk.workspace)}
        request = {"tool": audit.COMMAND, "command": "npm test", "mode": "auto", "verdict": "ask"}
        trail.append(audit.Record(event=audit.Event.DECISION, **known, **request))
        trail.append(audit.Record(event=audit.Event.ANSWER, answer=audit.Answer.ACCEPTED, **known))
    trail.close()
    suggested = desk.cli("policy", "suggest").stdout
    assert (
        '# would have saved 3 prompts\n[[allow]]\ncommand = "npm test"\nexact = true' in suggested
    )
    assert not desk.user_file.exists()
    desk.write(desk.user_file, suggested)
    assert "user rule npm test: 3 ask -> allow" in desk.cli("policy", "replay").stdout


@pytest.mark.parametrize(
    ("accepted", "rejected", "expected"),
    [
        (["make lint"] * 2 + ["make docs"], [], {"make lint": 2}),
        (["pytest -q a.py", "pytest -q b.py | tail"], [], {"pytest -q *": 2}),
        (["python x.py 1", "python x.py 2"], [], {"python x.py *": 2}),
        (["git commit -m a", "git commit -m b"], [], {"git commit -m *": 2}),
        (["lint && test-all"] * 2, [], {"lint": 2, "test-all": 2}),
        (["python a.py", "python b.py", "npm run a", "npm run b", "curl a.b", "curl c.d"], [], {}),
        (["rm -r src", "cat .env", "sudo ls", "lint && git push"] * 2, [], {}),
        (["pytest a.py", "pytest b.py"], ["pytest c.py"], {}),
    ],
)
def test_suggestions_are_narrow(desk, accepted, rejected, expected):
    history = [PastRequest(command, answer="accepted") for command in accepted]
    history += [PastRequest(command, answer="rejected") for command in rejected]
    found = suggest(history, desk.store, desk.situation(), minimum=2)
    assert {entry.command: saved for entry, saved in found} == expected
