"""Ten times the size must take at most twelve times the time."""

from contextlib import ExitStack
from functools import partial

from ecluse.api.verdict import Decision
from ecluse.client import Write
from ecluse.policy.judge import judge
from tests.benchmarks.inputs import fill_trail, rules
from tests.benchmarks.measuring import duration, ecluse, judged, medians
from tests.support.policy import Desk

HEADER = ("What", "Size", "Time", "Ten times the size", "Ratio", "Target")
_MOST = 12
_TEXTS = {
    "Command: parts of a list": lambda size: "; ".join(f"cat src/{n}.py" for n in range(size)),
    "Command: operands": lambda size: "cat " + " ".join(f"src/{n}.py" for n in range(size)),
    "Heredoc: lines": lambda size: "cat > a.txt <<EOF\n" + "some $HOME text\n" * size + "EOF",
    "Pipeline: stages": lambda size: "ls" + " | grep -v x" * size,
}
_VARIED = [
    "git push origin main",
    "cat src/app.py | grep -n print",
    "npm run test -- --watch=false",
    "curl https://api.example.com/health",
    "grep -r print src",
]


def rows(inputs):
    for what, text in _TEXTS.items():
        for size in (10, 100):
            yield _row(what, size, 50, partial(_judging, inputs.project, text))
    yield _row("Rules: five decisions", 1000, 100, partial(_deciding, inputs))
    yield _row("Rules: loading them", 100, 5, partial(_loading, inputs))
    yield _row("Audit rows: `log --verify`", 10_000, 3, partial(_verifying, inputs))
    with ExitStack() as stack:
        yield _row("Sessions: a Check in each", 50, 5, partial(_visiting, inputs, stack))
        yield _row("Diff: lines, a tenth changed", 2000, 5, partial(_diffing, inputs, stack))


def _row(what, size, rounds, prepare):
    """`prepare` takes a size, and gives the call to time."""
    usual, large = medians(rounds, prepare(size), prepare(10 * size))
    ratio = large / usual
    target = judged(f"at most {_MOST}", ratio <= _MOST)
    return what, f"{size:,}", duration(usual), duration(large), f"{ratio:.1f}", target


def _judging(project, text, size):
    call = partial(judge, text(size), project.situation("auto"), project.policy)
    assert call().verdict.decision is Decision.ALLOW, call().verdict
    return lambda _: call()


def _desk(inputs, size):
    desk = Desk(inputs.new_folder())
    desk.write(desk.organisation_file, rules(size))
    desk.restart()
    return desk


def _deciding(inputs, size):
    desk = _desk(inputs, size)
    situation, policy = desk.situation("contained"), desk.policy
    return lambda _: [judge(command, situation, policy) for command in _VARIED]


def _loading(inputs, size):
    desk = _desk(inputs, size)
    return lambda _: (desk.restart(), desk.verdict("git status"))


def _verifying(inputs, size):
    daemon = inputs.daemon()
    fill_trail(daemon, size)
    return lambda _: ecluse(daemon, "log", "--verify")


def _visiting(inputs, stack, size):
    daemon = stack.enter_context(inputs.daemon())
    sessions = [daemon.open("auto") for _ in range(size)]
    return lambda _: [daemon.agent.check(session, "git status") for session in sessions]


def _diffing(inputs, stack, size):
    daemon = stack.enter_context(inputs.daemon(inputs.workspace(20)))
    lines = [f"line {number}\n" for number in range(size)]
    (daemon.workspace / "long.txt").write_text("".join(lines))
    lines[::10] = [f"other {line}" for line in lines[::10]]
    session = daemon.open("auto")
    assert daemon.agent.access_file(session, Write("long.txt", "".join(lines))).permit.granted
    return lambda _: daemon.agent.get_diff(session)
