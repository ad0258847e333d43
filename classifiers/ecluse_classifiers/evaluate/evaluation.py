"""One analysis in progress: where it stands in the command, and what it has found."""

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from typing import Self, TypeVar

from msgspec import Struct

from ecluse_classifiers.analysis import (
    SHELL,
    Analysis,
    Finding,
    Flag,
    GitRead,
    Invocation,
    LiteralWrite,
    PathEffect,
    Resource,
    Span,
    Use,
)
from ecluse_classifiers.blocking import about_to_block
from ecluse_classifiers.context import Context
from ecluse_classifiers.evaluate.paths.overlay import Overlay
from ecluse_classifiers.evaluate.state import Jobs, Outcome, State, States
from ecluse_classifiers.facts import WorkspaceFacts
from ecluse_classifiers.syntax.errors import MAX_BYTES, MAX_DEPTH, NestingError
from ecluse_classifiers.syntax.tree import Command, Function, Word
from ecluse_classifiers.values import UNKNOWN, Computed, Piece, Value, prefix_of, text_of

#: Steps (commands and expanded words) allowed beyond one for every two characters of the text.
_SPARE_STEPS = 30_000
_QUICK_STEPS = 300  # a few milliseconds
#: Entries of folders that one analysis may look at.
MAX_ENTRIES = 200_000
_SHOWN_CHARACTERS = 80
_WORKING = frozenset(
    {
        Flag.RUNS_CODE,
        Flag.UNKNOWN,
        Flag.PACKAGE_INSTALL,
        Flag.GIT_WRITE,
        Flag.GIT_COMMIT,
        Flag.GIT_DISCARD,
    }
)
_MAX_SECRETS = 200

_Fact = TypeVar("_Fact")


def shown(value: Value) -> str:
    """A value as a sentence quotes it."""
    if not isinstance(value, str):
        return "a computed value"
    return f"`{value}`" if len(value) <= _SHOWN_CHARACTERS else f"`{value[:_SHOWN_CHARACTERS]}…`"


def _distinct(facts: list[_Fact]) -> tuple[_Fact, ...]:
    return tuple(dict.fromkeys(facts) if len(facts) > 1 else facts)


