import pytest

from ecluse_classifiers.syntax import parse, parse_expansions
from tests.support.trees import outline, programs

LITERALS = {
    **{text: text for text in ("[", "]", "{}", "{a}", "HEAD~1", "@{u}", "--a=~/b", "a:~", "$")},
    "a'b c'\"d\"\\ e": "ab cd e",
    "''": "",
    '"\\a\\$\\"\\\\"': '\\a$"\\',
    "'a\\\nb'\"c\\\nd\"": "a\\\nbcd",
    "\\*'?'\"[a]\"": "*?[a]",
    "{a','b}": "{a,b}",
    "\\~": "~",
    "a\\": "a\\",
    '$"a"': "a",
    "\"$'a'\"": "$'a'",
    r"$'\x41\101\u00e9\xc3\xa9\cA\e\'\q\x{42}'": "AAéé\x01\x1b'\\qB",
    r"$'a\0b'c": "ac",
    r"$'\xff'": "\udcff",
}

PARTS = {
    **{text: text for text in ("*", "a?", "[ab]", "{a,b}", "{1..3}", "~", "of=~/a", "a=b:~")},
    "a'b'\\c*": "a 'bc' *",
    '""$a': "'' Parameter(a)",
    '"$@"': "Parameter(@ quoted)",
    "$12$$": "Parameter(1) 2 Parameter($)",
    "${12}${#}${!}": "Parameter(12) Parameter(#) Parameter(!)",
    "${#a[@]}": "Parameter(a # @)",
    "${##}": "Parameter(# #)",
    "${!a*}": "Parameter(a ! *)",
    "${a:-b 'c'}": "Parameter(a :- <b  'c'>)",
    "\"${a:-b 'c'}\"": "Parameter(a quoted :- b 'c')",
    "\"${a%%*'?'}\"": "Parameter(a quoted %% <* '?'>)",
    "${a//b\\//&}": "Parameter(a // <b '/'> <&>)",
    "${a///}": "Parameter(a // </>)",
    "${a: -1:2}": "Parameter(a :  -1:2)",
    "${a+}": "Parameter(a + <>)",
    "${a@Q}": "Parameter(a @ <Q>)",
    "${a:-{}}": "Parameter(a :- <{>) }",
    "$((1 + ($a)))": "Arithmetic(<'1 + (' Parameter(a quoted) ')'>)",
    "$[a[1]]": "Arithmetic(a[1])",
    "$((a) | b)": "CommandSubstitution(Pipeline([Subshell(a) b]))",
    '"$()"': "CommandSubstitution(Sequence() quoted)",
    "a<(b)>(c)": "a ProcessSubstitution(b) ProcessSubstitution(c feeds_body)",
}

RUNS_Q = [
    "p 'a'$(q)'c'",
    "p ${x:-$(q)}",
    "p \"${x:-'$(q)'}\"",
    "p ${x:-<(q)}",
    'p "${x#<(q)}"',
    'p "${x/a/`q`}"',
    "p ${x:'$(q)'}",
    "p ${v['$(q)']}",
    "p $(( '$(q)' ))",
    "p $(( '$(q 'a')' ))",
    "p $[ '`q`' ]",
    "(( '$(q)' ))",
    "for (( '$(q)'; 0; )); do :; done",
    "v['$(q)']=1",
    "v=([$(q)]=1)",
    "p `p \\`q\\``",
    "p `q\nif`",
    "p $\\\n(q)",
    "p $(case a in a) q;; esac)",
    "p $(# )\nq)",
    "p <<E\n'$(q)'\nE",
    "p <<E\n`q` $(\nE",
    "p <<E\n$\\\n(q)\nE",
    "[[ a =~ ($(q)) ]]",
    "coproc $(q) { p; }",
    "case a in $(q)) ;; esac",
    "p $(( ${x:-))\nq\np $((1))",
    "p <((p) <<E\n)\nq\nE",
    "x=1 >a v[ ; q; ]=1",
]

RUNS_NO_Q = [
    "p '$(q)' \\`q\\` \"\\$(q)\" $'$(q)' # $(q)",
    "p ${x:-'$(q)'}",
    "p \"${x#'$(q)'}\"",
    'p "<(q)"',
    'p "${x:-"a $y/b"}" "${x:-$\'\\n\'}"',
    "p <<'E'\n$(q)\nE",
    "p <<E\n\\$(q) <(q)\nE",
    "p $((q))",
]

UNREADABLE = [
    "p `if`",
    "p <<E\n$(if)\nE",
    "p ${a b}",
    "p ${v[}'$(q)']}",
    'p "${x:-"$"(q)}"',
    'p "${x:-"$\\(q)"}"',
    'p "${x:-"$y"z}"',
    "p \"${x:-$'\\x24'(q)}\"",
    "p \"${x?$'$(q)'}\"",
    "p \"${x:-'}'}\"",
    "p <<E\n${x#${y=$'$(q)'}}\nE",
    'p <<E\n${x-$"(q)"}\nE',
    "p $((1 #))",
    "p $[ $(p ]) ]",
    "v=(['$(q)']=1)",
    "v=([${x-\\`q\\`}]=1)",
    "v[<(q)]=1",
    "p {v[x]}>a",
]


@pytest.mark.parametrize(("text", "value"), LITERALS.items())
def test_literal(text, value):
    (_, word) = parse(f"p {text}").words
    assert (word.literal, word.parts) == (value, ())


@pytest.mark.parametrize(("text", "parts"), PARTS.items())
def test_parts(text, parts):
    (_, word) = parse(f"p {text}").words
    assert outline(word) == f"<{parts}>"


@pytest.mark.parametrize("text", RUNS_Q)
def test_a_substitution_that_bash_runs_is_found(text):
    assert "q" in programs(parse(text))


@pytest.mark.parametrize("text", RUNS_NO_Q)
def test_quoted_text_is_data(text):
    assert programs(parse(text)) == ["p"]


@pytest.mark.parametrize("text", UNREADABLE)
def test_what_cannot_be_read_is_marked(text):
    assert "?" in programs(parse(text))


def test_expansions_are_read_as_in_a_heredoc():
    assert parse_expansions("a[\"1\"] '*' \\$").literal == "a[\"1\"] '*' $"
    assert programs(parse_expansions("a['$(p)'] `q` $(")) == ["p", "q", "?"]
