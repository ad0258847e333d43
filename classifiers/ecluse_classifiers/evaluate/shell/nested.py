"""Runs text and trees in another shell: subshells, `sh -c`, `eval` and scripts."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import structs

from ecluse_classifiers.analysis import Flag, Resource
from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.shell.jobs import end_shell
from ecluse_classifiers.evaluate.shell.zsh import ZSH_SETTINGS, check_for_zsh
from ecluse_classifiers.evaluate.state import ZSH, Binding, Outcome, State, States
from ecluse_classifiers.places import is_within
from ecluse_classifiers.syntax import ParseError, ParseLimitError, parse
from ecluse_classifiers.syntax.tree import Command, Pipeline, Simple
from ecluse_classifiers.values import UNKNOWN, Computed, Value, blurred, text_of, trace_of

_RETRIES = 20
_has_branches = re.compile(r"\b(?:if|case|for|while|until)\b|&&|\|\|").search


def in_subshell(ev: Evaluation, node: Command, states: States) -> None:
    """Run a tree whose changes to the shell are lost."""
    saved = ev.state, ev.span, ev.words, ev.loops, ev.returns
    ev.loops, ev.returns, jobs = (), None, ev.jobs
    ev.run(node, states)
    if ev.jobs is not jobs:
        end_shell(ev, jobs)
    ev.state, ev.span, ev.words, ev.loops, ev.returns = saved


def output_of(ev: Evaluation, node: Command, states: States) -> Value:
    """Run a tree in a subshell, and return what it prints."""
    outer = ev.printed
    printed: list[Value] = []
    ev.printed = printed
    in_subshell(ev, node, states)
    ev.printed = outer
    return printed[0] if len(printed) == 1 and type(node) in (Simple, Pipeline) else mixed(printed)


def mixed(printed: list[Value]) -> Computed:
    """The output of several commands. Which of them print, and how often, is not followed."""
    texts = dict.fromkeys(filter(None, map(text_of, printed)))
    traces = dict.fromkeys(text.made_from for text in printed if isinstance(text, Computed))
    return Computed(guess="".join(texts) or None, made_from="".join(traces))


def share_input(ev: Evaluation) -> None:
    """Several commands read the same input, so none is sure to get it from its start."""
    if isinstance(ev.stdin, str):
        ev.stdin = blurred(ev.stdin)


@contextmanager
def foreign_text(ev: Evaluation, script: str = "") -> Iterator[None]:
    """While reading text that is not the command's own; `script` is its file, if it has one."""
    saved = ev.foreign, ev.script, ev.depth, ev.span, ev.words, ev.stdin
    ev.descend()
    ev.foreign, ev.script = True, script or ev.script
    share_input(ev)
    yield
    ev.foreign, ev.script, ev.depth, ev.span, ev.words, ev.stdin = saved


def run_text(ev: Evaluation, text: Value, script: str = "") -> Outcome:
    """Run shell text in the current shell."""
    states = [ev.state]
    if not isinstance(text, str):
        flag_computed_code(ev)
    source = trace_of(text)
    if not source and isinstance(text, Computed) and is_within(text.source, ev.context.workspace):
        source, script = ev.look_into(text.source) or "", text.source
    if not source or ev.exhausted():
        return states, states
    ev.steps -= len(source) // 10
    with foreign_text(ev, script):
        tree = _readable_part(ev, source, isinstance(text, str) and not ev.script)
        if tree is not None and ZSH in ev.state.settings:
            check_for_zsh(ev, tree, source)
        outcome = (states, states) if tree is None else ev.run(tree, states)
    ev.state = states[0]
    return outcome


def flag_computed_code(ev: Evaluation) -> None:
    if download := ev.flows_from(Flag.NETWORK):
        source = f" from `{download.targets[0]}`" if download.targets else ""
        ev.flag(Flag.RUNS_CODE, f"Runs text that it downloads{source}.", download.targets)
    else:
        ev.flag(Flag.RUNS_CODE, "Runs text as code.")
    ev.unknown("The code is known only when it runs.")


def _readable_part(ev: Evaluation, text: str, certain: bool) -> Command | None:
    """The text's tree. A shell runs the lines before a syntax error, so failing that, theirs."""
    for attempt in range(_RETRIES):
        try:
            return parse(text, ev.depth)
        except ParseLimitError:
            if certain:
                raise
            return None
        except ParseError as error:
            ev.unknown(f"Runs text that is not valid bash: {error.cause}.")
            if certain and attempt == _RETRIES - 1:
                raise
            text = text[: text.rfind("\n", 0, min(error.position, len(text) - 1)) + 1]
    return None


def run_in_new_shell(
    ev: Evaluation,
    text: Value,
    arguments: Sequence[Value] = ("sh",),
    script: str = "",
    zsh: bool = False,
) -> None:
    saved, jobs = (ev.state, ev.loops, ev.returns, ev.calls), ev.jobs
    if isinstance(text, str) and (script, text) in ev.calls:
        if not script:
            _run_itself(ev, text)
        return
    ev.state = _inherited(ev.state, tuple(arguments))
    if zsh:
        ev.state = structs.replace(ev.state, settings=ev.state.settings | ZSH_SETTINGS)
    ev.loops, ev.returns, ev.calls = (), None, (*ev.calls, (script, text))
    run_text(ev, text, script)
    end_shell(ev, jobs)
    ev.state, ev.loops, ev.returns, ev.calls = saved


def _run_itself(ev: Evaluation, text: str) -> None:
    ev.unknown("Runs text that runs itself.")
    if ev.calls.index(("", text)) < ev.forked_at and not _has_branches(text):
        ev.use(Resource.FORK_BOMB, "script")
        ev.flag(Flag.SYSTEM_CHANGE, "The script starts copies of itself without end.")


def _inherited(state: State, arguments: tuple[Value, ...]) -> State:
    """A new shell's state. A variable that is not exported here may have been already."""
    settings = state.settings
    variables: dict[str, Binding] = {}
    for name, value in state.variables.items():
        if f"export:{name}" in settings and not isinstance(value, tuple):
            variables[name] = value
        else:
            variables[name] = blurred(value) if isinstance(value, str) else UNKNOWN
    variables.pop("IFS", None)
    variables.pop("PWD", None)
    functions = {n: body for n, body in state.functions.items() if f"function:{n}" in settings}
    kept = frozenset(
        setting for setting in settings if setting.startswith(("export:", "function:"))
    )
    return State(state.cwd, state.pwd, variables, arguments, functions, settings=kept)
