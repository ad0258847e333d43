"""Drives bash's LR grammar, as `tables.json` holds it, over a script's tokens."""

import os
from collections.abc import Callable
from typing import Any

import msgspec

from ecluse_classifiers.syntax.actions import ACTIONS, UNIT_ACTIONS, Values, as_list
from ecluse_classifiers.syntax.errors import ParseError, ParseLimitError
from ecluse_classifiers.syntax.scanner import Scanner
from ecluse_classifiers.syntax.tokens import Lexer, Token
from ecluse_classifiers.syntax.tree import Command

_LINE_ENDS = frozenset({"simple_list_terminator", "inputunit"})


class _State(msgspec.Struct):
    """Where each symbol leads, and the rule to reduce by on any other token."""

    moves: dict[str, "_State"]
    symbol: str  # empty if there is no rule
    length: int
    action: Callable[[Values], Any] | None


def _load_start_state() -> _State:
    with open(os.path.join(os.path.dirname(__file__), "tables.json"), "rb") as file:
        rows = msgspec.json.decode(file.read())
    states = []
    for rule, _ in rows:
        symbol, _, right = rule.partition(" ->")
        length = len(right.split())
        states.append(
            _State({}, symbol, length, (ACTIONS if length > 1 else UNIT_ACTIONS).get(symbol))
        )
    for state, (_, moves) in zip(states, rows, strict=True):
        state.moves = {symbol: states[target] for symbol, target in moves.items()}
    for state in states:
        _skip_renamings(state.moves)
    return states[0]


def _skip_renamings(moves: dict[str, _State]) -> None:
    """Go straight past each state that can only give its one symbol another name."""
    for symbol, to in moves.items():
        while to.length == 1 and to.symbol in moves and not (to.moves or to.action):
            if to.symbol in _LINE_ENDS:
                break
            to = moves[symbol] = moves[to.symbol]


_START = _load_start_state()


def read_script(scanner: Scanner, commands: list[Command], parenthesised: bool = False) -> None:
    """Appends the commands of each complete line, even if a later line has an error."""
    lexer = Lexer(scanner)
    try:
        lexer.read(parenthesised)
    except ParseLimitError:
        raise
    except ParseError:
        _reduce(scanner, lexer.tokens, commands)  # which may find an earlier error
        raise
    _reduce(scanner, lexer.tokens, commands)


def _reduce(scanner: Scanner, tokens: list[Token], commands: list[Command]) -> None:
    state = _START
    below: list[_State] = []
    values: Values = []
    for kind, node in tokens:
        while (target := state.moves.get(kind)) is None:
            length, action = state.length, state.action
            if length == 1:
                if action:
                    values[-1] = action(values[-1:])
            elif length:
                values[-length:] = [action(values[-length:]) if action else values[-length]]
                del below[1 - length :]
            elif state.symbol:
                below.append(state)
                values.append(None)
            else:
                raise scanner.unexpected(node.start)
            state = below[-1].moves[state.symbol]
        if target.symbol in _LINE_ENDS:
            if values:
                commands += as_list(values.pop())
            state, below = _START, []
        else:
            below.append(state)
            values.append(node)
            state = target
    if below and kind == "EOF":  # the grammar lets it end the head of a loop
        raise scanner.unexpected(node.start)
