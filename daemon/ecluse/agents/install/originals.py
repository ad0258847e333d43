"""What was empty in a person's settings before Ecluse filled it, so that uninstalling leaves it."""

import os
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from ecluse import locations
from ecluse.agents.install.documents import Route
from ecluse.agents.install.edits import Edit, read, reporting


class _Originals(Struct):
    version: Literal[1]
    empty: dict[str, list[tuple[str, ...]]]  # by file


class Originals:
    def __init__(self) -> None:
        self._path = os.path.join(locations.state_folder(), "installed.json")
        self._old = read(self._path)
        with reporting(self._path):
            self._empty = msgspec.json.decode(self._old, type=_Originals).empty if self._old else {}

    def empty_in(self, path: str) -> set[Route]:
        return set(self._empty.get(path, ()))

    def note(self, path: str, before: set[tuple[str, ...]], after: set[tuple[str, ...]]) -> None:
        """From `empty_routes`, before and after an edit. What is empty again is forgotten."""
        if filled := before.union(self._empty.pop(path, ())) - after:
            self._empty[path] = sorted(filled)

    def edit(self) -> Edit:
        new = msgspec.json.encode(_Originals(1, dict(sorted(self._empty.items()))))
        return Edit(self._path, self._old, new if self._empty else None)


def empty_routes(data: object, route: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if data in ([], {}):
        yield route
    for key, value in data.items() if isinstance(data, dict) else ():
        yield from empty_routes(value, (*route, key))
