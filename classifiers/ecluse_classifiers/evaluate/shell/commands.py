"""Control flow. Every branch is taken, and code that cannot be reached is judged all the same."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import structs

from ecluse_classifiers.analysis import Flag, Resource
from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.expansion import arithmetic
from ecluse_classifiers.evaluate.expansion.words import expand_whole, expand_words
from ecluse_classifiers.evaluate.shell import conditions
from ecluse_classifiers.evaluate.shell.nested import in_subshell, output_of, share_input
from ecluse_classifiers.evaluate.shell.redirects import apply_redirects
from ecluse_classifiers.evaluate.shell.simple import run_simple
from ecluse_classifiers.evaluate.shell.variables import assign
from ecluse_classifiers.evaluate.state import Outcome, States, either, forgotten, merged, widened
from ecluse_classifiers.syntax import tree
from ecluse_classifiers.values import ANY_WORDS, UNKNOWN, Computed, Value

_MAX_ROUNDS = 12
_MAX_FUNCTIONS = 500


def run(ev: Evaluation, node: tree.Command, states: States) -> Outcome:
    return _HANDLERS[type(node)](ev, node, states)


def _run_if_reached(ev: Evaluation, node: tree.Command, states: States, near: States) -> Outcome:
    """Run a node in its states or, if it has none, only judge it in those of the code before it."""
    if states:
        return run(ev, node, states)
    in_subshell(ev, node, near)
    return [], []


def _in_each(ev: Evaluation, node: tree.Node, states: States, step: Callable[[], object]) -> States:
    """The states after a step that runs no command of its own, such as expanding words."""
    if not ev.foreign:
        ev.span, ev.words = (node.start, node.end), ()
    after: States = []
    for ev.state in states:
        step()
        after = merged(after, [ev.state])
    return after


def _sequence(ev: Evaluation, node: tree.Sequence, states: States) -> Outcome:
    outcome: Outcome = states, states
    for command in node.commands:
        reached = either(outcome)
        states = reached or states
        outcome = _run_if_reached(ev, command, reached, states)
    return outcome


def _and_or(ev: Evaluation, node: tree.AndOr, states: States) -> Outcome:
    succeeded, failed = run(ev, node.first, states)
    for operator, command in node.rest:
        outcome = _run_if_reached(ev, command, succeeded if operator == "&&" else failed, states)
        if operator == "&&":
            succeeded, failed = outcome[0], merged(failed, outcome[1])
        else:
            succeeded, failed = merged(succeeded, outcome[0]), outcome[1]
    return succeeded, failed


def _pipeline(ev: Evaluation, node: tree.Pipeline, states: States) -> Outcome:
    saved = ev.stdin, ev.concurrent, ev.in_flow
    if not ev.in_flow:
        ev.flow_start = len(ev.findings)
    ev.concurrent = ev.in_flow = True
    for command in node.commands:
        if type(command) is not tree.Simple:
            share_input(ev)
        if command is node.commands[-1]:
            in_subshell(ev, command, states)
        else:
            ev.stdin = output_of(ev, command, states)
    ev.stdin, ev.concurrent, ev.in_flow = saved
    return states, states


def _negated(ev: Evaluation, node: tree.Negated, states: States) -> Outcome:
    succeeded, failed = run(ev, node.body, states)
    return failed, succeeded


def _background(ev: Evaluation, node: tree.Background, states: States) -> Outcome:
    concurrent, ev.concurrent = ev.concurrent, True
    in_subshell(ev, node.body, states)
    ev.concurrent = concurrent
    if node.name is not None:
        states = _in_each(ev, node, states, partial(_name_coprocess, ev, node.name))
    return states, states


def _name_coprocess(ev: Evaluation, word: tree.Word) -> None:
    name = arithmetic.variable_name(ev, expand_whole(ev, word))
    for variable in (name, f"{name}_PID") if name else ():
        assign(ev, variable, UNKNOWN)


def _subshell(ev: Evaluation, node: tree.Subshell, states: States) -> Outcome:
    in_subshell(ev, node.body, states)
    return states, states


def _redirected(ev: Evaluation, node: tree.Redirected, states: States) -> Outcome:
    stdin = ev.stdin
    states = _in_each(ev, node, states, lambda: apply_redirects(ev, node.redirects))
    if len(states) > 1:
        ev.stdin = UNKNOWN
    share_input(ev)
    succeeded, failed = run(ev, node.body, states)
    ev.stdin = stdin
    return succeeded, merged(failed, states)  # a redirect can fail


def _if(ev: Evaluation, node: tree.If, states: States) -> Outcome:
    ended: States = []
    untaken = states
    for condition, body in node.branches:
        taken, untaken = _run_if_reached(ev, condition, untaken, states)
        ended = merged(ended, either(_run_if_reached(ev, body, taken, states)))
    if node.otherwise is not None:
        untaken = either(_run_if_reached(ev, node.otherwise, untaken, states))
    ended = merged(ended, untaken)
    return ended, ended


def _case(ev: Evaluation, node: tree.Case, states: States) -> Outcome:
    ended = tested = _in_each(ev, node.subject, states, lambda: expand_whole(ev, node.subject))
    falling: States = []
    for clause in node.clauses:
        for pattern in clause.patterns:
            expanded = _in_each(ev, pattern, tested, partial(expand_whole, ev, pattern))
            tested = merged(tested, expanded)
        after = either(run(ev, clause.body, merged(tested, falling)))
        falling = after if clause.terminator == ";&" else []
        if clause.terminator == ";;&":
            tested = merged(tested, after)
        ended = merged(merged(ended, tested), after)
    return ended, ended


class _Loop:
    """Runs a loop's body, and collects the states in which the loop may end."""

    def __init__(self, ev: Evaluation, body: tree.Command, states: States) -> None:
        self.ev, self.body, self.entry = ev, body, states
        self.ended: States = []

    def round(self, states: States, body: tree.Command | None = None) -> Outcome:
        ev, outer = self.ev, self.ev.loops
        breaks: States = []
        continues: States = []
        ev.loops = (*outer, (breaks, continues))
        succeeded, failed = _run_if_reached(ev, body or self.body, states, self.entry)
        ev.loops = outer
        self.ended = merged(self.ended, breaks)
        return merged(succeeded, continues), merged(failed, continues)

    def repeat(self, states: States, begin: Callable[[States], States]) -> States:
        """Go round until no new state appears. Returns every state at the head of the loop."""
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


