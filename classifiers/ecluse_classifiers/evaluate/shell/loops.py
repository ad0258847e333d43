"""Loops, which go round over their known values or until no new state appears."""

import os.path
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec import structs

from ecluse_classifiers.analysis import Invocation
from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.expansion import arithmetic
from ecluse_classifiers.evaluate.expansion.words import expand_words
from ecluse_classifiers.evaluate.shell import jobs
from ecluse_classifiers.evaluate.shell.jobs import Rounds
from ecluse_classifiers.evaluate.shell.nested import in_subshell
from ecluse_classifiers.evaluate.shell.variables import CHANGING, assign
from ecluse_classifiers.evaluate.state import Outcome, States, either, forgotten, merged, widened
from ecluse_classifiers.syntax import tree
from ecluse_classifiers.values import (
    ANY_WORDS,
    UNKNOWN,
    Computed,
    GlobMatch,
    Shape,
    Value,
    is_endless,
)

_MAX_ROUNDS = 12
_FEW_JOBS = 256
#: Given the same words, these end with the same status every time.
_CONSTANT = frozenset({"true", "false", ":", "test", "[", "echo", "printf", "pwd", "sleep", "cd"})
_COUNTING_UP = re.compile(r"(\w+)=(\d{1,9});\1>(=?)(-?\d{1,9});(?:\1\+\+|\+\+\1|\1\+=\d+)")
_names_in = re.compile(r"[A-Za-z_]\w*").findall


def run_if_reached(ev: Evaluation, node: tree.Command, states: States, near: States) -> Outcome:
    """Run a node in its states or, if it has none, only judge it in those of the code before it."""
    if states:
        return ev.run(node, states)
    in_subshell(ev, node, near)
    return [], []


def in_each(ev: Evaluation, node: tree.Node, states: States, step: Callable[[], object]) -> States:
    """The states after a step that runs no command of its own, such as expanding words."""
    if not ev.foreign:
        ev.span, ev.words = (node.start, node.end), ()
    after: States = []
    for ev.state in states:
        step()
        after = merged(after, [ev.state])
    return after


class _Loop:
    """Runs a loop's body, and collects the states in which the loop may end."""

    def __init__(self, ev: Evaluation, body: tree.Command, states: States) -> None:
        self.ev, self.body, self.entry = ev, body, states
        self.ended: States = []
        self._broken = False
        self._before = ev.jobs, len(ev.findings)

    def round(self, states: States, body: tree.Command | None = None) -> Outcome:
        ev, outer = self.ev, self.ev.loops
        breaks: States = []
        continues: States = []
        ev.loops = (*outer, (breaks, continues))
        succeeded, failed = run_if_reached(ev, body or self.body, states, self.entry)
        ev.loops = outer
        self.ended = merged(self.ended, breaks)
        self._broken |= bool(breaks)
        return merged(succeeded, continues), merged(failed, continues)

    def repeat(self, states: States, begin: Callable[[States], States]) -> States:
        """Go round until no new state appears. Returns every state at the head of the loop."""
        repeating, self.ev.repeating = self.ev.repeating, True
        states = self._settle(states, begin)
        self.ev.repeating = repeating
        return states

    def _settle(self, states: States, begin: Callable[[States], States]) -> States:
        for count in range(_MAX_ROUNDS):
            if count and self.ev.exhausted():
                return [forgotten(widened(states)[0])]
            made = len(self.ev.files.made)
            grown = merged(states, either(self.round(begin(states))))
            grown = widened(grown) if count else grown
            if grown == states and made == len(self.ev.files.made):
                return states
            states = grown
        states = [forgotten(widened(states)[0])]
        return merged(states, either(self.round(begin(states))))

    def judge_jobs(self, node: tree.Node, count_rounds: Callable[[], Rounds]) -> None:
        if not jobs.pile_up(self.ev, self._before[0]):
            return
        if not self.ev.foreign:
            self.ev.span = (node.start, node.end)
        rounds = count_rounds()
        may_end = self._broken and rounds is Rounds.ENDLESS
        jobs.judge_repetition(self.ev, *self._before, Rounds.UNKNOWN if may_end else rounds)

    def leaves_alone(self, names: Iterable[str], heads: States) -> bool:
        """Whether each of the variables has one known value, or the user's, in every round."""
        for name in names:
            values = {state.variables.get(name) for state in (*self.entry, *heads)}
            if name in CHANGING or len(values) > 1 or isinstance(values.pop(), Computed | tuple):
                return False
        return all(state.arguments == self.entry[0].arguments for state in heads)


