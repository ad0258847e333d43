"""Follows known text into the files and pipes that a command writes, and out of them again."""

import os.path
import re

from msgspec import Struct

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.paths.losses import check_restoring
from ecluse_classifiers.evaluate.shell.nested import in_subshell
from ecluse_classifiers.evaluate.state import State
from ecluse_classifiers.syntax import MAX_BYTES
from ecluse_classifiers.syntax.tree import Command
from ecluse_classifiers.values import Computed, Value, prefix_of, trace_of

#: The value in a line of a settings file, or the whole line if it has no name.
_SETTING = re.compile(
    r"""^[ \t]*+(?![\#\[\]{}]|-----|[^\n=]{0,200}[:{\[]\r?$)
    (?:(?:export\ )?["']?[\w./:@-]{1,200}?["']?[ \t]{0,40}(?:=(?!=*$)|:(?=[\s"'])))?
    [ \t]*+["']?(?P<value>[^\n]{1,4096}?)["']?,?\r?$""",
    re.M | re.X,
)


#: Stands in `Evaluation.readers` for the descriptor that leads to the latest coprocess.
COPROCESS = "coprocess"


class Destination(Struct, frozen=True):
    """Where output goes. `path` is None unless that is a known file, or a pipe in `readers`."""

    path: str | None = None
    append: bool = False


def deliver(ev: Evaluation, destination: Destination, text: Value) -> None:
    path = destination.path
    if path is None:
        return
    if path in ev.readers:
        _feed(ev, ev.readers, path, text)
        return
    if isinstance(text, str):
        ev.write_literally(path, text, destination.append)
    elif not destination.append:
        check_restoring(ev, path, text)
    if path in ev.contents or (destination.append and isinstance(text, Computed)):
        earlier = trace_of(ev.contents.get(path) or ev.files.texts.get(path, ""))
        traces = earlier + trace_of(text) if destination.append else trace_of(text) or earlier
        ev.contents[path] = Computed(made_from=traces[:MAX_BYTES])
    elif isinstance(text, Computed):
        ev.contents[path] = text
    if (
        isinstance(text, Computed)
        and os.path.dirname(text.source) in ev.context.places.program_folders
    ):
        ev.files.copy(text.source, path)
    if path in ev.listeners:
        _feed(ev, ev.listeners, path, text)
    if ev.facts.is_secret(path):
        note_settings(ev, trace_of(text) or prefix_of(text))


def note_settings(ev: Evaluation, text: str) -> None:
    """Every value in the text of a secret file is a secret."""
    for line in _SETTING.finditer(text):
        ev.note_secret(line["value"])


def _feed(
    ev: Evaluation, readers: dict[str, tuple[Command, State]], pipe: str, text: Value
) -> None:
    """Judge the command that reads from a pipe again, now that its input is known."""
    if not trace_of(text) or ev.exhausted():
        return
    body, state = reader = readers.pop(pipe)  # lest it feed itself
    saved = ev.stdin, ev.printed
    ev.stdin, ev.printed = text, None
    in_subshell(ev, body, [state])
    ev.stdin, ev.printed = saved
    readers[pipe] = reader


def contents_of(ev: Evaluation, path: str) -> Computed:
    """What reading a real path gives."""
    written = ev.contents.get(path)
    if written is not None and (trace_of(written) or written.source):
        return Computed(guess=written.guess, source=written.source, made_from=written.made_from)
    return Computed(guess=ev.files.texts.get(path) or None, source=path)