def _only_starts_jobs(node: tree.While) -> bool:
    """Whether the loop neither ends nor waits for anything."""
    body = node.body.commands if isinstance(node.body, tree.Sequence) else [node.body]
    words = node.condition.words if isinstance(node.condition, tree.Simple) else []
    endless = bool(words) and words[0].literal in (("false",) if node.until else ("true", ":"))
    return endless and all(isinstance(command, tree.Background) for command in body)


def _while(ev: Evaluation, node: tree.While, states: States) -> Outcome:
    loop = _Loop(ev, node.body, states)
    if _only_starts_jobs(node):
        ev.use(Resource.FORK_BOMB, "while")
        ev.flag(Flag.SYSTEM_CHANGE, "The loop starts background jobs without end.")

    def test(states: States) -> States:
        outcome = loop.round(states, node.condition)
        loop.ended = merged(loop.ended, outcome[not node.until])
        return outcome[node.until]

    loop.repeat(states, test)
    return loop.ended, loop.ended


def _arithmetic_for(ev: Evaluation, node: tree.ArithmeticFor, states: States) -> Outcome:
    loop = _Loop(ev, node.body, states)
    header = node.expressions

    def step(states: States) -> States:
        return _in_each(ev, header, states, lambda: arithmetic.evaluate_word(ev, header))

    ended = step(loop.repeat(step(states), step))
    ended = merged(ended, loop.ended)
    return ended, ended


def _for(ev: Evaluation, node: tree.For, states: States) -> Outcome:
    ended: States = []
    for state in states[:1] if ev.exhausted() else states:
        ev.state = state
        if not ev.foreign:
            ev.span, ev.words = (node.start, node.body.start), ()
        if node.words is not None:
            values = expand_words(ev, node.words)
        else:
            values = [*state.arguments[1:]] if state.arguments else [ANY_WORDS]
        if node.select:
            values = [ANY_WORDS, *values]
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
            states = either(loop.round(bound(states, value)))
    if not values:
        loop.round([])
    return merged(states, loop.ended)


def _function(ev: Evaluation, node: tree.Function, states: States) -> Outcome:
    if ev.foreign:
        ev.foreign_functions[id(node)] = node
    if len(states[0].functions) >= _MAX_FUNCTIONS:
        ev.unknown("The command defines more functions than can be followed.")
        defined = states
    else:
        defined = [structs.replace(s, functions={**s.functions, node.name: node}) for s in states]
    if not ev.script:
        ev.uncalled[id(node)] = node, defined[0]
    return defined, defined


def _arithmetic(ev: Evaluation, node: tree.ArithmeticCommand, states: States) -> Outcome:
    states = _in_each(ev, node, states, lambda: arithmetic.evaluate_word(ev, node.expression))
    return states, states


def _conditional(ev: Evaluation, node: tree.Conditional, states: States) -> Outcome:
    for test in node.tests:
        after = _in_each(ev, test, states, partial(conditions.conditional, ev, test))
        states = merged(states, after)
    return states, states


def _unreadable(ev: Evaluation, node: tree.Unreadable, states: States) -> Outcome:
    ev.unknown(f"Runs text that is not valid bash: {node.cause}.")
    return states, states


_HANDLERS: dict[type, Callable[[Evaluation, Any, States], Outcome]] = {
    tree.Simple: run_simple,
    tree.Pipeline: _pipeline,
    tree.Negated: _negated,
    tree.AndOr: _and_or,
    tree.Sequence: _sequence,
    tree.Background: _background,
    tree.Subshell: _subshell,
    tree.Redirected: _redirected,
    tree.If: _if,
    tree.While: _while,
    tree.For: _for,
    tree.ArithmeticFor: _arithmetic_for,
    tree.Case: _case,
    tree.Function: _function,
    tree.ArithmeticCommand: _arithmetic,
    tree.Conditional: _conditional,
    tree.Unreadable: _unreadable,
}
