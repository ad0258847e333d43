import pytest

from ecluse_classifiers.syntax import (
    MAX_BYTES,
    MAX_DEPTH,
    ParseError,
    ParseLimitError,
    parse,
    parse_expansions,
)
from tests.support.trees import programs

NESTINGS = [
    ("(", " )"),
    ("{ ", "; }"),
    ("if ", "; then b; fi"),
    ("while b; do ", "; done"),
    ("for b in c; { ", "; }"),
    ("case b in b) ", ";; esac"),
    ("f() { ", "; }"),
    ('b "$(', ')"'),
    ('>"$(', ')"'),
    ("b <(", ")"),
    ('"${b:-', '}"'),
    ("${b[", "]}"),
    ("$((", "))"),
    ("$[", "]"),
    ("b <<E@.\n$(", "\n)\nE@.\n"),
]


def nest(opener, closer, levels):
    text = "a"
    for level in range(levels):
        text = (opener + text + closer).replace("@", str(level))
    return text


@pytest.mark.parametrize(
    ("text", "position", "cause"),
    [
        ("a 'b", 2, "the opening ' is never closed"),
        ("a $(b", 2, "the opening $( is never closed"),
        ("a \\\n ${b", 5, "the opening ${ is never closed"),
        ("a; fi", 3, "unexpected `fi`"),
        ("a | | b 'c", 4, "unexpected `|`"),
        ("a $(b;;)", 5, "unexpected `;;`"),
        ("a >\nb", 3, "unexpected end of line"),
        ("if a; then b", 12, "unexpected end of text"),
        ("for a in b", 10, "unexpected end of text"),
        ("[[ a b ]]", 5, "unexpected `b`"),
        ("for ((a)); do b; done", 4, "`for ((` needs three expressions"),
        ("a\0b", 1, "a NUL byte"),
    ],
)
def test_an_error_has_a_position_and_a_cause(text, position, cause):
    with pytest.raises(ParseError) as caught:
        parse(text)
    assert (caught.value.position, caught.value.cause) == (position, cause)


@pytest.mark.parametrize(
    "text",
    [
        "((p <<E\nq\nE\n) )",
        'p "$(p <<E)\nE\n"\nq',
        "p $(p <<E)\\\nE\n;q",
        "p <<E $(p <<F)\nF\nE\nq",
        "p $(( '' $(p <<E) ))\n$(q)\nE",
        "p <<E; v=(\nE\n)",
        "p <<$(a  b)\n$(a b)\nq",
        "[[ a =~ (${x:-) ]]\nq\n[[ a =~ (}) ]]",
        "coproc p v[ #]; q",
        "shopt -s extglob\n!(q)",
        "shopt -s extglob\n@() {\nq\n}",
    ],
)
def test_text_whose_commands_are_unclear_is_refused(text):
    with pytest.raises(ParseError, match="it is unclear"):
        parse(text)


@pytest.mark.parametrize(("opener", "closer"), NESTINGS)
def test_nesting_is_read_up_to_the_limit(opener, closer):
    assert "?" not in programs(parse(nest(opener, closer, MAX_DEPTH)))
    with pytest.raises(ParseLimitError, match="64 levels"):
        parse(nest(opener, closer, MAX_DEPTH + 1))


@pytest.mark.parametrize(("opener", "closer"), NESTINGS)
def test_nesting_ends_with_its_construct(opener, closer):
    text = nest(opener, closer, 1) + "\n"
    assert programs(parse(text * 100)) == programs(parse(text)) * 100


@pytest.mark.parametrize("read", [parse, parse_expansions])
def test_nesting_already_used_counts(read):
    assert programs(read("$(a)", MAX_DEPTH - 1))[-1] == "a"
    for text, depth in (("$(a)", MAX_DEPTH), ("`$(a)`", MAX_DEPTH - 1), ("a", MAX_DEPTH + 1)):
        with pytest.raises(ParseLimitError):
            read(text, depth)


@pytest.mark.parametrize("opener", ["(", "$(", "$((", "$[", "${a-", "{ ", "a[", "[[ a =~ ("])
def test_a_flood_of_openers_is_refused_near_its_start(opener):
    with pytest.raises(ParseLimitError) as caught:
        parse(opener * 100_000)
    assert caught.value.position < 1000


@pytest.mark.parametrize(("opener", "closer"), [("$((a); ", ")"), ("a[$(", ")]")])
def test_nested_ambiguities_do_not_take_exponential_time(opener, closer):
    with pytest.raises(ParseLimitError, match="read twice"):
        parse(nest(opener, closer, 30))


def test_size_is_counted_in_bytes():
    assert parse("a" * MAX_BYTES).end == MAX_BYTES
    for text in ("a" * (MAX_BYTES + 1), "é" * (MAX_BYTES // 2 + 1)):
        with pytest.raises(ParseLimitError, match="1 MiB"):
            parse(text)


@pytest.mark.parametrize(
    ("head", "link", "tail"),
    [("", "a | ", "a"), ("", "a && ", "a"), ("if a; then ", "a; elif a; then ", "a; fi")],
)
def test_long_chains_are_not_nesting(head, link, tail):
    text = head + link * 3000 + tail
    assert len(programs(parse(text))) == text.count("a")
