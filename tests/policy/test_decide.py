import pytest

from ecluse.api.verdict import Decision, Mode, Tier
from ecluse.policy import judge as judging
from ecluse.policy.decide import decide
from ecluse.policy.judge import judge, judge_files, judge_tool
from ecluse.policy.table import RequestKind
from ecluse_classifiers.analysis import Access, Analysis, Extent, Finding, Flag, Resource, Use
from tests.support.policy import rule


def row(desk, command, **options):
    return " ".join(desk.decision(command, mode, **options) for mode in Mode)


def test_modes_decisions_and_tiers_compare_by_rank():
    assert " ".join(sorted(Mode)) == "plan manual allowlist auto contained autonomous skip"
    assert max(Decision) is Decision.DENY
    assert Tier.USER < Tier.ORGANISATION <= Tier.ORGANISATION < Tier.SYSTEM


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat src/app.py 2>/dev/null", "allow ask allow allow allow allow allow"),
        ("echo hi > a.txt", "deny ask ask allow allow allow allow"),
        ("listed --all", "deny ask allow allow allow allow allow"),
        ("python src/app.py && mystery", "deny ask ask ask allow allow allow"),
        ("git add .", "deny ask ask ask allow allow allow"),
        ("mystery && git add .", "deny ask ask ask ask allow allow"),
        ("rm -r src", "deny ask ask ask ask allow allow"),
        ("cat ../other/notes.txt", "ask ask ask ask ask ask allow"),
        ("cat ../other/notes.txt > copy", "deny ask ask ask ask ask allow"),
        ("wc src/app.py", "ask ask ask ask ask ask allow"),
        ("user-asked", "deny ask ask ask ask ask allow"),
        ("organisation-asked", "deny ask ask ask ask ask ask"),
        ("user-banned", "deny deny deny deny deny deny allow"),
        ("organisation-banned", "deny deny deny deny deny deny deny"),
        ("rm -rf /", "deny deny deny deny deny deny deny"),
        ("echo 'open", "deny deny deny deny deny deny deny"),
        ("listed > out.txt", "deny ask ask allow allow allow allow"),
        ("listed | cat", "deny ask allow allow allow allow allow"),
        ("listed; mystery", "deny ask ask ask allow allow allow"),
    ],
)
def test_the_mode_table(desk, command, expected):
    desk.organisation(
        rule("ban", command="organisation-banned"), rule("ask", command="organisation-asked")
    )
    desk.user(
        rule("allow", command="listed"),
        rule("allow", command="user-asked"),
        rule("ask", command="user-asked"),
        rule("ask", command="wc"),
        rule("ban", command="user-banned"),
    )
    assert row(desk, command) == expected


@pytest.mark.parametrize(
    ("access", "path", "expected"),
    [
        (Access.READ, "src/app.py", "allow allow allow allow allow allow allow"),
        (Access.WRITE, "src/app.py", "deny ask ask allow allow allow allow"),
        (Access.READ, ".env", "ask ask ask ask ask ask allow"),
        (Access.WRITE, "../other/x", "deny ask ask ask ask ask allow"),
        (Access.WRITE, "../home/.config/ecluse/policy.toml", "deny deny deny deny deny deny deny"),
    ],
)
def test_file_requests(desk, access, path, expected):
    accesses = [(access, f"{desk.workspace}/{path}", Extent.ONE)]
    verdicts = [judge_files(accesses, desk.situation(mode), desk.policy).verdict for mode in Mode]
    assert " ".join(verdict.decision for verdict in verdicts) == expected


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        ("mcp__mail__send", "deny ask ask ask ask ask allow"),
        ("pytest", "deny ask ask ask ask ask allow"),
        ("mcp__docs__search", "deny ask allow allow allow allow allow"),
        ("mcp__docs__erase", "deny deny deny deny deny deny allow"),
    ],
)
def test_other_tools(desk, tool, expected):
    desk.user(
        rule("allow", tool="mcp__docs__*"),
        rule("ban", tool="mcp__docs__erase"),
        rule("allow", command="*"),
    )
    verdicts = [judge_tool(tool, desk.situation(mode), desk.policy).verdict for mode in Mode]
    assert " ".join(verdict.decision for verdict in verdicts) == expected


def test_without_the_full_sandbox_contained_decides_as_auto(desk):
    assert row(desk, "mystery", sandboxed=False) == "deny ask ask ask ask ask allow"
    reason = desk.verdict("sudo true", "contained").reason
    assert "sandbox" not in reason
    reason = desk.verdict("mystery", "contained", sandboxed=False).reason
    assert reason.endswith("asks about that, since it would run outside the full sandbox.")
    reason = desk.verdict("git commit -m x", "contained", sandboxed=False).reason
    assert reason.endswith("commit. The contained mode asks about that.")


