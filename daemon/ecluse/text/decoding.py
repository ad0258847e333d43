"""A file's bytes as text, in a way that gives the same bytes back: an edit keeps the encoding."""

import codecs
import io

from msgspec import Struct

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class Decoded(Struct, frozen=True):
    text: str
    encoding: str = "utf-8"
    mark: bytes = b""

    def encode(self, text: str) -> bytes:
        """Other text, stored as this was."""
        return self.mark + text.encode(self.encoding)


def decode(data: bytes) -> Decoded | None:
    """None for a binary file. Nothing is guessed: Latin-1 is only a way to keep every byte."""
    mark = next(filter(data.startswith, _MARKS), b"")
    encoding = _MARKS.get(mark, "utf-8")
    try:
        decoded = Decoded(data.removeprefix(mark).decode(encoding), encoding, mark)
    except UnicodeDecodeError:
        decoded = Decoded(data.decode("latin-1"), "latin-1")
    return None if "\0" in decoded.text else decoded


def split_lines(text: str) -> list[str]:
    """With their ends. Unlike `str.splitlines`, and like git, only a line feed ends a line."""
    return io.StringIO(text, newline="\n").readlines()
