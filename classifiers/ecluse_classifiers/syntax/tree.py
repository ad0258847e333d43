"""The syntax tree of a bash script. `start` and `end` are character offsets into its text."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct, structs


class Node(Struct, gc=False):
    start: int
    end: int


class Word(Node):
    """One shell word.

    `literal` is its value after quote removal where nothing in it can expand (no substitution, and
    no unquoted glob, brace list or tilde); `parts` is then empty. Otherwise `literal` is None.
    """

    literal: str | None
    parts: tuple[Part, ...] = ()


class Text(Struct, gc=False):
    """Characters of a word, with quotes removed and escapes decoded."""

    value: str
    quoted: bool


class Parameter(Node):
    """`$name` or `${prefix name[index] operator argument / replacement}`."""

    name: str  # empty in a bad substitution, whose text is then `argument`
    quoted: bool
    prefix: str = ""  # "#" or "!"
    index: Word | None = None
    operator: str = ""  # as written: ":-", "%%", "//", "/#", "^^", ":", "@", "*", ...
    argument: Word | None = None
    replacement: Word | None = None


class CommandSubstitution(Node):
    """`$(...)` or backticks."""

    body: Command
    quoted: bool


class ProcessSubstitution(Node):
    """`<(...)`, or `>(...)` where `feeds_body`."""

    body: Command
    feeds_body: bool


class Arithmetic(Node):
    """`$((...))` or `$[...]`."""

    expression: Word


class ArrayLiteral(Node):
    """The `(a b [k]=c)` of an assignment, or of an argument to `declare` and its kin."""

    elements: tuple[Word, ...]


Part = Text | Parameter | CommandSubstitution | ProcessSubstitution | Arithmetic | ArrayLiteral


class Assignment(Node):
    name: str
    value: Word
    index: Word | None = None
    append: bool = False


class Redirect(Node):
    """For `<<` and `<<-`, `target` is the heredoc's body, all of it quoted."""

    operator: str
    target: Word
    descriptor: str = ""  # as written: "2" or "{name}"


class Simple(Node):
    words: list[Word]
    assignments: list[Assignment]
    redirects: list[Redirect]


class Pipeline(Node):
    """Two or more commands joined by `|` or `|&`."""

    commands: list[Command]


class Negated(Node):
    """`! body`. The keyword `time` changes nothing that is analysed, so it leaves no node."""

    body: Command


class AndOr(Node):
    first: Command
    rest: list[tuple[str, Command]]  # each with its "&&" or "||"


class Sequence(Node):
    """Commands run in turn by one shell: a script, a list or `{ ...; }`. It may be empty.

    Only braces make one of a single command.
    """

    commands: list[Command]


class Background(Node):
    """`body &`, or a coprocess."""

    body: Command
    name: Word | None = None  # a coprocess's: bash expands it, then sets it and `name_PID`


class Subshell(Node):
    body: Command


class Redirected(Node):
    """A compound command with its redirects."""

    body: Command
    redirects: list[Redirect]


class If(Node):
    branches: list[tuple[Command, Command]]  # condition and body of `if` and of each `elif`
    otherwise: Command | None


class While(Node):
    condition: Command
    body: Command
    until: bool


class For(Node):
    name: str
    words: list[Word] | None  # None: the positional parameters
    body: Command
    select: bool = False


class ArithmeticFor(Node):
    expressions: Word  # all three, with their semicolons
    body: Command


class CaseClause(Node):
    patterns: list[Word]
    body: Command
    terminator: str  # ";;", ";&" or ";;&"


class Case(Node):
    subject: Word
    clauses: list[CaseClause]


class Function(Node):
    name: str
    body: Command


class ArithmeticCommand(Node):
    expression: Word


class Test(Node):
    """One test of `[[ ]]`. A lone word has the operator "-n"."""

    operator: str
    operands: tuple[Word, ...]


class Conditional(Node):
    """`[[ ]]`, as the flat list of the tests that it may make."""

    tests: list[Test]


class Unreadable(Node):
    """Invalid text that bash parses only once it runs, as in backticks or a heredoc's `$(`."""

    cause: str


Command = (
    Simple
    | Pipeline
    | Negated
    | AndOr
    | Sequence
    | Background
    | Subshell
    | Redirected
    | If
    | While
    | For
    | ArithmeticFor
    | Case
    | Function
    | ArithmeticCommand
    | Conditional
    | Unreadable
)


def nodes(top: Node) -> Iterator[Node]:
    """The node and all below it."""
    pending: list[object] = [top]
    while pending:
        item = pending.pop()
        if isinstance(item, Node):
            yield item
            pending += structs.astuple(item)[:1:-1]
        elif isinstance(item, list | tuple):
            pending += reversed(item)
