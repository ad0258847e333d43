"""Reading past commands, replaying them, and suggesting rules from them."""

import pytest

from ecluse import audit
from ecluse.policy.documents import DocumentError
from ecluse.policy.harness.history import Past, read_history
from ecluse.policy.harness.suggest import suggest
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
    for data in (text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig")):
        assert read_history("h", data) == [Past("ls"), Past("if a\nthen b; fi")]


def test_a_bad_json_line_is_named():
    with pytest.raises(DocumentError, match=r"h\.jsonl:2"):
        read_history("h.jsonl", b'{"command": "ls"}\n{"command": 1}')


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
    history = [Past(command, accepted=command in accepted) for command in accepted + rejected]
    found = suggest(history, desk.store, desk.situation(), minimum=2)
    assert {entry.command: saved for entry, saved in found} == expected
