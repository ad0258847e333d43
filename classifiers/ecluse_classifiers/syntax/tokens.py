"""Splits a script into the tokens of bash's grammar.

What the grammar need not look into is one token: a whole simple command passes as an
ASSIGNMENT_WORD, `[[ ]]` as an ARITH_CMD, and a compound command's redirects as one `> WORD`.
"""

import re
from collections.abc import Callable

from ecluse_classifiers.syntax.actions import Mark
from ecluse_classifiers.syntax.conditionals import read_conditional
from ecluse_classifiers.syntax.errors import ParseError
from ecluse_classifiers.syntax.lines import end_line, skip_newlines
from ecluse_classifiers.syntax.scanner import WORD_END, Scanner
from ecluse_classifiers.syntax.simple import at_subscript, at_word, read_simple
from ecluse_classifiers.syntax.tree import ArithmeticCommand, Node, Sequence, Simple, Text, Word
from ecluse_classifiers.syntax.words import quoting
from ecluse_classifiers.syntax.words.reader import at_extended_glob, read_expression, read_word

Token = tuple[str, Node]

_SIMPLE = "ASSIGNMENT_WORD"
_KEYWORDS = "if|then|elif|else|fi|case|in|esac|for|select|while|until|done|do|function|coproc|time"
_KINDS = {keyword: keyword.upper() for keyword in _KEYWORDS.split("|")} | {
    "select": "FOR",  # bashlex has the stricter rules of an older bash for it
    "{": "LEFT_CURLY",
    "}": "RIGHT_CURLY",
    "(": "LEFT_PAREN",
    ")": "RIGHT_PAREN",
    "!": "BANG",
    "|": "BAR",
    "|&": "BAR",
    "&&": "AND_AND",
    "||": "OR_OR",
    "&": "AMPERSAND",
    ";": "SEMICOLON",
    ";;": "SEMI_SEMI",
    ";&": "SEMI_SEMI",
    ";;&": "SEMI_SEMI",
    "\n": "NEWLINE",
    "#": "NEWLINE",
    "[[": "ARITH_CMD",
    "]]": "COND_END",
    "": "EOF",
}
_COMPOUND_STARTS = frozenset({"if", "case", "for", "select", "while", "until", "{", "(", "[["})
_COMPOUND_ENDS = frozenset({"FI", "ESAC", "DONE", "RIGHT_CURLY", "RIGHT_PAREN", "ARITH_CMD"})

_MARK = re.compile(
    rf"[ \t]*+(&&|\|[|&]?|;;?&?|&(?!>)|[\n#()]|\Z|(?:{_KEYWORDS}|[{{}}!]|\[\[|\]\]){WORD_END})?"
)
_EMPTY_PARENTHESES = re.compile(r"[ \t]*\([ \t]*\)")
_TIME_OPTIONS = re.compile(rf"(?:[ \t]+-p{WORD_END})?(?:[ \t]+--{WORD_END})?")


