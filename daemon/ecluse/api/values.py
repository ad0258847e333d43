"""Rewrites every text in a value, however deep it lies."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

T = TypeVar("T")


def escaped(text: str) -> str:
    """A name as protobuf and msgpack can carry it: bytes that are not UTF-8 are spelt out."""
    return os.fsencode(text).decode(errors="backslashreplace")


def map_text(value: T, change: Callable[[str], str]) -> T:
    def walk(part: Any) -> Any:
        kind = type(part)  # exactly, since the members of an enumeration are strings too
        if kind is str:
            return part and change(part)
        if kind is tuple:
            return tuple(map(walk, part))
        return kind(*map(walk, astuple(part))) if isinstance(part, Struct) else part

    result: T = walk(value)
    return result
