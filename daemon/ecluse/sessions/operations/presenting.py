"""A proposal as a person is to see it."""

import shlex
from collections.abc import Iterable, Iterator

from msgspec import Struct

from ecluse import files
from ecluse.api.changes import WrittenSecret
from ecluse.api.results import Request, Topic
from ecluse.api.values import map_text
from ecluse.files.locating import shown
from ecluse.sessions.operations.proposals import Proposal
from ecluse.text.masking import Masker
from ecluse.text.terminal import one_line
from ecluse_classifiers.analysis import SHELL

_MAX_LISTED = 200
_MAX_RUNS = 8
_MAX_INPUT_SHOWN = 10_000
_SUMMARY_WIDTH = 120


class GivenInput(Struct, frozen=True):
    """What a command will be given to read."""

    data: bytes = b""
    stays_open: bool = False


def present(proposal: Proposal, given: GivenInput) -> Request:
    """Reads the files under the diffs, so it blocks."""
    analysis, workspace = proposal.analysis, proposal.situation.workspace
    change = proposal.change
    diffs = change.diffs if change else files.literal_diffs(analysis.literal_writes, workspace)
    stdin = Masker(given.data.decode(errors="replace"))
    places = [("", proposal.masker.secrets), ("standard input", stdin.secrets)]
    secrets = [
        WrittenSecret(path, secret.line, secret.kind)
        for path, found in [*places, *((diff.path, diff.secrets) for diff in diffs)]
        for secret in found
    ]
    request = Request(
        topic=proposal.topic,
        summary=_summary(proposal),
        cwd=proposal.situation.cwd,
        command=proposal.text,
        verdict=proposal.verdict,
        targets=tuple(shown(path, workspace) for path in targets(proposal)),
        grants=tuple(_grants(proposal, given)),
        detail="\n".join(_detail(proposal, stdin.masked)),
        diffs=diffs,
        runs=_runs(proposal),
        secrets=tuple(secrets[:_MAX_LISTED]),
    )
    return map_text(request, proposal.masker.mask)


def targets(proposal: Proposal) -> tuple[str, ...]:
    """The paths that it changes, then those that it only reads."""
    return _listed([*proposal.changed_paths, *(each.path for each in proposal.analysis.paths)])


def headline(text: str) -> str:
    """The start of a text that is already masked, as one line."""
    first, _, rest = text.strip().partition("\n")
    return one_line(f"{first} …" if rest else first, _SUMMARY_WIDTH)


def _summary(proposal: Proposal) -> str:
    verb = {Topic.COMMAND: "Run ", Topic.TOOL: "Call "}.get(proposal.topic, "")
    return verb + headline(proposal.text)


def _runs(proposal: Proposal) -> tuple[str, ...]:
    """What the scripts that it starts run in turn, as far as they could be read."""
    calls, workspace = proposal.analysis.invocations, proposal.situation.workspace
    lines = (
        f"{shown(call.script, workspace)}: {' '.join(map(_word, call.argv))}"
        for call in calls
        if call.script and (call.parent == SHELL or calls[call.parent].script != call.script)
    )
    # Masked before they are cut, since half a secret would no longer be found.
    masked = map(proposal.masker.mask, _listed(lines, _MAX_RUNS))
    return tuple(one_line(line, _SUMMARY_WIDTH) for line in masked)


def _word(word: str | None) -> str:
    return "(computed)" if word is None else shlex.quote(word)


def _grants(proposal: Proposal, given: GivenInput) -> Iterator[str]:
    if proposal.grants:
        yield from proposal.grants.sentences()
    elif proposal.topic is Topic.FILE:
        yield "It covers these paths, once."
    else:
        yield "The agent does this itself, outside Ecluse's sandbox, with all your rights."
    if given.data:
        yield f"It is given {len(given.data)} bytes of input, shown in the detail."
    if given.stays_open:
        yield "It takes further input while it runs, which nobody is asked about."


def _detail(proposal: Proposal, stdin: str) -> Iterator[str]:
    analysis = proposal.analysis
    # Operands are left out: apart from their options, a password among them would not be masked.
    programs = [
        " ".join(word or "(computed)" for word in (each.program, *each.words[: each.subcommands]))
        + (f" (in {each.script})" if each.script else "")
        for each in analysis.invocations
    ]
    sections = {
        "Programs": programs,
        "Paths": [f"{each.access} {each.path} ({each.extent})" for each in analysis.paths],
        "Uses": [f"{each.resource} {each.name or '(computed)'}" for each in analysis.uses],
        "Scripts looked into": [f"{path} (SHA-256 {digest})" for path, digest in analysis.scripts],
    }
    for title, lines in sections.items():
        if lines:
            yield f"{title}:"
            yield from (f"  {one_line(line)}" for line in _listed(lines))
    if stdin:
        cut = "\n(The rest is left out.)" if len(stdin) > _MAX_INPUT_SHOWN else ""
        yield f"Input:\n{stdin[:_MAX_INPUT_SHOWN]}{cut}"


def _listed(items: Iterable[str], most: int = _MAX_LISTED) -> tuple[str, ...]:
    unique = tuple(dict.fromkeys(items))
    more = len(unique) - most
    return (*unique[:most], f"and {more} more") if more > 0 else unique
