"""Rules and grants that hold only in some workspaces, for some people or until some day."""

from datetime import date

import pytest

from ecluse.policy.loading import store
from ecluse.policy.rules.conditions import Circumstances
from tests.support.policy import rule


def granted(policy):
    return [grant.name for grant in policy.standing_grants]


def test_grants_go_to_the_workspaces_that_they_name(desk):
    desk.organisation(rule("grant", grants="host:wiki.example.com"))
    desk.user(
        rule("grant", workspace=str(desk.workspace), grants=["read:.env", " port:5432"]),
        rule("grant", workspace="~/elsewhere", grants="port:1"),
        rule("grant", grants="port:2", expires="2001-01-01"),
    )
    assert granted(desk.policy) == ["host:wiki.example.com", "read:.env", "port:5432"]
    assert granted(desk.store.policy(f"{desk.workspace}-two")) == ["host:wiki.example.com"]


def test_a_file_that_only_tightens_grants_nothing(desk):
    desk.local(rule("grant", grants="read:.env"))
    assert granted(desk.policy) == []
    assert "its grants never take effect" in desk.cli("policy", "check").stdout


@pytest.mark.parametrize(
    ("workspace", "expected"),
    [("workspace", "deny"), ("**/work*", "deny"), (["~/a", "/"], "deny"), ("~/code", "allow")],
)
def test_a_rule_holds_in_its_workspaces(desk, workspace, expected):
    desk.user(rule("ban", command="ls", workspace=workspace))
    assert desk.decision("ls") == expected


def test_every_value_of_a_list_counts(desk):
    desk.user(
        rule("ban", command=["ls", "git push"]),
        rule("ban", path=["a.txt", "src/b"]),
        rule("ban", host=["a.test", "b.test"]),
    )
    for command in ("ls", "git push", "cat a.txt", "touch src/b", "curl a.test", "curl b.test"):
        assert desk.decision(command) == "deny"
    assert desk.decision("cat src/app.py") == "allow"


def test_a_rule_ends_after_its_last_day_with_no_change_to_the_file(desk, monkeypatch):
    desk.user('[[ban]]\ncommand = "ls"\nexpires = 2031-06-30')
    now = [date(2031, 6, 30), 600]
    monkeypatch.setattr(store.time, "time", lambda: now[1])
    desk.store = store.PolicyStore(
        desk.machine, [], circumstances=lambda: Circumstances("kim", frozenset(), now[0])
    )
    assert desk.decision("ls") == desk.decision("ls") == "deny"
    now[:] = date(2031, 7, 1), 660
    assert desk.decision("ls") == "allow"


def test_no_lower_tier_gives_back_lasting_answers(desk):
    desk.organisation("lasting_answers = false\nallow_command = false")
    desk.user("lasting_answers = true\nallow_command = true")
    assert not desk.policy.lasting_answers and not desk.policy.allow_command
    assert desk.policy.file_refusing("allow_command").path == str(desk.organisation_file)
