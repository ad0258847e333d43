"""Finds keys and passwords in text, and hides them.

A mask is as long as what it hides, so offsets and line numbers stay true. It must not hide code
from an approver either: substitutions are never taken for secrets, and `;`, `|` and `&` show.
"""

import re
from collections.abc import Iterator
from operator import itemgetter

from ecluse.api.changes import Secret
from ecluse.text.likely_passwords import likely_passwords
from ecluse.text.secret_patterns import is_plain, scan
from ecluse_classifiers.analysis import Analysis

_MAX_FOLLOWED = 200  # keeps the cost linear
_MAX_EXPANDED = 1 << 20
_QUOTING = re.compile(r"""['"\\$`\n]""")
_SETS_A_VALUE = re.compile(r"""(?:=|:\s*|\s-[pP]\s*)["']?\Z""").search
_start = itemgetter(0)


def find_secrets(text: str) -> list[Secret]:
    """In order, without overlaps."""
    return _merged(text, scan(text))


def _merged(text: str, found: list[tuple[int, int, str]]) -> list[Secret]:
    secrets: list[Secret] = []
    line, counted = 1, 0
    for start, end, kind in found:
        if secrets and start < secrets[-1].end:
            last = secrets.pop()
            start, end, kind = last.start, max(end, last.end), last.kind
        line += text.count("\n", counted, start)
        counted = start
        secrets.append(Secret(kind, start, end, line))
    return secrets


def mask(text: str) -> str:
    return Masker(text).masked


class Masker:
    """A text's secrets, which it also hides where they recur without the words that gave them away.

    Only distinctive values are followed: `PASSWORD=postgres` does not hide every "postgres".
    A command's analysis adds the values that it hands to programs or writes to secret files.
    """

    def __init__(self, text: str, analysis: Analysis | None = None) -> None:
        known = _known_values(text, analysis) if analysis else []
        self.secrets = _merged(text, sorted([*scan(text), *_places(text, known)], key=_start))
        self.masked = text
        self._values: list[str] = []
        if self.secrets or known:
            values = dict.fromkeys(
                [*known, *(text[each.start : each.end] for each in self.secrets)]
            )
            distinctive = [value for value in values if _is_distinctive(value)]
            self._values = sorted(distinctive[:_MAX_FOLLOWED], key=len, reverse=True)
            self.masked = self._hide(text, self.secrets)
        self._text, self._known = text, known

    def mask(self, derived: str) -> str:
        if derived == self._text:
            return self.masked
        found = sorted([*scan(derived), *_places(derived, self._known)], key=_start)
        return self._hide(derived, _merged(derived, found))

    def _hide(self, text: str, secrets: list[Secret]) -> str:
        parts: list[str] = []
        position = 0
        for secret in secrets:
            parts += text[position : secret.start], _blank(text[secret.start : secret.end])
            position = secret.end
        text = "".join(parts) + text[position:]
        for value in self._values:
            text = text.replace(value, _blank(value))
        return text


def _is_distinctive(value: str) -> bool:
    return len(value) >= 6 and not is_plain(value)


def _known_values(command: str, analysis: Analysis) -> list[str]:
    """The secrets that the analysis shows, less any that names what is run, touched or reached."""
    values = [*analysis.secret_values, *likely_passwords(command, analysis)]
    if "$" in command and "=" in command:  # a variable may carry one to where it is recognised
        expanded = "\n".join(" ".join(filter(None, call.argv)) for call in analysis.invocations)
        found = (expanded[start:end] for start, end, _ in scan(expanded[:_MAX_EXPANDED]))
        values += filter(_is_distinctive, found)
    if not values:
        return []
    programs = {call.program for call in analysis.invocations}
    names = {name for effect in analysis.paths for name in effect.named.split("/")}
    names.update(use.name for use in analysis.uses if use.name)
    return [
        value
        for value in dict.fromkeys(values[:_MAX_FOLLOWED])
        if programs.isdisjoint(value.split()[:1]) and value.rpartition("/")[2] not in names
    ]


def _places(text: str, values: list[str]) -> Iterator[tuple[int, int, str]]:
    """Where each value stands. One that recurs may be an ordinary word too, unless it is set."""
    for value in values:
        if value not in text:  # its quotes or escapes were removed
            yield from _places(
                text, [piece for piece in _QUOTING.split(value) if _is_piece(piece, value)]
            )
            continue
        found = list(re.finditer(rf"(?:(?<!\w)|(?<=-\w)){re.escape(value)}(?!\w)", text))
        for each in found:
            before = text[max(each.start() - 40, 0) : each.start()]
            if len(found) == 1 or _SETS_A_VALUE(before):
                yield each.start(), each.end(), "password or token"


def _is_piece(piece: str, value: str) -> bool:
    return 4 <= len(piece) < len(value)


def _blank(value: str) -> str:
    return re.sub(r"[^\r\n;|&]+", lambda run: "•" * len(run[0]), value)
