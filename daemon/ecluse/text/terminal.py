"""Makes text from an agent safe to show: nothing in it can move, hide or reorder what is seen."""

import re

_NOT_PLAIN = re.compile(r"[^ -~]")
# Python counts these as printable, but they draw nothing: fillers and variation selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0d\uffa0"
    "\U000e0100-\U000e01ef]"
)


def visible(text: str, keep: str = "\n\t") -> str:
    r"""Spell out control characters, bidirectional marks and the like, as in `\x1b` or `\u202e`."""

    def spell(match: re.Match[str]) -> str:
        character = match[0]
        if character in keep or (character.isprintable() and not _BLANK.match(character)):
            return character
        return character.encode("unicode_escape").decode()

    return _NOT_PLAIN.sub(spell, text)


def one_line(text: str, limit: int | None = None) -> str:
    """Like `visible`, with line ends and tabs spelt out too, and cut to `limit` characters."""
    if limit is None:
        return visible(text, keep="")
    shown = visible(text[: limit + 1], keep="")
    return shown if len(shown) <= limit else shown[: limit - 1] + "…"
