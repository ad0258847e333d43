import os
import shutil

import pytest

from ecluse_classifiers.analysis import Access, Analysis, Flag, Invocation, PathEffect
from tests.differential.comparison import Comparison, misses
from tests.differential.sandbox import Observation, open_sandbox
from tests.support.scripts import script

SCRIPTS = 600


@pytest.fixture(scope="module")
def sandbox():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    with open_sandbox() as opened:
        yield opened


def test_the_analysis_covers_what_bash_does(sandbox):
    judge = Comparison(sandbox).judge
    outcomes = {text: judge(text) for text in map(script, range(SCRIPTS))}
    assert {text: outcome.misses for text, outcome in outcomes.items() if outcome.misses} == {}
    # Saying `unknown` of everything would miss nothing.
    assert sum(outcome.observed > 0 for outcome in outcomes.values()) > SCRIPTS / 3


@pytest.mark.parametrize(
    "text",
    [
        "p <(q) <(r) >(q)",
        "p <(q); p <(r)",
        "for x in a b; do p <(q $x); done",
        "f() { p $1 <(r); }; f <(q)",
        "p <(q <(r)); p if=<(q)",
        'p <(q); x=<(q); p "$x"',
        "x=\ncd n\np ~+/new <(p)",
    ],
)
def test_a_pipes_number_is_not_assumed(sandbox, text):
    outcome = Comparison(sandbox).judge(text)
    assert (outcome.undecided, outcome.misses) == (None, [])


@pytest.mark.parametrize(
    "text",
    [
        'y="d/a b"; p $y"a $((1+1))"; put $y"a $((1+1))"',
        'y="a b"; p "$RANDOM"$y',
        'y=d/a:b; IFS=:; put $y"$((1))"',
        'x="a  d"; r $x$',
        'x="a d"; r $x$/ $x"$" $x\\$',
        'set 1 d; declare x={$@b; p "$x"',
        'y="a b"; export x={c}$y; p "$x"',
        'y="a b"; export x={c,$y; p "$x"',
        'y="a b"; export x={1..1}"-"$y; p "$x"',
    ],
)
def test_words_are_split_where_bash_splits_them(sandbox, text):
    assert Comparison(sandbox).judge(text).misses == []


@pytest.mark.parametrize("bad", ["#v@", "#v:-x", "#v#a", "#w^", "#w@Q", "w:", "w*", "w[]"])
def test_an_assignment_with_a_bad_substitution_may_not_happen(sandbox, bad):
    text = 'v=(1 0) w=1\nv=(b "${' + bad + '}")\np "${v[@]}"'
    assert sandbox.run(text).ran == [("p", "1", "0")]
    assert Comparison(sandbox).judge(text).undecided is Flag.UNKNOWN


@pytest.mark.parametrize(
    "bad",
    [
        "v[]=",
        "v[-1]=a",
        "v[0-1]=a",
        "v[@]=a",
        "i=-3; v[$i]=a",
        "i=-3; v[i]=a",
        "v[0]=(a)",
        "declare -A t; t['']=a",
        "readonly x=1; x=2",
    ],
)
def test_what_follows_a_failed_assignment_may_not_happen(sandbox, bad):
    text = f"{bad}; cd d\n>new"
    assert sandbox.run(text).wrote == [f"{sandbox.workspace}/new"]
    assert Comparison(sandbox).judge(text).undecided is Flag.UNKNOWN


@pytest.mark.parametrize("expression", ["y=y", "y=1+y", "y=(1,y)", "x=1,y=y", "y=z=y"])
def test_arithmetic_reads_a_variable_before_it_replaces_it(sandbox, expression):
    text = f"y='v[$(p)]'; : $(({expression}))"
    assert sandbox.run(text).ran == [("p",)]
    assert Comparison(sandbox).judge(text).undecided is Flag.UNKNOWN


@pytest.mark.parametrize("command", ["", "q", "command q", "(q)", "{ q; }", ":", "exec"])
@pytest.mark.parametrize("redirect", ["{x}>w", "<<<${x:=a}", "<<E\n${x:=a}\nE", ">w$((x=1))"])
def test_a_redirect_may_assign_in_a_child_only(sandbox, command, redirect):
    assert Comparison(sandbox).judge(f'x=\n{command} {redirect}\np "$x"').misses == []


@pytest.mark.parametrize("command", ["", ":", "{ q; }"])
def test_a_failed_redirect_leaves_its_variable(sandbox, command):
    assert Comparison(sandbox).judge(f'x=../up\n{command} {{x}}>/\nput "$x"').misses == []


@pytest.mark.parametrize("declaration", ["readonly y", "declare -r y=1"])
def test_a_loop_over_a_read_only_variable_does_not_run(sandbox, declaration):
    assert Comparison(sandbox).judge(f"{declaration}\nfor y in d; do cd; done\nput a").misses == []


def test_the_sandbox_reports_programs_and_files(sandbox):
    seen = sandbox.run("p 'a b' ''; put pointer & : > a; : >> b; cd; echo > new")
    assert seen.ran == [("p", "a b", ""), ("put", "pointer")]
    written = [os.path.relpath(path, sandbox.workspace) for path in seen.wrote]
    assert written == ["../home/new", "a", "d/target"]


def test_a_script_leaves_nothing_for_the_next(sandbox):
    sandbox.run("put new; while :; do put late; done &")
    assert sandbox.run("[[ -e new || -e late ]] || p") == Observation([("p",)], [])


def test_the_sandbox_holds_its_scripts(sandbox, tmp_path):
    seen = sandbox.run(f"echo > {tmp_path}/a || p; ls || q; [[ -w /usr || -w / ]] || r")
    assert seen == Observation([("p",), ("q",), ("r",)], [])


def test_what_the_analysis_lacks_is_a_miss():
    invocation = Invocation("p", (), frozenset(), ("p", None, "z"))
    paths = (PathEffect(Access.WRITE, "/a", "/a"), PathEffect(Access.READ, "/b", "/b"))
    ran = [("p", "z"), ("p", "x", "y", "z"), ("p", "xz"), ("q", "z")]
    found = misses(Analysis((), (invocation,), paths), Observation(ran, ["/a", "/a/c", "/b"]))
    assert found == ["ran ['p', 'xz']", "ran ['q', 'z']", "wrote /a/c", "wrote /b"]
