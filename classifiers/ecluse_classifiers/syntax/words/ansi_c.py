"""The escapes of `$'...'`."""

import re
import sys

_ESCAPE = (
    rb"(?s)\\(?:(?P<octal>[0-7]{1,3})"
    rb"|x(?P<hex>[0-9A-Fa-f]{1,2})|x\{(?P<braced>[0-9A-Fa-f]*)\}?"
    rb"|(?P<unicode>u[0-9A-Fa-f]{1,4}|U[0-9A-Fa-f]{1,8})"
    rb"|c(?P<control>\\\\|.)|(?P<named>[abeEfnrtv\\'\"?]))"
)
_NAMED = bytes.maketrans(b"abeEfnrtv", b"\a\b\x1b\x1b\f\n\r\t\v")


def decode(text: str) -> str:
    """The value in a UTF-8 locale. It ends at a NUL; stray bytes are kept as in file names."""
    value = re.sub(_ESCAPE, _unescape, text.encode(errors="surrogatepass"))
    return value.partition(b"\0")[0].decode(errors="surrogateescape")


def _unescape(match: re.Match[bytes]) -> bytes:
    kind = match.lastgroup or ""
    body = match[kind]
    if kind == "named":
        return body.translate(_NAMED)
    if kind == "control":
        return b"\x7f" if body == b"?" else bytes([body[0] & 0x1F])
    if kind == "unicode":
        return chr(min(int(body[1:], 16), sys.maxunicode)).encode(errors="surrogatepass")
    return bytes([int(body or b"0", 8 if kind == "octal" else 16) & 0xFF])
