"""Text that zsh reads differently from bash, and that is therefore never proved harmless there."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.state import ZSH
from ecluse_classifiers.syntax import tree

ZSH_SETTINGS = frozenset({ZSH, "globstar"})
#: Ordinary names in bash, which in zsh choose programs, folders or options.
SPECIAL_VARIABLES = frozenset(
    """path cdpath fpath manpath module_path argv commands functions aliases galiases saliases
    options nameddirs dirstack FPATH MODULE_PATH NULLCMD READNULLCMD ARGV0 STTY TMPPREFIX""".split()
)

_QUOTED = re.compile(r"""'[^']*+'|"(?>(?:\\.|[^"\\])*)"|\\.""", re.S)
_SINGLE_QUOTED = re.compile(r"""("(?>(?:\\.|[^"\\])*)")|'[^']*+'|\\.""", re.S)
_PATTERNS = (
    (re.compile(r"^=[^=~]|:=\w"), "`=name` as the path of a program"),
    (re.compile(r"^\w+=(?:.*:)?~"), "`~` after `=` as itself"),
    (
        re.compile(r"\{(?![1-9]\d*\.\.[1-9]\d*\})[^{}]{0,40}\.\."),
        "a range in braces in a way of its own",
    ),
    (re.compile(r"\*\*"), "`**` as any number of folders"),
    (re.compile(r"\("), "brackets in a word as glob qualifiers, which can run commands"),
    (re.compile(r"(?:^|/)\^."), "`^` as every file but those that follow"),
)
_has_expansion_flag = re.compile(r"""\$[=~^+#][\w{=~^]""").search
_is_modifier_or_subscript = re.compile(r"\[|:g?[aAcehlPqQrstu&]").match
_has_rare_escape = re.compile(r"\$'(?>(?:[^'\\]|\\[abeEfnrtv0-7x\\'\"])*)\\").search
_is_number_range = re.compile(r"<\d*-\d*>").match
_SAME_OPERATORS = frozenset("- :- = := + :+ ? :? # ## % %% / // /# /%".split()) | {""}


def check_for_zsh(ev: Evaluation, command: tree.Command, text: str) -> None:
    for node in tree.nodes(command):
        if reading := next(_readings(node, text), None):
            if not ev.foreign:
                ev.span = (node.start, node.end)
            differs(ev, reading)
            return


def differs(ev: Evaluation, reading: str) -> None:
    ev.unknown(f"Unlike bash, zsh reads {reading}.")


def _readings(node: tree.Node, text: str) -> Iterator[str]:
    if isinstance(node, tree.Word):
        yield from _word_readings(node, text[node.start : node.end])
    elif isinstance(node, tree.ArrayLiteral):
        yield "an array from 1, and its name as all of its elements"
    elif isinstance(node, tree.Parameter):
        element = node.index is not None and node.index.literal not in ("@", "*")
        if element or node.prefix == "!" or node.operator not in _SAME_OPERATORS:
            yield "this expansion in a way of its own"
    elif isinstance(node, tree.ProcessSubstitution) and node.end - node.start <= len("<()"):
        yield "an empty `<()` as a path"
    elif isinstance(node, tree.Simple) and not node.words and any(map(_is_heredoc, node.redirects)):
        yield "a heredoc with no command as one for `cat`"
    elif isinstance(node, tree.Simple) and not node.words and _assigns_and_opens(node):
        yield "an assignment as one to skip if its redirect fails"
    elif isinstance(node, tree.Simple) and _is_other_cd(node.words):
        yield "these operands of `cd` as another folder"
    else:
        yield from _redirect_readings(node, text)


def _redirect_readings(node: tree.Node, text: str) -> Iterator[str]:
    if isinstance(node, tree.Redirect):
        if _is_number_range(text, node.start + len(node.descriptor)):
            yield "`<1-9>` as a pattern for numbers"
        elif node.operator[-1] == ">" and text.startswith("!", node.target.start):
            yield "`>!` as a redirect to the next word"
    elif isinstance(node, tree.Pipeline):
        for first, second in pairwise(node.commands):
            sent, received = getattr(first, "redirects", ()), getattr(second, "redirects", ())
            if any(map(_is_output, sent)) or any(map(_is_input, received)):
                yield "a redirect in a pipeline as an addition to the pipe"
    elif sum(map(_is_input, getattr(node, "redirects", ()))) > 1:
        yield "every input that a command is given"


def _word_readings(word: tree.Word, typed: str) -> Iterator[str]:
    if word.literal is None:
        bare = "".join(
            p.value if type(p) is tree.Text and not p.quoted else "_" for p in word.parts
        )
    else:  # a heredoc's body has no quotes to remove, and nothing special in it
        bare = "" if "\n" in typed else _QUOTED.sub("_", typed)
    yield from (reading for pattern, reading in _PATTERNS if pattern.search(bare))
    if "$" in typed and _has_expansion_flag(_SINGLE_QUOTED.sub(r"\1", typed)):
        yield "a sign after `$` as an option of the expansion"
    if '$"' in typed and "$_" in _QUOTED.sub("_", typed):
        yield '`$"..."` as a dollar sign and a string'
    if "$'" in typed and _has_rare_escape(typed):
        yield "the rarer escapes of `$'...'` in a way of its own"
    for part, following in pairwise(word.parts):
        bare_name = type(part) is tree.Parameter and part.end - part.start == len(part.name) + 1
        if (
            bare_name
            and type(following) is tree.Text
            and _is_modifier_or_subscript(following.value)
        ):
            yield "what follows a variable's name as a modifier or a subscript"


def _is_other_cd(words: list[tree.Word]) -> bool:
    """`cd old new` substitutes in the current path, and `cd +1` goes back."""
    if not words or words[0].literal not in ("cd", "pushd"):
        return False
    operands = [word.literal or "" for word in words[1:] if word.literal not in ("--", "-P", "-L")]
    return len(operands) > 1 or any(re.fullmatch(r"[+-]\w+", operand) for operand in operands)


def _assigns_and_opens(node: tree.Simple) -> bool:
    return bool(node.assignments) and any(r.target.literal != "/dev/null" for r in node.redirects)


def _is_heredoc(redirect: tree.Redirect) -> bool:
    return redirect.operator.startswith("<<")


def _is_input(redirect: tree.Redirect) -> bool:
    return redirect.operator[0] == "<" and redirect.descriptor in ("", "0")


def _is_output(redirect: tree.Redirect) -> bool:
    to_file = redirect.operator[-1] != "&" and redirect.target.literal != "/dev/null"
    return to_file and redirect.operator[0] != "<" and redirect.descriptor in ("", "1")
