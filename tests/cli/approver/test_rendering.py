import io
import re

from rich.console import Console

from ecluse.api.calls import Plan, Question
from ecluse.api.changes import Action, Change, Diff, Preview, WrittenSecret
from ecluse.api.results import Request, Topic
from ecluse.api.verdict import Decision, Verdict
from ecluse.cli.approver.rendering import render
from ecluse.text.diffs import diff_file
from ecluse_classifiers.analysis import Finding, Flag


def shown(request, unfolded=False, colour=None):
    console = Console(file=io.StringIO(), width=100, color_system=colour, no_color=False)
    console.print(render(request, unfolded))
    return console.file.getvalue()


def test_a_command():
    finding = Finding(Flag.GIT_PUSH, (8, 16), "It pushes.")
    request = Request(
        Topic.COMMAND,
        "Push",
        chain=("editor", "tester"),
        command="\techo \x1b;git push",
        verdict=Verdict(Decision.ASK, "Pushes need a person.", (finding,)),
        grants=("Reach example.com",),
        detail="argv: git push",
        diffs=(diff_file("f", b"old\n", b"new\n"),),
        secrets=(WrittenSecret("f", 3, "password"),),
    )
    text, coloured = shown(request), shown(request, colour="standard")
    for part in ("editor > tester", "password on line 3 of f", "It pushes.", "Reach example.com"):
        assert part in text
    assert "argv" not in text
    assert "argv: git push" in shown(request, unfolded=True)
    assert "\x1b[31m-old" in coloured
    assert "\x1b[32m+new" in coloured
    assert "".join(re.findall(r"\x1b\[1;4[\d;]*m([^\x1b]*)", coloured)) == "git push"


def test_a_plan_shows_each_commands_verdict():
    plan = Plan("Release", steps=("Test", "Push"), commands=("ls", "git push"))
    verdicts = Verdict(Decision.ALLOW, "It reads."), Verdict(Decision.DENY, "Banned.")
    text = shown(Request(Topic.PLAN, "Release", plan=plan, plan_verdicts=verdicts))
    assert "2. Push" in text
    assert "deny  git push  Banned." in text


def test_no_field_is_obeyed_or_can_forge_a_label():
    bad = "[red]x[/] :smile: \x1b]0;title\x07\x9b2J\r\u202e\u2028\nForged"
    verdict = Verdict(Decision.ASK, bad, (Finding(Flag.UNKNOWN, (0, 999), bad, script=bad),))
    secrets = (WrittenSecret(bad, 1, bad),)
    texts = dict.fromkeys(["summary", "id", "session_id", "cwd", "command", "detail"], bad)
    lists = dict.fromkeys(["chain", "targets", "grants"], (bad,))
    for topic in Topic:
        request = Request(
            topic,
            **texts,
            **lists,
            verdict=verdict,
            diffs=(Diff(bad, bad),),
            secrets=secrets,
            preview=Preview((Change(bad, Action.CREATED),), secrets, bad, (bad,), (bad,), 0, bad),
            plan=Plan(bad, (bad,), (bad,), (bad,), bad, (bad, bad)),
            plan_verdicts=(verdict,),
            question=Question(bad, (bad,)),
        )
        text = shown(request, unfolded=True)
        assert text.replace("\n", "").isprintable()
        assert "\nForged" not in text
        assert text.count(r"[red]x[/] :smile: \x1b]0;title\x07\x9b2J\r\u202e") >= 20


def test_a_long_part_is_never_cut_in_silence():
    request = Request(Topic.COMMAND, "List", command="ls" + "\n" * 300 + "rm tail")
    assert "108 more characters" in shown(request)
    assert "rm tail" in shown(request, unfolded=True)
