import pytest

from ecluse.api.verdict import Decision


@pytest.mark.parametrize(
    ("command", "label"),
    [
        ("echo " + "$(echo " * 64 + ")" * 64, "read"),
        ("echo " + "$(echo " * 65 + ")" * 65, "unparsed"),
        ("nice " * 64 + "ls", "read"),
        ("nice " * 65 + "ls", "unparsed"),
        ("eval " * 70 + "ls", "unparsed"),
        ("echo {1..10000}", "read"),
        ("echo {1..10001}", "unknown"),
        ("echo " + "{a,b}" * 40, "unknown"),
        ("echo " + "a" * (2**20 - 5), "read"),
        ("echo " + "a" * (2**20 - 4), "unparsed"),
        ("echo a\0b", "unparsed"),
    ],
    ids=lambda value: f"{value[:12]!r}-{len(value)}",
)
def test_limits(shared_project, command, label):
    assert shared_project.labels(command) == {label}


@pytest.mark.parametrize(
    "growth",
    [
        "for a in 1 2 3 4 5 6 7 8 9; do " * 20 + ":; " + "done; " * 20,
        "".join(f"f{n}() {{ f{n + 1}; f{n + 1}; }}; " for n in range(40)) + "f40() { :; }; f0; ",
        "set -- a; " + 'set -- "$@" "$@"; ' * 60,
        "a=x; " + "a=$a$a; " * 60,
    ],
    ids=["loops", "functions", "arguments", "text"],
)
def test_a_ban_after_explosive_growth_is_still_found(shared_project, growth):
    assert shared_project.labels(growth + "rm -rf /") == {"ban"}


def test_what_is_passed_over_may_be_banned(shared_project):
    command = "for a in {1..9999} {1..9999} {1..9999} /; do rm -rf $a; done"
    assert shared_project.verdict(command, "skip", sandboxed=False).decision is Decision.DENY


DEEP = "( " * 70 + "ls" + " )" * 70
PADDING = "ls src; " * 9000


@pytest.mark.parametrize("text", ["eval " * 20_000 + "ls", "env " * 20_000 + "ls", PADDING + DEEP])
def test_too_much_nesting_in_a_long_command_is_refused(text, shared_project):
    assert "levels of nesting" in shared_project.judge(text, "skip").verdict.reason


@pytest.mark.parametrize(
    "form", ["echo '{}'", 'echo "{}"', "cat <<'E'\n{}\nE", "cat <<E\nE2\n{}\nE", "ls # {}"]
)
def test_brackets_in_long_text_are_not_nesting(form, shared_project):
    assert shared_project.labels(form.format(PADDING + DEEP)) == {"read"}
