"""Masks values that are known to be secret, in a stream that may split them anywhere."""

import os
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

from ecluse.text.masking import find_secrets
from ecluse_classifiers.places import Places

# One setting of a dotenv, INI, YAML or JSON file.
_SETTING = re.compile(
    r"""(?:^|[{,])[ \t]*(?:export[ \t]+)?["']?(?P<name>[\w.@/-]++)["']?[ \t]*[=:][ \t]*
    (?:"(?P<double>(?:\\.|[^"\\])*+)"|'(?P<single>[^']*+)'|(?P<bare>(?:(?![,{][ \t]*").)*))""",
    re.MULTILINE | re.VERBOSE,
)
_COMMENT = re.compile(r"\s#")
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_LINE_BREAK = re.compile(r"\r?\n|\\n")
# Masking these would garble ordinary output, and hide nothing.
_ORDINARY = re.compile(
    r"(?i)development|production|disabled|enabled|true|false|postgres(?:ql)?|password"
    r"|(?:https?://)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0)(?::\d+)?/?|-----[A-Z ]+-----"
)
_SHORTEST, _SHORTEST_SECRET = 8, 4


def values_in_file(text: str) -> Iterator[tuple[str, str]]:
    """Each value with its name. A file that has no settings, such as a token's, is all values."""
    text = "\n".join(text.splitlines())
    settings = list(_SETTING.finditer(text))
    for found in settings:
        bare = _COMMENT.split(found["bare"] or "", maxsplit=1)[0].strip().strip("`")
        yield found["name"], found["double"] or found["single"] or bare
    yield from (("SECRET", text[each.start : each.end]) for each in find_secrets(text))
    if not settings:
        yield from (("", line) for line in text.splitlines() if not line.startswith("#"))


def worth_masking(named: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """Longest first. `PORT=3000` is left alone, and `PIN_SECRET=3000` is not."""
    secret_names = Places(os.sep).secret_variables
    values: set[str] = set()
    for name, value in named:
        shortest = _SHORTEST_SECRET if name in secret_names else _SHORTEST
        lines = [line.strip() for line in _LINE_BREAK.split(value)]
        lines += [re.sub(r"\\(.)", r"\1", line) for line in lines]
        values.update(line for line in lines if len(line) >= shortest)
        for password in _PASSWORD_IN_URL.findall(value):
            values.update(p for p in (password, unquote(password)) if len(p) >= _SHORTEST_SECRET)
    kept = {value for value in values if not _ORDINARY.fullmatch(value)}
    kept |= {quote(os.fsencode(value), safe="") for value in kept}
    return tuple(sorted(kept, key=lambda value: (-len(value), value)))


class StreamMasker:
    """Holds back what may be the start of a value, unless it is as short as a key's echo."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values = [os.fsencode(value) for value in values]
        self._window = 2 * max(map(len, self._values), default=1)
        self._recent = b""
        self._held = b""  # the end of `_recent`, masked

    def feed(self, data: bytes) -> bytes:
        raw = self._recent + data
        masked = bytearray(raw)
        for value in self._values:
            at = raw.find(value)
            while at >= 0:
                masked[at : at + len(value)] = b"*" * len(value)
                at = raw.find(value, at + 1)
        start = len(self._recent) - len(self._held)
        end = max(start, min((_open_start(raw, each) for each in self._values), default=len(raw)))
        self._recent, self._held = raw[-self._window :], bytes(masked[end:])
        return bytes(masked[start:end])

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return held


def _open_start(data: bytes, value: bytes) -> int:
    """Where the data ends in the beginning of the value. Its length if it does not."""
    at = data.find(value[:_SHORTEST_SECRET], max(len(data) - len(value) + 1, 0))
    while at >= 0 and not value.startswith(data[at:]):
        at = data.find(value[:_SHORTEST_SECRET], at + 1)
    return at if at >= 0 else len(data)
