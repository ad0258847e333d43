"""Edits a settings file in place: its comments, order and layout stay as the user wrote them."""

import json
import re
import tomllib
from collections.abc import Iterator
from difflib import ndiff
from typing import Any, NamedTuple

from ecluse.text.decoding import split_lines

#: Keys and indexes, from the top of the document.
Route = tuple[str | int, ...]

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/)", re.S)
_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])")
_BETWEEN = re.compile(r"[\s,:]*")


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


class JsonDocument:
    """JSON, with the comments and last commas that editors allow. Raises ValueError."""

    def __init__(self, text: str) -> None:
        #: What stays even when it is left empty.
        self.kept: set[Route] = set()
        self._newline = "\r\n" if "\r\n" in text else "\n"
        indented = re.search(r'^([ \t]+)"', text, re.M)
        self._indent = indented[1] if indented else "  "
        self._load(text if _blank(_COMMENT, text).strip() else text + "{}\n")
        if not isinstance(self.data, dict):
            raise ValueError("it does not hold a JSON object")

    def put(self, route: Route, value: object) -> None:
        """Makes what is missing on the way. An index past a list's end appends."""
        if find(self.data, route[:-1]) is None:
            key = route[-1]
            return self.put(route[:-1], [value] if isinstance(key, int) else {key: value})
        start, members = self._container(route[:-1])
        if old := next((each for each in reversed(members) if each.key == route[-1]), None):
            return self._splice(old.value_start, old.end, self._spell(value, len(route)))
        label = "" if isinstance(route[-1], int) else f"{json.dumps(route[-1])}: "
        new = self._line(len(route)) + label + self._spell(value, len(route))
        end = members[-1].end if members else start + 1
        close = self._skip(end)
        gap = self.text[end:close]
        comments = gap.rstrip()
        comma = "," if members and "," not in _blank(_COMMENT, gap) else ""
        closing = gap[len(comments) :] or ("" if members else self._line(len(route) - 1))
        return self._splice(end, close, comma + comments + new + closing)

    def remove(self, route: Route) -> None:
        _, members = self._container(route[:-1])
        index = max(i for i, each in enumerate(members) if each.key == route[-1])
        gone, after = members[index], self._skip(members[index].end)
        lead = self.text[: gone.start].rstrip()
        tail = self.text[gone.end : after]
        if "," in (bare := _blank(_COMMENT, tail)):
            tail = tail[: bare.index(",")] + tail[bare.index(",") + 1 :]
        elif index:
            comma = self._plain.index(",", members[index - 1].end)
            lead = lead[:comma] + lead[comma + 1 :]
        ends_in_comment = self._plain[len(self.text[: gone.start].rstrip()) - 1] == " "
        if ends_in_comment and not tail.lstrip(" \t").startswith(("\r", "\n")):
            tail = self._newline + tail
        elif len(members) == 1 and not ends_in_comment and not tail.strip():
            tail = ""
        self._load(lead + tail + self.text[after:])

    def liberties(self) -> Iterator[tuple[str, int]]:
        """What is not plain JSON, with its line."""
        uncommented = _blank(_COMMENT, self.text)
        for name, other in (("comment", self.text), ("trailing comma", self._plain)):
            lines = zip(other.split("\n"), uncommented.split("\n"), strict=True)
            yield from ((name, number) for number, (a, b) in enumerate(lines, 1) if a != b)

    def is_empty(self, route: Route) -> bool:
        start, members = self._container(route)
        return not members and not self.text[start + 1 : self._skip(start + 1)].strip()

    def _load(self, text: str) -> None:
        self.text = text
        #: Plain JSON, in which everything stands where it does in the text.
        self._plain = _blank(_LAST_COMMA, _blank(_COMMENT, text))
        self.data: Any = json.loads(self._plain)

    def _splice(self, start: int, end: int, new: str) -> None:
        self._load(self.text[:start] + new + self.text[end:])

    def _container(self, route: Route) -> tuple[int, list[_Member]]:
        start = self._skip(0)
        for key in route:
            start = {each.key: each for each in self._members(start)}[key].value_start
        return start, list(self._members(start))

    def _members(self, opening: int) -> Iterator[_Member]:
        read, at, index = json.JSONDecoder().raw_decode, self._skip(opening + 1), 0
        while self._plain[at] not in "]}":
            key, after = read(self._plain, at) if self._plain[opening] == "{" else (index, at)
            _, end = read(self._plain, self._skip(after))
            yield _Member(key, at, self._skip(after), end)
            at, index = self._skip(end), index + 1

    def _skip(self, at: int) -> int:
        between = _BETWEEN.match(self._plain, at)
        return between.end() if between else at

    def _line(self, depth: int) -> str:
        return self._newline + self._indent * depth

    def _spell(self, value: object, depth: int) -> str:
        text = json.dumps(value, indent=self._indent, ensure_ascii=False)
        return text.replace("\n", self._line(depth))


class TomlDocument:
    """The same for TOML, with no lists on a route. Raises ValueError."""

    def __init__(self, text: str) -> None:
        self.kept: set[Route] = set()
        self.text = text
        self.data: Any = tomllib.loads(text)

    def put(self, route: Route, value: object) -> None:
        if (table := find(self.data, route[:-1])) is None:
            return self.put(route[:-1], {route[-1]: value})
        import tomlkit  # slow to import, and the daemon only reads these files

        table[route[-1]] = value
        edited = tomlkit.parse(self.text)
        find(edited, route[:-1])[route[-1]] = value
        # Among dotted keys, tomlkit opens a table that swallows the keys below it.
        appended = f"{self.text}\n{tomlkit.dumps(_nested(route, value))}"
        for text in (edited.as_string(), appended):
            if tomllib.loads(text) == self.data:
                self.text = re.sub(r"\r?\n", "\r\n", text) if "\r\n" in self.text else text
                return None
        raise ValueError("its layout cannot be edited safely")

    def remove(self, route: Route) -> None:
        import tomlkit

        edited = tomlkit.parse(self.text)
        del find(edited, route[:-1])[route[-1]]
        # To tomlkit, the comments above a table belong to the table before, and go with that.
        lines = ndiff(split_lines(self.text), split_lines(edited.as_string()))
        text = "".join(line[2:] for line in lines if re.match(r"[ +]|-\s*#", line))
        self.text, self.data = text, tomllib.loads(text)

    def is_empty(self, route: Route) -> bool:
        return bool(find(self.data, route) == {})


Document = JsonDocument | TomlDocument


def open_document(path: str, data: bytes) -> Document:
    return (TomlDocument if path.endswith(".toml") else JsonDocument)(data.decode("utf-8-sig"))


def find(data: Any, route: Route) -> Any:
    """None if it is not there. Raises ValueError if something else is in the way."""
    for depth, key in enumerate(route):
        if data is None:
            break
        if not isinstance(data, list if isinstance(key, int) else dict):
            kind = "a list" if isinstance(key, int) else "an object"
            raise ValueError(f"`{'.'.join(map(str, route[:depth]))}` should be {kind}")
        members: dict[Any, Any] = dict(enumerate(data)) if isinstance(data, list) else data
        data = members.get(key)
    return data


def _nested(route: Route, value: Any) -> Any:
    return _nested(route[:-1], {route[-1]: value}) if route else value


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """With spaces for the pattern's group, but for line ends, so that errors name their line."""
    return pattern.sub(lambda match: re.sub(".", " ", match[0]) if match[1] else match[0], text)
