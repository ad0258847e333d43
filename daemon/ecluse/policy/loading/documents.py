"""Reads the TOML files that people write, and says on which line they went wrong."""

import os
import re
import stat
import tomllib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec

from ecluse.policy.loading.shapes import Keys, Shape, ShapeError, convert, folded

MAX_BYTES = 8 << 20

_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*"|\'[^\']*\'|#[^\n]*|[][{}\n]',
    re.DOTALL,
)
# tomllib takes quadratic time and memory over the parts of a key, as in a cloned project's file.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:\\.|[^"\\\n])*"|'[^'\n]*+')[ \t]*+){64}""")


class DocumentProblem(msgspec.Struct, frozen=True):
    file: str
    line: int | None
    message: str
    column: int | None = None

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}"


class DocumentError(Exception):
    """A file cannot be used."""

    def __init__(self, *problems: DocumentProblem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def read_text(path: str, root_owned: bool = False) -> str:
    """A regular file's text. Its owner is checked on the open file, so it cannot be swapped."""
    try:
        with open(path, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise _whole_file(path, "it is not a regular file")
            if status.st_size > MAX_BYTES:
                raise _whole_file(path, f"it is larger than {MAX_BYTES >> 20} MiB")
            if root_owned:
                require_root_owned(path, status)
            return file.read().decode("utf-8-sig")
    except OSError as error:
        raise _whole_file(path, f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DocumentError(
            DocumentProblem(path, line, "the text is not UTF-8; save it as UTF-8")
        ) from None


def require_root_owned(path: str, status: os.stat_result) -> None:
    if status.st_uid != 0 or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise _whole_file(path, "it must be owned by root and writable by nobody else")


def _whole_file(path: str, message: str) -> DocumentError:
    return DocumentError(DocumentProblem(path, None, message))


class Document:
    """The text of one TOML file."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text

    def parse(self, shape: type[Shape]) -> Shape:
        if found := _LONG_KEY.search(self.text):
            line = self.text.count("\n", 0, found.start()) + 1
            raise DocumentError(DocumentProblem(self.path, line, "a key has more than 64 parts"))
        try:
            data = tomllib.loads(self.text)
        except RecursionError:
            raise _whole_file(self.path, "it is nested too deeply") from None
        except ValueError as error:
            raise DocumentError(self._syntax_problem(str(error))) from None
        if data.get("version", 1) not in (1, "1"):
            message = f"version {data['version']!r} is unknown; this Ecluse reads `version = 1`"
            raise DocumentError(self.problem(("version",), message))
        try:
            return convert(data, shape)
        except ShapeError as error:
            raise DocumentError(self.problem(error.keys, str(error))) from None

    def problem(self, keys: Keys, message: str) -> DocumentProblem:
        line = self.line(keys)
        text = self._text_lines[line - 1]
        return DocumentProblem(self.path, line, message, len(text) - len(text.lstrip()) + 1)

    def line(self, keys: Keys) -> int:
        """Where a key stands, or else the nearest table or array that holds it."""
        keys = tuple(folded(key) if isinstance(key, str) else key for key in keys)
        while keys and keys not in self._lines:
            keys = keys[:-1]
        return self._lines.get(keys, 1)

    def _syntax_problem(self, error: str) -> DocumentProblem:
        message, _, where = error.partition(" (at ")
        found = re.match(r"line (\d+), column (\d+)", where)
        line = int(found[1]) if found else self.text.rstrip().count("\n") + 1
        message = f"invalid TOML: {message[:1].lower()}{message[1:]}"
        return DocumentProblem(self.path, line, message, int(found[2]) if found else None)

    @cached_property
    def _text_lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _lines(self) -> dict[Keys, int]:
        """tomllib keeps no positions, so each statement is read again on its own."""
        lines: dict[Keys, int] = {}
        counts: dict[Keys, int] = {}
        table: Keys = ()
        for line, statement in _statements(self.text):
            is_header = statement.startswith("[")
            keys = () if is_header else table
            value: Any = tomllib.loads(statement + "\n")
            while isinstance(value, dict) and value:
                key, value = next(iter(value.items()))
                keys += (folded(key),)
                lines.setdefault(keys, line)
                if is_header and isinstance(value, list):
                    counts[keys] = counts.get(keys, -1) + 1
                if keys in counts:
                    keys += (counts[keys],)
                    lines.setdefault(keys, line)
            table = keys if is_header else table
        return lines


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Each header and assignment of valid TOML, with its first line."""
    depth, start, line = 0, 0, 1
    for token in _TOKEN.finditer(text + "\n"):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if token[0] == "\n" and depth == 0:
            statement = text[start : token.start()]
            yield line, statement.strip()
            start, line = token.end(), line + statement.count("\n") + 1
