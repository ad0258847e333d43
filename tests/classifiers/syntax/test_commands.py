from concurrent.futures import ThreadPoolExecutor

import pytest

from ecluse_classifiers.syntax import parse, tree
from tests.support.trees import nodes, outline, programs

SHAPES = {
    "": "Sequence()",
    "\n # a\n": "Sequence()",
    "a b;": "a_b",
    "a; b & c\nd &": "Sequence([a Background(b) c Background(d)])",
    "a && b ||\n c &": "Background(AndOr(a [[&& b] [|| c]]))",
    "a && { b || c; }": "AndOr(a [[&& Sequence([AndOr(b [[|| c]])])]])",
    "{ a; b; } & c": "Sequence([Background(Sequence([a b])) c])",
    "! a | b |& c && d": "AndOr(Negated(Pipeline([a b c])) [[&& d]])",
    "! ! a": "a",
    "time -p -- a | time b": "Pipeline([a time_b])",
    "time; a": "Sequence([Sequence() a])",
    "(a; b) >x": "Redirected(Subshell(Sequence([a b])) [Redirect(> x)])",
    "((a) )": "Subshell(Subshell(a))",
    "((a))": "ArithmeticCommand(a)",
    "if a; then b; elif c; then d; elif e; then f; else g; fi": "If([[a b] [c d] [e f]] g)",
    "while a; do b; done": "While(a b)",
    "until a\ndo b\ndone": "While(a b until)",
    "for x in a do; do b; done": "For(x [a do] b)",
    "select x; { b; }": "For(x b select)",
    "for ((i=0; i<2; i++)) do a; done": "ArithmeticFor(i=0; i<2; i++ a)",
    "case a in b|if) c;& (esac) ;;& *) >x\nesac": (
        "Case(a [CaseClause([b if] c ;&) CaseClause([esac] Sequence() ;;&) "
        "CaseClause([<*>] Simple([Redirect(> x)]) ;;)])"
    ),
    "f() { a; } >x": "Function(f Redirected(Sequence([a]) [Redirect(> x)]))",
    "function f (a)": "Function(f Subshell(a))",
    "function f ()\n((1))": "Function(f ArithmeticCommand(1))",
    "coproc a b": "Background(a_b)",
    "coproc name (a) >x": "Background(Redirected(Subshell(a) [Redirect(> x)]) name)",
    "{ coproc a }": "Sequence([Background(a)])",
    "[[ -f a && ! ( b || c < d ) ]]": "Conditional([Test(-f [a]) Test(-n [b]) Test(< [c d])])",
    "[[ a =~ ^(b c)|'.' ]]": "Conditional([Test(=~ [a <^(b c)| '.'>])])",
    "[[ a == !(b|c) ]]": "Conditional([Test(== [a <!(b|c)>])])",
    "[ a > b ]": "Simple([[ a ]] [Redirect(> b)])",
    "a=1 b[2 ]+=~ c d=3": "Simple([c d=3] [Assignment(a 1) Assignment(b <~> 2  append)])",
    "a=(b # c\n[1 ]=d)": "Simple([Assignment(a <ArrayLiteral([b <[1 ]=d>])>)])",
    "declare a=(b)": "declare_<a= ArrayLiteral([b])>",
    "a[1 2] b": "<a[1 2]>_b",
    "a=1 if": "Simple([if] [Assignment(a 1)])",
    "a 2>&1 {fd}<b &>>c": "Simple([a] [Redirect(>& 1 2) Redirect(< b {fd}) Redirect(&>> c)])",
    "a >&-b 2 <<<c": "Simple([a b 2] [Redirect(>& -) Redirect(<<< c)])",
    "a 9999999999>b": "Simple([a 9999999999] [Redirect(> b)])",
    "a b#c #d": "a_b#c",
    "a\r\nb": "Sequence([a\r b])",
    "i\\\nf a &\\\n& b; then c=\\\n1; fi": "If([[AndOr(a [[&& b]]) Simple([Assignment(c 1)])]])",
    "a # b \\\nc": "Sequence([a c])",
    "shopt -s extglob\na !(b|c d)e": "Sequence([shopt_-s_extglob a_<!(b|c d)e>])",
    "!(a)": "Negated(Subshell(a))",
}

HEREDOCS = {
    "a <<E\nb\nE\nc": (["b\n"], ["a", "c"]),
    "a <<E\nb\n E\nEE\n": (["b\n E\nEE\n"], ["a"]),
    "a <<E": ([""], ["a"]),
    "a <<''\nb\n\nc": (["b\n"], ["a", "c"]),
    "a <<E\\F\n$(b) \\$\nEF": (["$(b) \\$\n"], ["a"]),
    "a <<E\n\\$b \\\" 'c'\nE": (["$b \\\" 'c'\n"], ["a"]),
    "a <<$x\nb\n$x\nc": (["b\n"], ["a", "c"]),
    "a <<-E <<-'F' | b\n\tc\n\tE\n\t\td\n\tF\ne": (["c\n", "d\n"], ["a", "b", "e"]),
    "a <<E\nb\\\nE\nE\\\n\nc": (["bE\n"], ["a", "c"]),
    "a <<'E'\nb\\\nE\nc": (["b\\\n"], ["a", "c"]),
    "a <<E # b \\\nE\nc": ([""], ["a", "c"]),
    "a \"$(b <<'E'\n) \" '\nE\n)\"; c": ([") \" '\n"], ["a", "b", "c"]),
    "a $(b <<E\nc\nE); d": (["c\n"], ["a", "b", "d"]),
    "a $(b <<E)\nc\nE\nd": (["c\n"], ["a", "b", "d"]),
    "a <<E $(b\nc)\nd\nE": (["d\n"], ["a", "b", "c"]),
    "case a in a) b <<E ;;\nc\nE\nesac": (["c\n"], ["b"]),
}


@pytest.mark.parametrize(("text", "shape"), SHAPES.items())
def test_shape(text, shape):
    assert outline(parse(text)) == shape


@pytest.mark.parametrize(("text", "expected"), HEREDOCS.items())
def test_heredoc_bodies_and_the_commands_around_them(text, expected):
    root = parse(text)
    bodies = [redirect.target.literal for redirect in nodes(root, tree.Redirect)]
    assert (bodies, programs(root)) == expected


def test_a_loop_over_nothing_is_not_one_over_the_parameters():
    assert parse("for x in; do a; done").words == []
    assert parse("for x; do a; done").words is None


@pytest.mark.parametrize(
    "text",
    [
        "a; rm -r x # b",
        "a \\\n b \\\n && rm -r x\\\n; c",
        'a "`b \\"\\`rm -r x\\`\\"`"',
        "a <<-E\n\t\tb\\\nc\n\t$(rm -r x)\n\tE",
        "a <<'E'\n\\\n\\\nE\nrm -r x",
        "é \"${y:-'$(rm -r x)'}\"",
    ],
)
def test_spans_point_into_the_text_as_written(text):
    (command,) = [c for c in nodes(parse(text), tree.Simple) if c.words[0].literal == "rm"]
    assert text[command.start : command.end] == "rm -r x"
    assert [text[word.start : word.end] for word in command.words] == ["rm", "-r", "x"]


def test_threads_share_nothing():
    texts = [*SHAPES, *HEREDOCS] * 20
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(parse, texts)) == [parse(text) for text in texts]
