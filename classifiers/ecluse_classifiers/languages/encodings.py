"""Undoes the encodings in which a command can be handed to a shell.

Bytes stand in text as Latin-1 characters, so that one step can follow another.
"""

import base64
import re
import zlib
from collections.abc import Callable

PLAIN_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", "r": "\r"}
ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|0?[0-7]{1,3}|.)", re.S)
_MAX_DECODED = 1 << 16


def _base64(text: str) -> bytes:
    return base64.urlsafe_b64decode(re.sub(r"[^\w+/-]", "", text, flags=re.A) + "==")


def _gzip(text: str) -> bytes:
    return zlib.decompressobj(31).decompress(text.encode("latin-1"), _MAX_DECODED)


DECODERS: dict[str, Callable[[str], bytes]] = {
    "from-base64": _base64,
    "from-base32": lambda text: base64.b32decode("".join(text.split())),
    "from-hex": bytes.fromhex,
    "from-gzip": _gzip,
}


def decoded(encoding: str, text: str) -> str | None:
    try:
        return DECODERS[encoding](text).decode("latin-1") or None
    except (ValueError, zlib.error):
        return None


def translated(text: str, old: str, new: str) -> str:
    """As `tr` would, for sets of characters and ranges."""
    old, new = _with_ranges(old[:256]), _with_ranges(new[:256])
    return text.translate(
        dict(zip(map(ord, old), new.ljust(len(old), new[-1:] or " "), strict=False))
    )


def _with_ranges(characters: str) -> str:
    def spelt_out(found: re.Match[str]) -> str:
        return "".join(map(chr, range(ord(found[1]), ord(found[2]) + 1)))

    return re.sub(r"([ -~])-([ -~])", spelt_out, characters.replace("\\n", "\n"))


def unescaped(text: str) -> str:
    """The text with the escapes decoded that C, awk and `printf` share."""
    return ESCAPE.sub(lambda found: _character(found[1]), text)


def _character(escape: str) -> str:
    if escape[0] in "xu" and escape[1:]:
        return chr(int(escape[1:], 16)).encode(errors="replace").decode()
    if escape[0] in "01234567":
        return chr(int(escape, 8) % 256)
    return PLAIN_ESCAPES.get(escape, "\\" + escape)
