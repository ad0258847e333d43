"""Commands that another program starts: sudo, env, xargs, find -exec, sh -c and their kin."""

import re
from collections.abc import Sequence
from itertools import chain

from msgspec import structs

from ecluse_classifiers.analysis import ANY_VARIABLE, Flag, Resource
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.paths.accesses import locate
from ecluse_classifiers.evaluate.paths.walk import walk
from ecluse_classifiers.evaluate.roles.call_state import CallState
from ecluse_classifiers.evaluate.scripts.script_files import nearest, run_script
from ecluse_classifiers.evaluate.shell import jobs
from ecluse_classifiers.evaluate.shell.nested import run_in_new_shell
from ecluse_classifiers.evaluate.shell.variables import assign, scalar, set_option
from ecluse_classifiers.evaluate.state import Binding, Jobs
from ecluse_classifiers.places import is_within
from ecluse_classifiers.values import (
    UNKNOWN,
    Computed,
    FoundPaths,
    Shape,
    Value,
    after,
    blurred,
    guessed,
    is_endless,
    joined,
    prefix_of,
    text_of,
)

_MAX_REPLACEMENTS = 100
#: The variable that stands for a path which a wrapper puts into the middle of a word.
_FOUND = "found_path"
_QUOTING = re.compile(r"""'([^'\n]*)'|"([^"\n]*)"|\\(.)""")
_ITEM = re.compile(r"""(?:'[^'\n]{0,4096}'|"[^"\n]{0,4096}"|\\.|\S)+""")
_is_plain_path = re.compile(r"[\w./][\w./+@,-]*", re.A).fullmatch
_hides_variables = re.compile(rf"['\\`#]|<<|\$\$|(?<!\$\{{){_FOUND}|[^\s\"]\$\{{{_FOUND}").search


def command(current: CallState, words: Sequence[Value], tool: bool = False) -> None:
    ev, state = current.ev, current.ev.state
    if current.behaviour.assigns:
        words = _after_assignments(current, words)
    if not words:
        ev.state = state
        return
    ev.descend()
    stdin, repeating, before = ev.stdin, ev.repeating, ev.jobs
    for argv in filter(None, _with_inputs(current, words)):
        ev.steps -= 1 + len(argv) // 4
        if current.behaviour.input.startswith("arguments"):
            ev.stdin, ev.repeating = UNKNOWN, True
        if argv is not words and (likely := guessed(argv)) != argv:
            ev.start(likely, tool)
        ev.start(argv, tool)
    ev.depth -= 1
    ev.state, ev.stdin, ev.repeating = state, stdin, repeating
    _judge_jobs(current, before)


def _judge_jobs(current: CallState, before: Jobs) -> None:
    """For a program that runs its command for ever, or once for each item of its input."""
    ev, behaviour = current.ev, current.behaviour
    is_fed = behaviour.input == "arguments" and behaviour.inputs_after not in current.call.operands
    if (is_fed or behaviour.repeats) and (behaviour.detaches or jobs.pile_up(ev, before)):
        if behaviour.repeats or is_endless(ev.stdin):
            rounds = jobs.Rounds.ENDLESS
        else:
            is_known = isinstance(ev.stdin, str) or ev.stdin.listing
            rounds = jobs.Rounds.FEW if is_known else jobs.Rounds.UNKNOWN
        jobs.judge_repetition(ev, ev.jobs, len(ev.findings), rounds)


def fetched_tool(current: CallState, words: Sequence[Value]) -> None:
    """A tool that comes from the npm registry unless the project has it."""
    name = text_of(words[0]) or ""
    program = name.rpartition("/")[2]
    if "@" in name[1:] or not nearest(current.ev, f"node_modules/.bin/{program}"):
        current.ev.use(Resource.REGISTRY, "npm")
        message = (
            f"`{current.call.title}` fetches {shown(words[0])}, which the project does not have."
        )
        current.ev.flag(Flag.PACKAGE_INSTALL, message, (name,) if name else ())
    command(current, words, tool=True)


def command_nearby(current: CallState, words: Sequence[Value]) -> None:
    """A command that runs in the folder of each path that is found."""
    command(current, words)
    if current.ev.exhausted():
        return
    state = current.ev.state
    current.ev.state = structs.replace(state, cwd=None, pwd=None)
    command(current, [word for word in words if word != current.behaviour.placeholder] + [""])
    current.ev.state = state


def _after_assignments(current: CallState, words: Sequence[Value]) -> Sequence[Value]:
    ev = current.ev
    if current.call.names or Flag.PRIVILEGE in current.behaviour.flags:
        # Its options, or its own policy, may clear any variable.
        unsure: dict[str, Binding] = {n: blurred(scalar(v)) for n, v in ev.state.variables.items()}
        unsure[ANY_VARIABLE] = UNKNOWN
        ev.state = structs.replace(ev.state, variables=unsure, functions={})
    for index, word in enumerate(words):
        name, equals, _ = prefix_of(word).partition("=")
        if not equals or (isinstance(word, Computed) and word.many):
            return words[index:]
        assign(ev, name, after(word, len(name) + 1))
        set_option(ev, f"export:{name}")
    return ()


