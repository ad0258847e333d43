"""A request as a person reads it.

An agent's words only ever become `Text`, through `visible`, and only in the right-hand column. So
they are never markup or escape sequences, and cannot pass for one of the labels.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest

from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from ecluse.api.calls import Plan
from ecluse.api.changes import Preview, WrittenSecret
from ecluse.api.results import Offer, Request, Topic
from ecluse.api.verdict import Remember, Verdict
from ecluse.cli.explain import COLOURS
from ecluse.text.diffs import DIFF_COLOURS
from ecluse.text.terminal import one_line, visible
from ecluse_classifiers.analysis import Finding
from ecluse_classifiers.places import is_within

_FOLDED_LINES = 200
_FOLDED_CHARACTERS = 20_000
_MAX_UNDERLINED = 100
_ALARM = "bold reverse red"

_LASTING = {Remember.SESSION: ("s", "Session"), Remember.PROJECT: ("a", "Project")}

_Rows = Iterator[tuple[str, Text]]


def rows(request: Request, unfolded: bool = False) -> _Rows:
    """Folded, they hold no technical detail, and a very long part is cut with a warning."""
    for label, text in _rows(request):
        if text:
            yield label, text if unfolded else _folded(text)
    if unfolded:
        ids = f"request {request.id}, session {request.session_id}"
        yield "Detail", _text(f"{request.detail}\n{ids}".strip(), "dim")


def render(request: Request, unfolded: bool = False) -> Table:
    return _table(rows(request, unfolded))


def render_preview(preview: Preview) -> Table:
    return _table((label, text) for label, text in _preview(preview) if text)


def asker(request: Request) -> str:
    return one_line(" > ".join(name or "an agent" for name in request.chain or ("",)))


def project(request: Request) -> str:
    return one_line(os.path.basename(request.workspace), 40)


def lasting_keys(request: Request) -> dict[str, Remember]:
    """The keys of the lasting answers that the request offers."""
    return {_LASTING[offer.remember][0]: offer.remember for offer in request.offers}


def _offers(offers: Sequence[Offer]) -> _Rows:
    """The project's comes first. The session's is the same, less its `workspace` lines."""
    for position, offer in enumerate(reversed(offers)):
        key, label = _LASTING[offer.remember]
        text = "The same, but only until the session ends." if position else offer.rules.strip()
        yield f"{label} ({key})", _text(text, "dim")


def _table(labelled: _Rows) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in labelled:
        table.add_row(label, text)
    return table


def _rows(request: Request) -> _Rows:
    yield "Request", Text(one_line(request.summary), "bold")
    place = one_line(_from_home(request.cwd or request.workspace))
    yield "From", Text.assemble(asker(request), (f"  in {place}, {request.mode} mode", "dim"))
    yield "Secret", _secrets(request.secrets)
    findings = request.verdict.findings if request.verdict else ()
    if request.topic in (Topic.COMMAND, Topic.CONNECTION):
        yield "Command", _command(request.command, findings)
    elif (whole := _subject(request)) != request.summary:
        yield request.topic.title(), _text(whole)
    yield "Runs", _list(request.runs)
    if request.verdict:
        yield "Why", Text(one_line(request.verdict.reason))
    yield "Findings", _lines(map(_finding, findings))
    files = request.plan.files if request.plan else request.targets
    yield "Files", Text(", ".join(map(one_line, files)))
    yield "Grants", _list(request.grants)
    yield from _offers(request.offers)
    if request.plan:
        yield from _plan(request.plan, request.plan_verdicts)
    if request.question:
        yield "Options", _list(request.question.options, numbered=True)
    yield "Diff", _diff("".join(diff.text for diff in request.diffs))
    if request.preview:
        yield from _preview(request.preview)


def _subject(request: Request) -> str:
    """All of what the summary may have shortened."""
    if request.plan:
        return request.plan.summary
    return request.question.text if request.question else request.command


def _from_home(path: str) -> str:
    home = os.path.expanduser("~")
    return f"~{path[len(home) :]}" if home != "/" and is_within(path, home) else path


def _plan(plan: Plan, verdicts: Sequence[Verdict]) -> _Rows:
    yield "Steps", _list(plan.steps, numbered=True)
    yield "Needs", _list(plan.dependencies)
    yield "Check", _text(plan.verification)
    pairs = zip_longest(plan.commands, verdicts[: len(plan.commands)])
    yield "Commands", _lines(_planned(command, verdict) for command, verdict in pairs)


def _planned(command: str, verdict: Verdict | None) -> Text:
    if verdict is None:
        return Text(one_line(command))
    decision = f"{verdict.decision:<6}", COLOURS[verdict.decision]
    return Text.assemble(decision, one_line(command), (f"  {one_line(verdict.reason)}", "dim"))


def _preview(preview: Preview) -> _Rows:
    ran = f"On a throwaway copy it exited with {preview.exit_status}."
    yield "Preview", _text(preview.unavailable or ran)
    yield "Secret", _secrets(preview.secrets)
    yield "Started", _list(preview.programs)
    yield "Refused", _list(preview.refused)
    yield "Changed", _list(f"{change.action} {change.path}" for change in preview.changes)
    yield "Diff", _diff(preview.diff)


def _command(command: str, findings: Sequence[Finding]) -> Text:
    shown = _shown(command)
    text = Text(shown)
    if len(shown) > _FOLDED_CHARACTERS:
        return text
    # Only the colours are taken, so that no lexer can change what is read.
    for start, end, style in Syntax("", "bash", theme="ansi_dark").highlight(shown).spans:
        text.stylize(style, start, end)
    for finding in findings[:_MAX_UNDERLINED]:
        start, end = (len(_shown(command[:offset])) for offset in finding.span)
        text.stylize("bold underline", start, end)
    return text


def _finding(finding: Finding) -> Text:
    script = f" (in {one_line(finding.script)})" if finding.script else ""
    return Text.assemble((finding.flag.value, "yellow"), f"  {one_line(finding.message)}{script}")


def _secrets(secrets: Iterable[WrittenSecret]) -> Text:
    return _lines(
        Text(one_line(f" {s.kind} on line {s.line} of {s.path or 'the request'} "), _ALARM)
        for s in secrets
    )


def _diff(diff: str) -> Text:
    lines = _shown(diff).splitlines()
    return _lines(Text(line, DIFF_COLOURS.get(line[:1], "")) for line in lines)


def _list(items: Iterable[str], numbered: bool = False) -> Text:
    return _lines(
        Text(f"{number}. {one_line(item)}" if numbered else one_line(item))
        for number, item in enumerate(items, 1)
    )


def _lines(lines: Iterable[Text]) -> Text:
    return Text("\n").join(lines)


def _text(text: str, style: str = "") -> Text:
    return Text(_shown(text), style)


def _shown(text: str) -> str:
    return visible(text).replace("\t", "    ")


def _folded(text: Text) -> Text:
    lines = text.plain[:_FOLDED_CHARACTERS].split("\n")
    end = len("\n".join(islice(lines, _FOLDED_LINES)))
    if end == len(text):
        return text
    warning = f" {len(text) - end:,} more characters are shown only with the detail "
    return Text.assemble(text[:end], "\n", (warning, _ALARM))