class Evaluation(Struct, eq=False):
    """Bash is recursive at every level. The abstract methods are the ways back to a higher one."""

    context: Context
    facts: WorkspaceFacts
    files: Overlay
    state: State
    steps: int  # that are left
    _long_from: int  # with fewer left, the analysis is no longer a quick one

    span: Span = (0, 0)
    words: Sequence[Word] = ()  # of the current command, to narrow a span to one of them
    foreign: bool = False  # the text being read is not the command's own, so spans stand still
    script: str = ""
    invocation: int = SHELL
    depth: int = 0
    stdin: Value = UNKNOWN
    printed: list[Value] | None = None  # what commands print, while something reads it
    flow_start: int = 0  # findings from here on belong to one pipeline
    in_flow: bool = False
    fed_from: int = (
        SHELL  # invocations from here on may give the current one its input or its words
    )
    concurrent: bool = False  # inside a pipeline or a background job
    forked_at: int = 0  # how many of `calls` began before the innermost pipeline or background job
    jobs: Jobs = Jobs()
    matches: tuple[str, ...] = ()  # the path that each enclosing loop over a pattern has reached
    repeating: bool = (
        False  # the current command runs once for each item of a list that is not known
    )
    single_program: bool = False  # do not follow what the program starts
    relinked: bool = False  # the command makes, moves or removes a symlink
    racing: bool = False  # a glob is expanded while other parts of the command run
    has_lines: bool = False  # the command has more than one
    gave_up: bool = False
    secret_values: tuple[str, ...] = ()
    entries_left: int = MAX_ENTRIES
    calls: tuple[object, ...] = ()  # functions and scripts being run, innermost last
    loops: tuple[tuple[States, States], ...] = ()  # states at each `break` and `continue`
    returns: States | None = None
    git_reads: tuple[GitRead, ...] = ()

    findings: list[Finding] = []
    entered: list[Finding] = []  # read-only folders that `cd` or `-C` may have led to
    invocations: list[Invocation] = []
    paths: list[PathEffect] = []
    uses: list[Use] = []
    scripts: dict[str, str] = {}
    literal_writes: list[LiteralWrite] = []
    piped: dict[str, Value] = {}  # the contents of each `<(...)` or heredoc by its path
    readers: dict[str, tuple[Command, State]] = {}  # each `>(...)` by its path
    listeners: dict[str, tuple[Command, State]] = {}  # jobs, by a new file that they read
    contents: dict[str, Computed] = {}  # what is known of computed text written to a file
    moves: dict[str, tuple[str, Span]] = {}  # from where each path last got a file
    renamed: dict[str, Value] = {}  # the program that `hash -p` gave to a name
    references: dict[str, str] = {}  # the variable that each `declare -n` names
    input_descriptors: set[str] = set()
    uncalled: dict[int, tuple[Function, State]] = {}
    foreign_functions: dict[int, Function] = {}
    new_git_settings: dict[str, str] = {}
    sure_folders: list[str] = []  # that the current command cannot fail to make
    traps: list[tuple[Value, Span, str, States]] = []  # with the states seen since

    @classmethod
    def begin(cls, context: Context, size: int) -> Self:
        steps = _SPARE_STEPS + size // 2
        files, state = Overlay(context.files), State(context.cwd, context.cwd)
        return cls(context, context.facts, files, state, steps, steps - _QUICK_STEPS)

    @abstractmethod
    def run(self, node: Command, states: States) -> Outcome: ...

    @abstractmethod
    def start(self, argv: Sequence[Value], tool: bool = False) -> Value:
        """Start a program, and return what it prints. A `tool` may be the project's own."""

    @abstractmethod
    def pieces(self, word: Word) -> list[Piece]:
        """Expand a word, short of splitting it."""

    @abstractmethod
    def on_assignment(self, name: str, value: Value) -> None: ...

    @abstractmethod
    def evaluate_number(self, expression: Value) -> None: ...

    def flag(
        self, flag: Flag, message: str, targets: tuple[str, ...] = (), word: str | None = None
    ) -> None:
        if self.script and flag in (Flag.UNKNOWN, Flag.RUNS_CODE):
            return  # the call of the script has `runs-code`, which says as much
        span = self.span
        if word is not None and not self.foreign:
            span = next(((w.start, w.end) for w in self.words[:64] if w.literal == word), span)
        self.findings.append(Finding(flag, span, message, targets, self.invocation, self.script))

    def excuse_last_finding(self, may_work_there: bool) -> None:
        """It is about a folder that may be read. It comes back if a program works there."""
        finding = self.findings.pop()
        if may_work_there:
            self.entered.append(finding)

    def unknown(self, message: str) -> None:
        self.flag(Flag.UNKNOWN, message)

    def use(self, resource: Resource, name: str | None) -> None:
        self.uses.append(Use(resource, name, self.span, self.invocation))

    def note_secret(self, value: Value) -> None:
        text = (text_of(value) or prefix_of(value)).strip()
        if text and text not in self.secret_values and len(self.secret_values) < _MAX_SECRETS:
            self.secret_values += (text,)

    def flows_from(self, flag: Flag) -> Finding | None:
        """A finding with this flag in what feeds the current command."""
        recent = self.findings[max(self.flow_start, len(self.findings) - 64) :]
        return next((finding for finding in recent if finding.flag is flag), None)

    def exhausted(self) -> bool:
        """Whether to stop repeating work. Each part of the text is still visited once."""
        if self.steps < self._long_from:
            about_to_block()
        if self.steps < 0 and not self.gave_up:
            self.gave_up = True
            self.unknown("The command repeats too much to be followed in full.")
            # What was passed over may start any program, which a ban must take into account.
            self.invocations.append(Invocation(None, (None,), frozenset(), (None,), self.span))
        return self.steps < 0

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise NestingError(self.span[0])

    def look_into(self, path: str) -> str | None:
        """A file's text, noting that the analysis depends on it."""
        contents = self.files.read(path, MAX_BYTES)
        if contents is None or b"\0" in contents or self.exhausted():
            return None
        self.steps -= len(contents) // 100
        self.scripts[path] = hashlib.sha256(contents).hexdigest()
        return contents.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    def write_literally(self, path: str, text: str, append: bool) -> None:
        self.literal_writes.append(LiteralWrite(path, text, append))
        earlier = self.files.texts.get(path, "") if append else ""
        self.files.texts[path] = (earlier + text)[:MAX_BYTES]

    def shorten(self, path: str) -> str:
        """A path as a person would write it."""
        for folder, short in ((self.context.workspace, ""), (self.context.places.home, "~/")):
            if path.startswith(folder + "/"):
                return short + path[len(folder) + 1 :]
        return path

    def _working_outside(self) -> list[Finding]:
        """A build or a commit in a read-only folder would fail halfway, so it is asked about."""
        working = {finding.invocation for finding in self.findings if finding.flag in _WORKING}
        calls = enumerate(self.invocations)
        moves = {index for index, call in calls if working and call.program in ("cd", "pushd")}
        working |= moves
        return [each for each in self.entered if each.invocation in working]

    def analysis(self) -> Analysis:
        if self.entered:
            self.findings += self._working_outside()
        return Analysis(
            _distinct(self.findings),
            tuple(self.invocations),
            _distinct(self.paths),
            _distinct(self.uses),
            tuple(self.scripts.items()),
            tuple(self.literal_writes),
            self.secret_values,
            git_reads=self.git_reads,
        )