def test_proved_commands_need_not_count_as_file_access(desk):
    desk.user("shell_as_file_access = false", *(rule("allow", command=c) for c in ("ls", "touch")))
    assert row(desk, "cat src/app.py") == "deny ask ask ask allow allow allow"
    assert row(desk, "cat ../other/notes.txt") == "deny ask ask ask ask ask allow"
    assert row(desk, "ls") == "deny ask allow allow allow allow allow"
    assert row(desk, "touch a") == "deny ask ask allow allow allow allow"
    assert desk.decision("ls; cat src/app.py") == desk.decision("ls > out") == "ask"


@pytest.mark.parametrize("command", ["git $(cat x)", "$(cat x) push", "rm -rf $(cat x)"])
def test_what_may_be_banned_is_left_to_a_sandbox_or_else_not_let_through(desk, command):
    desk.organisation(rule("ban", command="git push"))
    desk.user(rule("allow", command="git"), rule("allow", command="rm", waive=["recursive-delete"]))
    assert desk.decision(command, "auto", sandboxed=False) == "ask"
    assert desk.decision(command, "skip", sandboxed=False) == "deny"
    assert desk.decision(command, "skip") == "allow"
    assert desk.decision(f"sudo {command}", "skip") == "deny"


@pytest.mark.parametrize("command", ["mystery $(cat x)", "git log $(cat x)", "echo $(cat x)"])
def test_what_is_merely_unknown_trips_no_ban(desk, command):
    desk.organisation(rule("ban", command="git push"), rule("ban", flag="git-push"))
    assert desk.decision(command, "skip", sandboxed=False) == "allow"


def test_in_contained_a_script_counts_only_for_bans_and_what_the_sandbox_stops(desk):
    desk.user(rule("ban", command="deploy"))
    for line, expected in [("rm -r src", "allow"), ("curl example.com", "ask"), ("deploy", "deny")]:
        desk.write("task.sh", f"{line}\n")
        assert desk.decision("bash task.sh", "contained") == expected


def test_opaque_code_never_shares_a_waived_git_write_unasked(desk):
    desk.user(rule("allow", command="git add"))
    assert desk.decision("mystery && git add .", "contained") == "ask"


def test_the_verdict_names_the_highest_rule_with_its_advice(desk):
    desk.user(rule("ban", id="a", command="git"))
    desk.organisation(rule("ban", id="z", command="git push", reason="No.", instead="Ask Kim."))
    verdict = desk.verdict("ls; git push")
    assert (verdict.rule, verdict.tier, verdict.span) == ("z", Tier.ORGANISATION, (4, 12))
    assert verdict.reason == "Banned by the organisation rule `z`. No. Instead: Ask Kim."


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("git push", "git-push"),
        ("curl a.test && mystery && rm -r src", "recursive-delete"),
        ("terraform destroy", "remote-destroy"),
        ("cat ~/.ssh/id_rsa", "secret"),
    ],
)
def test_the_reason_cites_the_weightiest_finding(desk, command, flag):
    verdict = desk.verdict(command)
    assert len(verdict.flags) > 1
    assert next(f.flag for f in verdict.findings if verdict.reason.startswith(f.message)) == flag


@pytest.mark.parametrize("flag", sorted({*Flag} - {Flag.RUNS_CODE, Flag.UNKNOWN}))
def test_opaque_code_hides_no_other_flag_in_contained(flag):
    flags = (Flag.UNKNOWN, Flag.RUNS_CODE, flag)
    analysis = Analysis(tuple(Finding(each, (0, 0), "It does something.") for each in flags))
    assert decide(analysis, [], Mode.CONTAINED, RequestKind.COMMAND, True).decision > Decision.ALLOW


def test_extra_grants_meet_bans_and_are_not_waived_with_the_command(desk):
    desk.user(rule("allow", command="listed", waive=["network"]), rule("ban", host="bad.example"))
    for host, expected in [("good.example", "ask"), ("bad.example", "deny")]:
        finding = Finding(Flag.NETWORK, (0, 0), "It asks for a host.", (host,))
        extra = Analysis((finding,), uses=(Use(Resource.HOST, host),))
        assert judge("listed", desk.situation(), desk.policy, extra).verdict.decision == expected


def test_an_internal_error_is_a_deny(desk, monkeypatch):
    monkeypatch.setattr(judging, "analyse", lambda *_: 1 / 0)
    verdict = judge("ls", desk.situation("skip"), desk.policy).verdict
    assert verdict.decision is Decision.DENY
    assert "ZeroDivisionError" in verdict.reason
