import pytest

from ecluse.policy.harness.lint import idle_rules
from tests.support.policy import rule


@pytest.mark.parametrize(
    ("idle", "cause"),
    [
        (rule("allow", command="deploy now"), "ban rule `deploy` covers"),
        (rule("ask", command="deploy --all"), "ban rule `deploy` covers"),
        (rule("ban", command="deploy"), "ban rule `deploy` covers"),
        (rule("ask", path="./db/*.sql", access="write"), "ban rule `./db` covers"),
        (rule("allow", host="a.prod.test", waive=["network"]), "ask rule `*.prod.test` covers"),
        (rule("allow", command="git commit"), 'lacks `waive = ["git-commit"]`'),
        (rule("allow", host="a.test"), 'lacks `waive = ["network"]`'),
        (rule("allow", flag="secret"), 'lacks `waive = ["secret"]`'),
        (rule("allow", path="~/data"), 'lacks `waive = ["outside-workspace"]`'),
        (rule("ban", command="git push", target="origin/main"), "leave out the remote's name"),
        (rule("allow", command="reboot"), "system ban `power`"),
        (rule("allow", command="touch a"), "goes by the mode"),
        ('modes = ["manual"]\n' + rule("allow", command="x"), "no permitted mode"),
    ],
)
def test_a_rule_that_never_takes_effect(desk, idle, cause):
    desk.organisation(
        rule("ban", command="deploy"), rule("ban", path="./db"), rule("ask", host="*.prod.test")
    )
    desk.user(idle)
    [problem] = idle_rules(desk.policy)
    assert cause in problem.message
    assert problem.file == str(desk.user_file)


def test_rules_that_do_take_effect(desk):
    desk.organisation(rule("ask", command="deploy now"), rule("ban", command="git push -f"))
    desk.user(
        rule("ban", command="deploy"),  # not applied in skip, where the ask rule still is
        rule("allow", command="git push", waive=["git-push", "network"]),
        rule("allow", command="pytest"),
    )
    assert list(idle_rules(desk.policy)) == []


def test_the_command_prints_the_effective_policy_or_the_errors(desk):
    desk.user(rule("ban", id="no-push", command="git push"), '[limits]\nmemory = "1G"')
    desk.local(rule("allow", command="x"))
    done = desk.cli("policy", "check")
    assert done.returncode == 0
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["ban", "user", "no-push", "command", "git", "push", str(desk.user_file)] in rows
    assert "memory: at most 1G" in done.stdout
    assert ".ecluse.toml:2: the allow rule `x` never takes effect" in done.stdout
    desk.write("new.toml", "version = 1\n[[ban]]\ncomand = 'a'")
    done = desk.cli("policy", "check", "new.toml")
    assert done.returncode == 1
    assert done.stderr == "error: new.toml:3: unknown key `comand`; did you mean `command`?\n"
