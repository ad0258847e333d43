"""A command of 1 MiB with too much nesting must be refused within 100 ms."""

from functools import partial

from ecluse.policy.judge import judge
from ecluse_classifiers.syntax import MAX_BYTES
from tests.benchmarks.measuring import duration, judged, medians

HEADER = ("Nesting in 1 MiB", "Refused in", "Target")
_DEEP = "( " * 70 + "ls" + " )" * 70


def _filled(opener, closer="", last="ls"):
    count = (MAX_BYTES - len(last)) // len(opener + closer)
    return opener * count + last + closer * count


_TEXTS = {
    "Subshells": _filled("( ", " )"),
    "Groups": _filled("{ ", ";}"),
    "Substitutions": _filled('"$(', ')"'),
    "Defaults of variables": _filled("${x:-", "}"),
    "Conditions": _filled("if ls; then ", ";fi"),
    "Wrappers": _filled("env "),
    "Wrappers with options": _filled("sudo -u dev timeout 1 "),
    "`eval`": _filled("eval "),
    "Subshells after 170,000 commands": _filled("ls a; ", last=_DEEP),
    "Subshells after a long heredoc": "cat <<E\n" + "some $x text\n" * 80_000 + "E\n" + _DEEP,
}


def rows(inputs):
    situation, policy = inputs.project.situation("skip"), inputs.project.policy
    for what, text in _TEXTS.items():
        call = partial(judge, text, situation, policy)
        assert "levels of nesting" in call().verdict.reason, what
        (taken,) = medians(5, lambda _, call=call: call())
        yield what, duration(taken), judged("at most 100 ms", taken <= 0.1)
