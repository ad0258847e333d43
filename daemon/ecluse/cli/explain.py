"""A verdict as a person reads it: the command, with each finding underlined."""

import os
import unicodedata
from bisect import bisect_right
from itertools import accumulate

import click

from ecluse.api.verdict import Decision, PolicySource, Verdict
from ecluse.text.terminal import one_line
from ecluse_classifiers.analysis import Span

COLOURS = {Decision.ALLOW: "green", Decision.ASK: "yellow", Decision.DENY: "red"}

_MOST_NOTES = 40
_WIDTH = 100


def styled(text: str, colour: str) -> str:
    """Bold and coloured, unless NO_COLOR is set. `click.echo` drops styles off a terminal."""
    return text if os.environ.get("NO_COLOR") else click.style(text, fg=colour, bold=True)


def explain(command: str, verdict: Verdict) -> str:
    """The lines of the command that have findings, and then the decision with its reason."""
    colour = COLOURS[verdict.decision]
    notes = _notes(verdict)
    lines = command.split("\n")
    starts = list(accumulate((len(line) + 1 for line in lines[:-1]), initial=0))
    shown: list[str] = [] if notes or len(lines) > 1 else ["  " + one_line(command, _WIDTH)]
    previous = None
    for (start, end), label, message in notes[:_MOST_NOTES]:
        number = bisect_right(starts, start) - 1
        line, column = lines[number], start - starts[number]
        first = 0 if column < _WIDTH - 20 else column - 20
        margin = f"{number + 1:>4} | " if len(lines) > 1 else "  "
        margin += "…" if first else ""
        if (number, first) != previous:
            last = first + _WIDTH
            shown.append(margin + _shown(line[first:last]) + ("…" if line[last:] else ""))
        previous = number, first
        indent = len(margin) + _width(line[first:column])
        marked = line[column : min(column + end - start, first + _WIDTH)]
        underline = styled(f"{'^' * max(1, _width(marked))} {label}", colour)
        shown.append(f"{' ' * indent}{underline}{': ' if message else ''}{one_line(message, 300)}")
    if len(notes) > _MOST_NOTES:
        shown.append(f"  and {len(notes) - _MOST_NOTES} more findings")
    shown.append(f"{styled(verdict.decision, colour)}: {one_line(verdict.reason, 1000)}")
    return "\n".join(shown)


def _notes(verdict: Verdict) -> list[tuple[Span, str, str]]:
    notes = [
        (f.span, f"{f.flag} in {one_line(f.script)}" if f.script else str(f.flag), f.message)
        for f in verdict.findings
    ]
    notes = sorted(dict.fromkeys(notes), key=lambda note: note[0])
    if verdict.rule and verdict.span != (0, 0):
        position = bisect_right(notes, verdict.span, key=lambda note: note[0])
        rule = verdict.span, f"{verdict.tier} rule {one_line(verdict.rule)}", ""
        notes.insert(min(position, _MOST_NOTES - 1), rule)
    return notes


def _shown(text: str) -> str:
    return one_line(text.replace("\t", " "))


def _width(text: str) -> int:
    """How many columns a terminal gives to the text as it is shown."""
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in _shown(text)
    )


def describe_source(source: PolicySource) -> str:
    revision = f", revision {source.revision}" if source.revision else ""
    return f"{source.path} ({source.tier}{revision}, SHA-256 {source.hash[:12]})"
