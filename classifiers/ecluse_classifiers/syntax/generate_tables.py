"""Writes `tables.json` from bashlex's LR parser: the only module that touches its internals.

Run `python -m ecluse_classifiers.syntax.generate_tables` after changing bashlex's pin or `TOKENS`.
"""

import json
from pathlib import Path

from bashlex.parser import yaccparser

#: The terminals that `tokens.py` produces. States that only others lead to are left out.
TOKENS = frozenset(
    {"IF", "THEN", "ELIF", "ELSE", "FI", "CASE", "IN", "SEMI_SEMI", "ESAC"}
    | {"FOR", "ARITH_FOR_EXPRS", "WHILE", "UNTIL", "DO", "DONE", "FUNCTION", "COPROC"}
    | {"LEFT_PAREN", "RIGHT_PAREN", "LEFT_CURLY", "RIGHT_CURLY", "BANG", "TIME"}
    | {"BAR", "AND_AND", "OR_OR", "AMPERSAND", "SEMICOLON", "NEWLINE", "EOF"}
    | {"WORD", "ASSIGNMENT_WORD", "ARITH_CMD", "GREATER"}
)
#: Nonterminals made only of terminals that are left out.
_UNUSED = frozenset({"select_command", "cond_command"})


def render() -> str:
    """One line for each state: the rule that it reduces by, and where each symbol leads."""
    order = [0]  # bashlex's numbers vary between runs, so states are numbered as they are reached
    lines = []
    for state in order:
        moves = _moves(state)
        order.extend(target for target in moves.values() if target not in order)
        renumbered = {symbol: order.index(target) for symbol, target in moves.items()}
        lines.append(json.dumps([_rule(state), renumbered], separators=(",", ":")))
    return "[\n" + ",\n".join(lines) + "\n]\n"


def _moves(state: int) -> dict[str, int]:
    actions = yaccparser.action[state].items()
    shifts = {token: target for token, target in actions if target > 0 and token in TOKENS}
    gotos = yaccparser.goto[state].items()
    return dict(sorted((shifts | {s: target for s, target in gotos if s not in _UNUSED}).items()))


def _rule(state: int) -> str:
    """The state's only reduction, made whenever it cannot shift, as in yacc's default actions.

    A wrong token is then refused at the next shift. bashlex's patches only add lookaheads to
    reductions, so they have no effect here.
    """
    numbers = {-action for action in yaccparser.action[state].values() if action <= 0}
    if not numbers:
        return ""
    (number,) = numbers
    return str(yaccparser.productions[number].str).removesuffix(" <empty>")


if __name__ == "__main__":
    Path(__file__).with_name("tables.json").write_text(render())
