"""Finds keys and passwords in text, and hides them.

A mask is as long as what it hides, so offsets and line numbers stay true. It must not hide code
from an approver either: substitutions are never taken for secrets, and `;`, `|` and `&` show.
"""

import re

from ecluse.api.changes import Secret
from ecluse.text.secret_patterns import is_plain, scan


def find_secrets(text: str) -> list[Secret]:
    """In order, without overlaps."""
    secrets: list[Secret] = []
    line, counted = 1, 0
    for start, end, kind in scan(text):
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
    """

    _MAX_FOLLOWED = 50  # keeps the cost linear

    def __init__(self, text: str) -> None:
        self.secrets = find_secrets(text)
        self.masked = text
        self._values: list[str] = []
        if self.secrets:
            values = dict.fromkeys(text[secret.start : secret.end] for secret in self.secrets)
            distinctive = [value for value in values if len(value) >= 6 and not is_plain(value)]
            self._values = sorted(distinctive[: self._MAX_FOLLOWED], key=len, reverse=True)
            self.masked = self._hide(text, self.secrets)

    def mask(self, derived: str) -> str:
        return self._hide(derived, find_secrets(derived))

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


def _blank(value: str) -> str:
    return re.sub(r"[^\r\n;|&]+", lambda run: "•" * len(run[0]), value)
