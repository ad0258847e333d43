"""Ties the evaluator's parts together, and runs them on a command, an exec or a file request."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import structs

from ecluse_classifiers.analysis import Access, Analysis, Extent, Finding, Flag
from ecluse_classifiers.context import Context
from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.expansion import arithmetic, words
from ecluse_classifiers.evaluate.paths.accesses import touch
from ecluse_classifiers.evaluate.paths.deletions import delete
from ecluse_classifiers.evaluate.roles import calls
from ecluse_classifiers.evaluate.shell import commands
from ecluse_classifiers.evaluate.shell.nested import run_text
from ecluse_classifiers.evaluate.shell.simple import call_function
from ecluse_classifiers.evaluate.shell.zsh import ZSH_SETTINGS, check_for_zsh
from ecluse_classifiers.evaluate.state import either, merged
from ecluse_classifiers.syntax import ParseError, parse
from ecluse_classifiers.syntax.errors import NestingError
from ecluse_classifiers.syntax.lookahead import LONG, windows
from ecluse_classifiers.syntax.tree import Command
from ecluse_classifiers.values import ANY_PART, EVERYTHING, Selection


class _Interpreter(Evaluation):
    run = commands.run
    start = calls.start
    pieces = words.pieces
    on_assignment = calls.on_assignment
    evaluate_number = arithmetic.evaluate


def analyse(command: str, context: Context) -> Analysis:
    """What a command may do. Text that is not valid bash, or is past a limit, is `unparsed`."""
    return _guarded(lambda: _analyse(command, context), len(command))


def _guarded(work: Callable[[], Analysis], size: int) -> Analysis:
    try:
        return work()
    except ParseError as error:
        position, cause = min(error.position, size), error.cause
    except RecursionError:
        position, cause = 0, "too many levels of nesting"
    message = f"Cannot be read at character {position + 1}: {cause}."
    return Analysis((Finding(Flag.UNPARSED, (position, min(position + 1, size)), message),))


def _refuse_deep_nesting(command: str, context: Context) -> None:
    """Spares a long command from being read in full, only to be refused."""
    for start, window in windows(command):
        try:
            ev = _Interpreter.begin(context, len(command))
            ev.run(parse(window), [ev.state])
        except NestingError as error:
            raise NestingError(start + error.position) from None
        except ParseError:
            continue  # it was cut off


def _analyse(command: str, context: Context) -> Analysis:
    if len(command) >= LONG:
        _refuse_deep_nesting(command, context)
    tree, ev = parse(command), _Interpreter.begin(context, len(command))
    ev.has_lines = "\n" in command
    _run_to_end(ev, tree, command)
    if ev.relinked or (ev.racing and ev.files.made):
        # In a loop, a pipeline or the background, an earlier part may see what a later one makes.
        first, ev = ev, _Interpreter.begin(context, len(command))
        ev.relinked, ev.has_lines = first.relinked, first.has_lines
        for path, kind in first.files.made.items():
            ev.files.make(path, kind)
        for path, target in first.files.links.items():
            ev.files.link(path, target)
        ev.files.copies |= first.files.copies
        _run_to_end(ev, tree, command)
    return ev.analysis()


def _run_to_end(ev: Evaluation, tree: Command, text: str) -> None:
    if ev.context.zsh:
        check_for_zsh(ev, tree, text)
        ev.state = structs.replace(ev.state, settings=ZSH_SETTINGS)
    ended = either(ev.run(tree, [ev.state]))
    while ev.uncalled:
        # In a shell that lives on, the function waits for a later command.
        _, (function, ev.state) = ev.uncalled.popitem()
        call_function(ev, function, None)
    traps, ev.traps = ev.traps, []
    for action, ev.span, ev.script, seen in traps:
        for ev.state in merged(seen, ended):
            run_text(ev, action)
    ev.script = ""


def analyse_argv(argv: Sequence[str], context: Context) -> Analysis:
    """What one exec does by itself, without following the programs that it starts."""
    ev = _Interpreter.begin(context, sum(map(len, argv)))
    ev.single_program = True

    def work() -> Analysis:
        ev.start(argv)
        return ev.analysis()

    return _guarded(work, 0)


def analyse_accesses(
    accesses: Iterable[tuple[Access, str, Extent]], context: Context, some: Selection = ANY_PART
) -> Analysis:
    """What a file request does. A path that is both read and deleted is moved, and `some` is the
    part of a tree that `Extent.SOME` stands for."""
    ev = _Interpreter.begin(context, 0)
    accesses = list(accesses)
    read = {path for access, path, _ in accesses if access is Access.READ}
    moved = {path for access, path, _ in accesses if access is Access.DELETE} & read
    for access, path, extent in accesses:
        tree = {Extent.SOME: some, Extent.ALL: EVERYTHING}.get(extent)
        if access is Access.DELETE and path not in moved:
            delete(ev, path, tree)
        else:
            touch(ev, access, path, tree, follow=path not in moved)
    return ev.analysis()
