"""Control flow. Every branch is taken, and code that cannot be reached is judged all the same."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import structs

from ecluse_classifiers.analysis import Access
from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.expansion import arithmetic
from ecluse_classifiers.evaluate.expansion.words import expand_whole
from ecluse_classifiers.evaluate.shell import conditions, jobs, loops
from ecluse_classifiers.evaluate.shell.loops import in_each, run_if_reached
from ecluse_classifiers.evaluate.shell.nested import in_subshell, mixed, output_of, share_input
from ecluse_classifiers.evaluate.shell.redirects import apply_redirects, doubt_assignments
from ecluse_classifiers.evaluate.shell.simple import run_simple
from ecluse_classifiers.evaluate.shell.streams import COPROCESS, deliver
from ecluse_classifiers.evaluate.shell.variables import assign
from ecluse_classifiers.evaluate.state import (
    ZSH,
    Outcome,
    States,
    either,
    merged,
)
from ecluse_classifiers.syntax import tree
from ecluse_classifiers.values import UNKNOWN, Value

_MAX_FUNCTIONS = 500


def run(ev: Evaluation, node: tree.Command, states: States) -> Outcome:
    return _HANDLERS[type(node)](ev, node, states)


def _sequence(ev: Evaluation, node: tree.Sequence, states: States) -> Outcome:
    outcome: Outcome = states, states
    for command in node.commands:
        reached = either(outcome)
        states = reached or states
        outcome = run_if_reached(ev, command, reached, states)
    return outcome


def _and_or(ev: Evaluation, node: tree.AndOr, states: States) -> Outcome:
    succeeded, failed = run(ev, node.first, states)
    for operator, command in node.rest:
        outcome = run_if_reached(ev, command, succeeded if operator == "&&" else failed, states)
        if operator == "&&":
            succeeded, failed = outcome[0], merged(failed, outcome[1])
        else:
            succeeded, failed = merged(succeeded, outcome[0]), outcome[1]
    return succeeded, failed


def _pipeline(ev: Evaluation, node: tree.Pipeline, states: States) -> Outcome:
    saved = ev.stdin, ev.concurrent, ev.in_flow, ev.forked_at, ev.fed_from
    if ev.fed_from < 0:
        ev.fed_from = len(ev.invocations)
    if not ev.in_flow:
        ev.flow_start = len(ev.findings)
    ev.concurrent = ev.in_flow = True
    ev.forked_at = len(ev.calls)
    for command in node.commands:
        if type(command) is not tree.Simple:
            share_input(ev)
        if command is not node.commands[-1]:
            ev.stdin = output_of(ev, command, states)
        elif (states[0].settings or states[1:]) and _runs_last_in_shell(states):
            states = merged(states, either(run(ev, command, states)))
        else:
            in_subshell(ev, command, states)
    ev.stdin, ev.concurrent, ev.in_flow, ev.forked_at, ev.fed_from = saved
    return states, states


def _runs_last_in_shell(states: States) -> bool:
    """Whether the last command of a pipeline may run in the current shell."""
    return any(ZSH in state.settings or "lastpipe" in state.settings for state in states)


def _negated(ev: Evaluation, node: tree.Negated, states: States) -> Outcome:
    succeeded, failed = run(ev, node.body, states)
    return failed, succeeded


def _background(ev: Evaluation, node: tree.Background, states: States) -> Outcome:
    concurrent, ev.concurrent = ev.concurrent, True
    first = len(ev.paths)
    with jobs.in_background(ev, "started"):
        in_subshell(ev, node.body, states)
    # It may be waiting at a named pipe for what a later command writes.
    for effect in ev.paths[first : first + 8]:
        if effect.access is Access.READ and effect.path in ev.files.made:
            ev.listeners[effect.path] = node.body, states[0]
    if node.body.start > node.start:  # it follows the word `coproc`
        ev.readers[COPROCESS] = node.body, states[0]
    ev.concurrent = concurrent
    if node.name is not None:
        states = in_each(ev, node, states, partial(_name_coprocess, ev, node.name))
    return states, states


def _name_coprocess(ev: Evaluation, word: tree.Word) -> None:
    name = arithmetic.variable_name(ev, expand_whole(ev, word))
    for variable in (name, f"{name}_PID") if name else ():
        assign(ev, variable, UNKNOWN)


def _subshell(ev: Evaluation, node: tree.Subshell, states: States) -> Outcome:
    in_subshell(ev, node.body, states)
    return states, states


def _redirected(ev: Evaluation, node: tree.Redirected, states: States) -> Outcome:
    stdin, printed, destinations = ev.stdin, ev.printed, []

    def redirect() -> None:
        before = ev.state
        destinations.append(apply_redirects(ev, node.redirects))
        if ev.state is not before and type(node.body) is tree.Subshell:
            doubt_assignments(ev, before)

    states = in_each(ev, node, states, redirect)
    if len(states) > 1:
        ev.stdin = UNKNOWN
    share_input(ev)
    output: list[Value] = []
    if destinations and destinations[0]:
        ev.printed = output
    succeeded, failed = run(ev, node.body, states)
    ev.stdin, ev.printed = stdin, printed
    if printed is not None:
        printed += output
    for destination in filter(None, destinations):
        deliver(ev, destination, mixed(output))
    return succeeded, merged(failed, states)  # a redirect can fail


def _if(ev: Evaluation, node: tree.If, states: States) -> Outcome:
    ended: States = []
    untaken = states
    for condition, body in node.branches:
        taken, untaken = run_if_reached(ev, condition, untaken, states)
        ended = merged(ended, either(run_if_reached(ev, body, taken, states)))
    if node.otherwise is not None:
        untaken = either(run_if_reached(ev, node.otherwise, untaken, states))
    ended = merged(ended, untaken)
    return ended, ended


def _case(ev: Evaluation, node: tree.Case, states: States) -> Outcome:
    ended = tested = in_each(ev, node.subject, states, lambda: expand_whole(ev, node.subject))
    falling: States = []
    for clause in node.clauses:
        for pattern in clause.patterns:
            expanded = in_each(ev, pattern, tested, partial(expand_whole, ev, pattern))
            tested = merged(tested, expanded)
        after = either(run(ev, clause.body, merged(tested, falling)))
        falling = after if clause.terminator == ";&" else []
        if clause.terminator == ";;&":
            tested = merged(tested, after)
        ended = merged(merged(ended, tested), after)
    return ended, ended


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
    states = in_each(ev, node, states, lambda: arithmetic.evaluate_word(ev, node.expression))
    return states, states


def _conditional(ev: Evaluation, node: tree.Conditional, states: States) -> Outcome:
    for test in node.tests:
        after = in_each(ev, test, states, partial(conditions.conditional, ev, test))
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
    tree.While: loops.run_while,
    tree.For: loops.run_for,
    tree.ArithmeticFor: loops.run_arithmetic_for,
    tree.Case: _case,
    tree.Function: _function,
    tree.ArithmeticCommand: _arithmetic,
    tree.Conditional: _conditional,
    tree.Unreadable: _unreadable,
}
