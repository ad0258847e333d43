"""The tests of `test`, `[` and `[[`."""

import os.path
from collections.abc import Sequence

from ecluse_classifiers.analysis import Access
from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.expansion import arithmetic
from ecluse_classifiers.evaluate.expansion.words import expand_whole
from ecluse_classifiers.evaluate.paths.accesses import locate, touch
from ecluse_classifiers.evaluate.shell.variables import INHERITED
from ecluse_classifiers.places import is_within
from ecluse_classifiers.syntax.tree import Test
from ecluse_classifiers.values import Computed, Shape, Value

_OF_A_FILE = frozenset("-" + letter for letter in "abcdefghkprsuwxGLNOS")
_OF_TWO_FILES = frozenset({"-nt", "-ot", "-ef"})
_OF_NUMBERS = frozenset({"-eq", "-ne", "-lt", "-le", "-gt", "-ge"})
_BINARY = _OF_TWO_FILES | _OF_NUMBERS | {"=", "==", "!=", "<", ">"}


def conditional(ev: Evaluation, test: Test) -> None:
    operands = [expand_whole(ev, word) for word in test.operands]
    if test.operator in _OF_NUMBERS:
        for operand in operands:
            arithmetic.evaluate(ev, operand)
    else:
        _apply(ev, test.operator, operands)


def _apply(ev: Evaluation, operator: Value, operands: Sequence[Value]) -> None:
    if operator in _OF_A_FILE or operator in _OF_TWO_FILES:
        for operand in operands:
            if operator not in ("-e", "-d") or not _is_above_workspace(ev, operand):
                touch(ev, Access.LIST, operand, follow=operator not in ("-L", "-h"))
    elif operator in ("-v", "-R"):
        arithmetic.variable_name(ev, operands[0])


def _is_above_workspace(ev: Evaluation, value: Value) -> bool:
    """Such a folder exists in the sandbox too, as everybody knows beforehand."""
    if not isinstance(value, str) or not ev.state.cwd or not ev.context.sandboxed:
        return False
    named = os.path.normpath(os.path.join(ev.state.cwd, value))
    is_above = named != ev.context.workspace and is_within(ev.context.workspace, named)
    return is_above and locate(ev, value) == named


def test(ev: Evaluation, argv: Sequence[Value]) -> None:
    words = argv[1:-1] if argv[0] == "[" else argv[1:]
    if any(_is_loose(word) and isinstance(word, Computed) and word.many for word in words):
        ev.unknown("A computed word may become any test, and `-v` can run commands.")
    index = 0
    while index < len(words) - 1:
        word, following = words[index], words[index + 1]
        if following in _BINARY and index + 2 < len(words):
            _apply(ev, following, (word, words[index + 2]))
            index += 3 + (words[index + 3 : index + 4] in (["-a"], ["-o"]))
        elif word in _OF_A_FILE or word in ("-v", "-R", "-n", "-z", "-t"):
            _apply(ev, word, (following,))
            index += 2 + (words[index + 2 : index + 3] in (["-a"], ["-o"]))
        else:
            if _is_loose(word) and following not in ("-a", "-o", ")"):
                ev.unknown("A computed word may become any test, and `-v` can run commands.")
            index += 1


def _is_loose(word: Value) -> bool:
    """Whether text that the agent controls could make the word an operator."""
    return (
        isinstance(word, Computed) and word.shape is Shape.ANY and word.source != INHERITED.source
    )