def _with_inputs(current: CallState, words: Sequence[Value]) -> list[Sequence[Value]]:
    """The command lines, with what the wrapper reads or finds put in."""
    behaviour = current.behaviour
    placeholder = current.placeholder or behaviour.placeholder
    if behaviour.inputs_after and behaviour.inputs_after in words:
        end = words.index(behaviour.inputs_after)
        words, inputs = words[:end], [word for word in words[end:] if word != words[end]]
        inputs = inputs[: 1 if current.ev.exhausted() else _MAX_REPLACEMENTS]
    elif placeholder or behaviour.input.startswith("arguments"):
        inputs = _inputs(current, by_line=bool(placeholder))
    else:
        return [words]
    if not isinstance(placeholder, str):
        return [[UNKNOWN]]
    if not placeholder or not any(placeholder in (text_of(word) or "") for word in words):
        if not behaviour.appends:
            return [words]
        # They may be shared among several commands, each of which takes its first for code.
        shared = behaviour.inputs_after or any(isinstance(item, Computed) for item in inputs)
        return [[*words, *inputs], *([*words, item] for item in inputs[1:] if shared)]
    singles = [structs.replace(v, many=False) if isinstance(v, Computed) else v for v in inputs]
    return [[_replaced(word, placeholder, value) for word in words] for value in singles or [""]]


def _inputs(current: CallState, by_line: bool) -> list[Value]:
    source = current.behaviour.input
    if not source.startswith("arguments"):
        current.ev.steps -= len(current.walked)
        return [Computed(listing=None if current.ev.exhausted() else current.listing(), many=True)]
    stdin = current.ev.stdin if source == "arguments" else UNKNOWN
    text = None if current.ev.exhausted() else text_of(stdin)
    if text is None:
        unknown = stdin if isinstance(stdin, Computed) else UNKNOWN
        return [Computed(listing=unknown.listing, many=True, made_from=unknown.made_from)]
    items = _items(text, current.delimiters, by_line)
    plain = not any(mark in text for mark in "'\"\\") and len(items) <= _MAX_REPLACEMENTS
    # With options, the items may be split elsewhere or shared among several commands.
    if (
        plain
        and not current.delimiters[1:]
        and (by_line or not current.call.names or len(items) == 1)
    ):
        if isinstance(stdin, str):
            return [*items]
        if stdin.shape is not Shape.ANY:
            return [Computed(guess=item, shape=stdin.shape) for item in items]
    return [Computed(guess=item, many=True) for item in items[:_MAX_REPLACEMENTS]]


def _items(text: str, delimiters: Sequence[Value], by_line: bool) -> list[str]:
    """The arguments that xargs makes of its input."""
    if delimiters:
        mark = text_of(delimiters[-1]) or "\n"
        mark = {"\\n": "\n", "\\t": "\t", "\\0": "\0"}.get(mark, mark)
        return text.removesuffix(mark).split(mark) if text else []
    words = text.splitlines() if by_line else _ITEM.findall(text)
    return [_QUOTING.sub(lambda quoted: quoted[quoted.lastindex or 0], w.strip()) for w in words]


def _replaced(word: Value, placeholder: str, value: Value) -> Value:
    if word == placeholder:
        return value
    if not isinstance(word, str):
        return blurred(word)
    if placeholder not in word:
        return word
    if isinstance(value, Computed) and value.guess is None:
        guess = word.replace(placeholder, f"${{{_FOUND}}}")
        return Computed(word.partition(placeholder)[0], guess, spliced=value.listing)
    first, *others = word.split(placeholder)
    return joined([first, *(piece for other in others for piece in (value, other))])


def shell_command(current: CallState, words: Sequence[Value]) -> None:
    ev, state, text = current.ev, current.ev.state, words[0]
    if isinstance(text, Computed) and text.spliced and text.guess:
        assign(ev, _FOUND, Computed(listing=text.spliced))
        set_option(ev, f"export:{_FOUND}")
        if not _hides_variables(text.guess) and _has_plain_names(ev, text.spliced):
            text = text.guess
    run_in_new_shell(ev, text, words[1:] or [current.call.name], zsh=current.behaviour.zsh)
    ev.state = state


def _has_plain_names(ev: Evaluation, listing: FoundPaths) -> bool:
    """Whether a shell reads each of the paths as one word, and nothing more."""
    for root in listing.roots:
        folder = locate(ev, root)
        if folder is None or not is_within(folder, ev.context.workspace):
            return False
        below = (path[len(folder) :] for path, _ in walk(ev, folder, listing.selection, True))
        if listing.selection.follow or not all(map(_is_plain_path, chain([root], below))):
            return False
    return True


def shell_words(current: CallState, words: Sequence[Value]) -> None:
    before = current.ev.jobs
    for argv in _with_inputs(current, words):
        run_in_new_shell(current.ev, joined([*argv], " "))
    _judge_jobs(current, before)


def shell_text(current: CallState, text: Value) -> None:
    if isinstance(text, Computed) and text.source.startswith("/"):
        run_script(current.ev, [text.source])
        return
    stdin, current.ev.stdin = current.ev.stdin, UNKNOWN
    operands = current.call.operands if text is stdin else []
    run_in_new_shell(current.ev, text, [current.call.name, *operands], zsh=current.behaviour.zsh)
    current.ev.stdin = stdin
