"""Accepting and rejecting agrees with `bash -n`, and the tree accounts for all the text."""

import random
import re

import pytest

from ecluse_classifiers.syntax import ParseError, parse, tree
from tests.support.bash_syntax import bash_accepts
from tests.support.scripts import mutate, script
from tests.support.trees import nodes

CORNERS = [
    *("a !(b)", "[[ !(a) ]]", "[[ ]]", "[[ ! ]]", "[[ -n ]]", "[[ a\n]]", "[[ -n a\n]]", "]]"),
    *("[[ 1<2 ]]", "[[ a ]] ]]", "[[ a =~ ]]", "[[ ( a ]]", "[[ a -a b ]]", "in", "! ;", "!&"),
    *("$(time)", "$(!)", "$(;)", "$(a &)", "a | ! b", "a |\ntime b", "time -p -p", "{ ! }"),
    *(">x a=(1)", "a=1 >x b=(1)", "declare >x a=(1)", "a b=(1)", "a=(1)b", "a=(1;2)", "a[1"),
    *("${a", "$((a)", "$((if) )", "$(( $(if) ))", "$(( ${ ))", "${a:-<(if)}", '"${a:-\'}"'),
    *("((a)\n)", ">((()2))", "for ((;;)) { a; }", "for a { b; }", "for a\n{ b; }", "for a do"),
    *("for a\n; do b; done", "select a in; do b; done", "select ((;;)); do a; done", "a=b() (c)"),
    *("case a in esac", "case a in a|esac) ;; esac", "case a in esac) ;; esac", "f() a", "{ }"),
    *("function a=b { c; }", "function f ((1))", "coproc a if", "coproc a fi", "coproc"),
    *("a 2>&1>x", "a >2>x", "a > #b", "{ a; } b", "if { a; } then b; fi", "{ { a; } >x }", "()"),
]

_BETWEEN_LEAVES = re.compile(
    r"(?:[\s;&|(){}!]|#.*|\[\[|\]\]|--|-p"
    r"|if|then|elif|else|fi|case|in|esac|for|select|while|until|done|do|function|coproc|time)*+"
)


def accepts(text):
    try:
        parse(text + "\n")
    except ParseError as error:
        return None if "unclear" in error.cause else False
    return True


def scripts(count):
    """Half of them get one more mutation, so that many are invalid."""
    for seed in range(count):
        yield mutate(random.Random(seed), script(seed)) if seed % 2 else script(seed)


def dropped_text(text):
    """What is neither in a leaf of the tree nor a keyword, operator or comment."""
    root = parse(text)
    rest = list(text)
    for leaf in nodes(root, tree.Word | tree.Assignment | tree.Redirect | tree.Test):
        rest[leaf.start : leaf.end] = " " * (leaf.end - leaf.start)
    rest = "".join(rest).replace("\\\n", "")
    for named in nodes(root, tree.For | tree.Function):
        rest = re.sub(rf"(?<![^\s;&|()]){re.escape(named.name)}(?![^\s;(])", " ", rest)
    return rest[_BETWEEN_LEAVES.match(rest).end() :]


@pytest.mark.parametrize("text", CORNERS)
def test_corner(text):
    assert accepts(text) == bash_accepts(text)


def test_generated_scripts():
    # `bash -n` runs no `shopt`, so it cannot judge extended globs.
    verdicts = {text: accepts(text) for text in scripts(1500) if "extglob" not in text}
    wrong = [text for text, ours in verdicts.items() if ours not in (None, bash_accepts(text))]
    assert wrong == []
    assert list(verdicts.values()).count(None) < 5
    assert 0.1 < list(verdicts.values()).count(False) / len(verdicts) < 0.5


def test_no_text_is_dropped():
    # A heredoc's last line belongs to no node; test_commands.py covers what surrounds heredocs.
    valid = [text + "\n" for text in scripts(3000) if "<<" not in text and accepts(text)]
    assert len(valid) > 1500
    assert [text for text in valid if dropped_text(text)] == []