class Lexer:
    """Appends to `tokens`, so that those before an error are kept."""

    __slots__ = ("_in_loop_head", "_scanner", "_subshells", "tokens")

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._subshells = 0
        self._in_loop_head = False
        self.tokens: list[Token] = []

    def read(self, parenthesised: bool) -> None:
        """Reads up to the end of the text or, if `parenthesised`, up to an unpaired `)`."""
        scanner, tokens = self._scanner, self.tokens
        while match := _MARK.match(scanner.text, scanner.position):
            scanner.position = end = match.end()
            text = match[1]
            if text is None:
                self._add_simple(read_simple(scanner))
                continue
            mark = Mark(end - len(text), end, text)
            if not text or (text == ")" and parenthesised and not self._subshells):
                scanner.position = mark.start
                tokens.append(("EOF", mark))
                return
            tokens.append((_KINDS[text], mark))
            if follow_up := _FOLLOW_UPS.get(text):
                follow_up(self, mark)

    def _add_simple(self, command: Simple) -> None:
        scanner, tokens, words = self._scanner, self.tokens, command.words
        if not words:
            if not command.assignments and self._after_compound():
                tokens += [("GREATER", command), ("WORD", command)]
                return
        elif len(words) == 1:
            alone = not command.assignments and not command.redirects
            if alone and scanner.peek() == "(":
                tokens.append(("WORD", self._as_name(words[0])))
                return
        elif words[0].literal == "shopt" and any(word.literal == "extglob" for word in words):
            scanner.job.extglob = True
        tokens.append((_SIMPLE, command))

    def _after_compound(self) -> bool:
        if not self.tokens:
            return False
        kind, last = self.tokens[-1]
        return kind in _COMPOUND_ENDS and not (type(last) is Mark and last.ends_pattern)

    def _as_name(self, word: Word) -> Mark:
        return Mark(word.start, word.end, self._scanner.text[word.start : word.end])

    def _next_mark(self) -> str | None:
        match = _MARK.match(self._scanner.text, self._scanner.position)
        return match[1] if match else None

    def _accept(self, text: str) -> bool:
        """Adds the keyword or operator, if it comes next."""
        if self._next_mark() != text:
            return False
        scanner = self._scanner
        scanner.peek()
        start = scanner.position
        scanner.position += len(text)
        self.tokens.append((_KINDS[text], Mark(start, scanner.position, text)))
        return True

    def _open(self, mark: Mark) -> None:
        self._scanner.descend()

    def _close(self, mark: Mark) -> None:
        self._scanner.depth -= 1

    def _open_body(self, mark: Mark) -> None:
        """The `do` or `{` of a loop stays on the level that the loop opened."""
        if mark.text == "{" and not self._in_loop_head:
            self._scanner.descend()
        self._in_loop_head = False

    def _end_line(self, mark: Mark) -> None:
        self._scanner.position = mark.start
        end_line(self._scanner)

    def _open_parenthesis(self, mark: Mark) -> None:
        scanner = self._scanner
        scanner.position = mark.start
        if scanner.job.extglob and mark.start and at_extended_glob(scanner):
            raise ParseError("it is unclear whether this is a pattern or a subshell", mark.start)
        if scanner.text.startswith("((", mark.start):
            if expression := self._read_arithmetic():
                command = ArithmeticCommand(mark.start, scanner.position, expression)
                self.tokens[-1] = ("ARITH_CMD", command)
                return
            if scanner.text.startswith("\n", scanner.position):
                raise scanner.unexpected()
            scanner.tried = max(scanner.tried, scanner.position)
        scanner.rewind(mark.start)
        scanner.position = mark.end
        scanner.descend()
        self._subshells += 1

    def _close_parenthesis(self, mark: Mark) -> None:
        if not self._subshells:
            raise self._scanner.unexpected(mark.start)
        self._scanner.depth -= 1
        self._subshells -= 1

    def _read_arithmetic(self) -> Word | None:
        """Reads `(( ))`, unless the two parentheses close apart."""
        scanner = self._scanner
        start = scanner.position
        scanner.descend()
        scanner.position += 2
        expression = read_expression(scanner, quoting.ARITHMETIC)
        scanner.close(")", "((", start)
        scanner.depth -= 1
        if not scanner.text.startswith(")", scanner.position):
            return None
        scanner.position += 1
        return expression

    def _read_conditional(self, mark: Mark) -> None:
        self._scanner.descend()
        self.tokens[-1] = ("ARITH_CMD", read_conditional(self._scanner, mark.start))
        self._scanner.depth -= 1

    def _read_loop_head(self, mark: Mark) -> None:
        scanner = self._scanner
        scanner.descend()
        self._in_loop_head = True
        if scanner.peek() == "(" and mark.text == "for":
            self._read_loop_expressions()
            return
        self.tokens.append(("WORD", self._as_name(read_word(scanner))))
        on_new_line = skip_newlines(scanner)
        if self._accept("in"):
            while scanner.peek() not in (";", "\n", "#", ""):
                self.tokens.append(("WORD", read_word(scanner)))
        elif self._next_mark() == (";" if on_new_line else "{"):
            raise scanner.unexpected()

    def _read_loop_expressions(self) -> None:
        scanner = self._scanner
        start = scanner.position
        expressions = scanner.text.startswith("((", start) and self._read_arithmetic()
        if not expressions:
            raise scanner.unexpected(start)
        texts = [part.value for part in expressions.parts if isinstance(part, Text)]
        if (expressions.literal or "".join(texts)).count(";") != 2:
            raise ParseError("`for ((` needs three expressions", start)
        self.tokens.append(("ARITH_FOR_EXPRS", expressions))

    def _read_case_head(self, mark: Mark) -> None:
        scanner = self._scanner
        scanner.descend()
        self.tokens.append(("WORD", read_word(scanner)))
        skip_newlines(scanner)
        if not self._accept("in"):
            raise scanner.unexpected()
        self._read_patterns(mark)

    def _read_patterns(self, mark: Mark) -> None:
        scanner = self._scanner
        skip_newlines(scanner)
        if self._next_mark() == "esac":
            return
        self._accept("(")
        self.tokens.append(("WORD", read_word(scanner)))
        while self._accept("|"):
            self.tokens.append(("WORD", read_word(scanner)))
        if scanner.peek() != ")":
            raise scanner.unexpected()
        scanner.position += 1
        closer = Mark(scanner.position - 1, scanner.position, ")", ends_pattern=True)
        self.tokens.append(("RIGHT_PAREN", closer))

    def _read_function_name(self, mark: Mark) -> None:
        self.tokens.append(("WORD", self._as_name(read_word(self._scanner))))
        # Without a newline, bashlex's grammar takes the `(` of a subshell for that of `()`.
        if not _EMPTY_PARENTHESES.match(self._scanner.text, self._scanner.position):
            self.tokens.append(("NEWLINE", mark))

    def _read_coprocess_name(self, mark: Mark) -> None:
        """Keywords still count after one word, which names the coprocess of a compound command."""
        scanner = self._scanner
        if self._next_mark() is not None or not at_word(scanner):
            return
        word = read_word(scanner)
        following = self._next_mark()
        if following in _COMPOUND_STARTS:
            self.tokens.append(("WORD", word))
        elif following not in (None, "time"):
            self.tokens.append((_SIMPLE, Simple(word.start, word.end, [word], [], [])))
        elif at_subscript(scanner):
            raise ParseError("it is unclear where this coprocess's words end", word.start)
        else:
            scanner.rewind(word.start)

    def _read_time(self, mark: Mark) -> None:
        scanner, tokens = self._scanner, self.tokens
        before = [kind for kind, _ in tokens[-3:-1]]
        if before[-1:] in (["BAR"], ["COPROC"]) or before == ["BAR", "NEWLINE"]:
            tokens.pop()  # here it names a program
            scanner.position = mark.start
            self._add_simple(read_simple(scanner))
            return
        scanner.take(_TIME_OPTIONS)
        self._allow_no_command(mark)

    def _allow_no_command(self, mark: Mark) -> None:
        following = self._next_mark()
        alone = following == ")" and mark.text == "time" and len(self.tokens) == 1
        if alone or following in (";", "\n", "#", ""):
            self.tokens.append((_SIMPLE, Sequence(mark.end, mark.end, [])))


#: What to do after each keyword or operator that needs more than its token.
_FOLLOW_UPS: dict[str, Callable[[Lexer, Mark], None]] = {
    **dict.fromkeys(("\n", "#"), Lexer._end_line),
    **dict.fromkeys(("if", "while", "until"), Lexer._open),
    **dict.fromkeys(("do", "{"), Lexer._open_body),
    **dict.fromkeys(("fi", "esac", "done", "}"), Lexer._close),
    **dict.fromkeys(("for", "select"), Lexer._read_loop_head),
    **dict.fromkeys((";;", ";&", ";;&"), Lexer._read_patterns),
    "(": Lexer._open_parenthesis,
    ")": Lexer._close_parenthesis,
    "[[": Lexer._read_conditional,
    "case": Lexer._read_case_head,
    "function": Lexer._read_function_name,
    "coproc": Lexer._read_coprocess_name,
    "time": Lexer._read_time,
    "!": Lexer._allow_no_command,
}