def run_while(ev: Evaluation, node: tree.While, states: States) -> Outcome:
    loop, stdin = _Loop(ev, node.body, states), ev.stdin
    tests: list[Invocation] = []

    def test(states: States) -> States:
        first = len(ev.invocations)
        outcome = loop.round(states, node.condition)
        tests[:] = ev.invocations[first:]
        loop.ended = merged(loop.ended, outcome[not node.until])
        return outcome[node.until]

    def count_rounds() -> Rounds:
        programs = {os.path.basename(call.program or "") for call in tests}
        if "read" in programs and not node.until and programs <= _CONSTANT | {"read"}:
            return Rounds.ENDLESS if is_endless(stdin) else _rounds_of_reading(node.condition)
        if type(node.condition) is tree.Simple and programs == {"true" if node.until else "false"}:
            return Rounds.FEW
        constant = programs <= _CONSTANT and loop.leaves_alone(_variables(node.condition), heads)
        return Rounds.ENDLESS if constant else Rounds.UNKNOWN

    heads = loop.repeat(states, test)
    loop.judge_jobs(node, count_rounds)
    return loop.ended, loop.ended


def _rounds_of_reading(condition: tree.Command) -> Rounds:
    """A `read` that is the whole condition ends with the loop's input."""
    plain = isinstance(condition, tree.Simple) and not condition.redirects
    return Rounds.FEW if plain else Rounds.UNKNOWN


def _variables(condition: tree.Node) -> set[str]:
    """Each name that may be a variable's. In arithmetic, a bare word is one."""
    names: set[str] = set()
    for node in tree.nodes(condition):
        if isinstance(node, tree.Parameter | tree.Assignment):
            names.add(node.name)
        elif isinstance(node, tree.Word):
            texts = (part.value for part in node.parts if isinstance(part, tree.Text))
            names.update(_names_in(node.literal or " ".join(texts)))
    return names


def run_arithmetic_for(ev: Evaluation, node: tree.ArithmeticFor, states: States) -> Outcome:
    loop = _Loop(ev, node.body, states)
    header = node.expressions

    def step(states: States) -> States:
        return in_each(ev, header, states, lambda: arithmetic.evaluate_word(ev, header))

    def count_rounds() -> Rounds:
        pieces = (part.value if type(part) is tree.Text else "x" for part in header.parts)
        _, test, change = [*(header.literal or "".join(pieces)).split(";"), "x", "x"][:3]
        names = _names_in(test)
        unchanged = set(names).isdisjoint(_names_in(change)) and header.literal is not None
        stays_true = unchanged or _counts_away(header.literal or "")
        stays_true = stays_true and _variables(node.body).isdisjoint(names)
        return Rounds.ENDLESS if not names or stays_true else Rounds.UNKNOWN

    ended = step(loop.repeat(step(states), step))
    ended = merged(ended, loop.ended)
    loop.judge_jobs(node, count_rounds)
    return ended, ended


def _counts_away(header: str) -> bool:
    """Whether the counter starts above its lower bound and only grows, as in `i=1; i>0; i++`."""
    found = _COUNTING_UP.fullmatch("".join(header.split()))
    return found is not None and int(found[2]) + len(found[3]) > int(found[4])


def run_for(ev: Evaluation, node: tree.For, states: States) -> Outcome:
    ended: States = []
    for state in states[:1] if ev.exhausted() else states:
        ev.state = state
        if not ev.foreign:
            ev.span, ev.words = (node.start, node.body.start), ()
        if node.words is not None:
            values = expand_words(ev, node.words)
        else:
            values = [*state.arguments[1:]] if state.arguments else [ANY_WORDS]
        if not (node.name.isascii() and node.name.isidentifier()):
            ev.unknown("The loop's variable has a name that bash refuses.")
        if f"readonly:{node.name}" in state.settings:
            ev.unknown("The loop's variable is read-only, so its body may not run.")
        if node.select:
            values = [ANY_WORDS, *values, ANY_WORDS]  # any may be chosen last
            assign(ev, "REPLY", UNKNOWN)
        ended = merged(ended, _iterate(ev, node, values, [ev.state]))
    return ended, ended


def _iterate(ev: Evaluation, node: tree.For, values: list[Value], states: States) -> States:
    loop = _Loop(ev, node.body, states)
    span = ev.span

    def bound(states: States, value: Value) -> States:
        after: States = []
        for ev.state in states:
            ev.span = span
            assign(ev, node.name, value)
            after = merged(after, [ev.state])
        return after

    for index, value in enumerate(values):
        if index and ev.exhausted():
            break
        if isinstance(value, Computed) and value.many:
            one = structs.replace(value, many=False, prefix="")
            states = loop.repeat(states or loop.entry, partial(bound, value=one))
        else:
            matches = ev.matches
            if type(value) is GlobMatch:
                ev.matches += (os.path.normpath(os.path.join(ev.state.cwd or "/", value)),)
            states = either(loop.round(bound(states, value)))
            ev.matches = matches
    if not values:
        loop.round([])
    loop.judge_jobs(node, partial(_rounds_over, values))
    return merged(states, loop.ended)


def _rounds_over(values: Sequence[Value]) -> Rounds:
    computed = (value for value in values if isinstance(value, Computed))
    unbounded = any(value.shape is not Shape.EXACT and not value.listing for value in computed)
    return Rounds.UNKNOWN if unbounded or len(values) > _FEW_JOBS else Rounds.FEW
