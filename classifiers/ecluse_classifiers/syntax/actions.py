"""What each rule of the grammar builds from the values of its right-hand side.

A list, a pipeline or a chain of `elif` stays a plain collection while it grows, so that each step
takes constant time.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

from ecluse_classifiers.syntax import tree
from ecluse_classifiers.syntax.tree import Command

Values = list[Any]


class Mark(tree.Node):
    """A keyword, an operator or a name, as written."""

    text: str
    ends_pattern: bool = False


def sequence(commands: list[Command], position: int) -> Command:
    """The commands as one node. `position` places it if there are none."""
    if len(commands) == 1:
        return commands[0]
    if not commands:
        return tree.Sequence(position, position, commands)
    return tree.Sequence(commands[0].start, commands[-1].end, commands)


def as_list(value: Command | list[Command]) -> list[Command]:
    return value if isinstance(value, list) else [value]


def _gather(values: Values) -> Values:
    gathered: Values = values[0]
    gathered.append(values[-1])
    return gathered


def _terminate(values: Values) -> list[Command]:
    commands = as_list(values[0])
    if values[1].text == "&":
        commands[-1] = tree.Background(commands[-1].start, values[1].end, commands[-1])
    return commands


def _join(values: Values) -> Command | list[Command]:
    left, operator, right = values[0], values[1].text, values[-1]
    if operator not in ("&&", "||"):
        commands = _terminate(values)
        commands.append(right)
        return commands
    if type(left) is not tree.AndOr:
        return tree.AndOr(left.start, right.end, left, [(operator, right)])
    left.rest.append((operator, right))
    left.end = right.end
    return left


def _finish_list(values: Values) -> Command:
    return sequence(as_list(values[1]), 0)


def _pipe(values: Values) -> deque[Command]:
    right = values[-1]
    commands: deque[Command] = right if type(right) is deque else deque([right])
    commands.appendleft(values[0])
    return commands


def _finish_pipeline(values: Values) -> Any:
    (value,) = values
    if type(value) is deque:
        return tree.Pipeline(value[0].start, value[-1].end, list(value))
    return value


def _prefix(values: Values) -> Any:
    """`!` or `time`. Two negations cancel, so no run of them makes a deep tree."""
    keyword, body = values
    if keyword.text == "time":
        return body
    return body.body if type(body) is tree.Negated else tree.Negated(keyword.start, body.end, body)


def _redirected(values: Values) -> Command:
    body, carrier = values
    return tree.Redirected(body.start, carrier.end, body, carrier.redirects)


def _while(values: Values) -> Command:
    keyword, condition, _, body, done = values
    return tree.While(keyword.start, done.end, condition, body, keyword.text == "until")


def _for(values: Values) -> Command:
    keyword, name, *_, body, done = values
    words = None
    if type(values[3]) is Mark and values[3].text == "in":
        words = values[4] if type(values[4]) is list else []
    return tree.For(keyword.start, done.end, name.text, words, body, keyword.text == "select")


def _arithmetic_for(values: Values) -> Command:
    keyword, expressions, *_, body, done = values
    return tree.ArithmeticFor(keyword.start, done.end, expressions, body)


def _case(values: Values) -> Command:
    return tree.Case(values[0].start, values[-1].end, values[1], values[4] or [])


def _clause(values: Values) -> tree.CaseClause:
    patterns, closer, body = values[-3:]
    body = body or sequence([], closer.end)
    return tree.CaseClause(patterns[0].start, body.end, patterns, body, ";;")


def _terminate_clause(values: Values) -> Values:
    *earlier, clause, terminator = values
    clause.terminator = terminator.text
    return _gather([*earlier, clause]) if earlier else [clause]


def _branches(values: Values) -> tuple[deque[tuple[Command, Command]], Command | None]:
    _, condition, _, body, *rest = values
    branches: deque[tuple[Command, Command]]
    if len(rest) == 1:
        branches, otherwise = rest[0]
    else:
        branches, otherwise = deque(), rest[1] if rest else None
    branches.appendleft((condition, body))
    return branches, otherwise


def _if(values: Values) -> Command:
    branches, otherwise = _branches(values[:-1])
    return tree.If(values[0].start, values[-1].end, list(branches), otherwise)


def _function(values: Values) -> Command:
    name = values[1] if values[0].text == "function" else values[0]
    return tree.Function(values[0].start, values[-1].end, name.text, values[-1])


def _coprocess(values: Values) -> Command:
    keyword, *rest = values
    name = rest.pop(0) if type(rest[0]) is tree.Word else None
    body = _redirected(rest) if len(rest) == 2 else rest[0]
    return tree.Background(keyword.start, body.end, body, name)


def _subshell(values: Values) -> Command:
    opener, body, closer = values
    return tree.Subshell(opener.start, closer.end, body)


def _group(values: Values) -> Command:
    opener, body, closer = values
    commands = body.commands if type(body) is tree.Sequence else [body]
    return tree.Sequence(opener.start, closer.end, commands)


#: By the name of a rule's left-hand side, for its rules of two symbols or more. Any rule that is in
#: neither table passes its first value on.
ACTIONS: dict[str, Callable[[Values], Any]] = {
    **dict.fromkeys(("word_list", "pattern", "case_clause"), _gather),
    **dict.fromkeys(("simple_list", "list0"), _terminate),
    **dict.fromkeys(("simple_list1", "list1"), _join),
    **dict.fromkeys(("list", "compound_list"), _finish_list),
    **dict.fromkeys(("command", "function_body"), _redirected),
    "pipeline": _pipe,
    "pipeline_command": _prefix,
    "shell_command": _while,
    "for_command": _for,
    "arith_for_command": _arithmetic_for,
    "case_command": _case,
    "pattern_list": _clause,
    "case_clause_sequence": _terminate_clause,
    "if_command": _if,
    "elif_clause": _branches,
    "function_def": _function,
    "coproc": _coprocess,
    "subshell": _subshell,
    "group_command": _group,
}
#: Likewise, for its rules of one symbol.
UNIT_ACTIONS: dict[str, Callable[[Values], Any]] = {
    **dict.fromkeys(("word_list", "pattern", "case_clause"), list),
    "pipeline_command": _finish_pipeline,
}
