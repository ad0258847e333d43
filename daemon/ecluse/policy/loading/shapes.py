"""Fits what a person typed to a format, and says what does not fit.

Letter case and stray spaces count in no key or keyword, and one value stands for a list of one.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

#: The way to a value, such as ("ban", 2, "command").
Keys = tuple[str | int, ...]
Shape = TypeVar("Shape")


class ShapeError(ValueError):
    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(message)
        self.keys = keys


def convert(data: object, shape: type[Shape]) -> Shape:
    """`data` is as a TOML or JSON reader gives it. Raises ShapeError."""
    with suppress(msgspec.ValidationError):  # what is typed exactly needs no closer look
        return msgspec.convert(data, shape)
    try:
        return msgspec.convert(_tidied(data, inspect.type_info(shape), ()), shape, strict=False)
    except msgspec.ValidationError as error:
        raise _explained(str(error)) from None


def folded(word: str) -> str:
    return word.strip().lower()


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a word that is not among the choices."""
    from difflib import get_close_matches  # only a mistake pays for the import

    choices = list(choices)
    close = get_close_matches(word.lower(), choices, n=1)
    return f"; did you mean `{close[0]}`?" if close else f"; expected one of {', '.join(choices)}"


def _tidied(value: Any, node: inspect.Type, keys: Keys) -> Any:
    match node, value:
        case inspect.Metadata(), _:
            return _tidied(value, node.type, keys)
        case inspect.UnionType(), list():
            lists = (each for each in node.types if isinstance(each, inspect.CollectionType))
            return _tidied(value, next(lists, node.types[0]), keys)
        case inspect.UnionType(), _:
            return _tidied(value, node.types[0], keys)
        case inspect.CollectionType(), _:
            items = enumerate(value if isinstance(value, list) else [value])
            return [_tidied(item, node.item_type, (*keys, index)) for index, item in items]
        case inspect.StructType(), dict():
            return _tidied_table(value, node, keys)
        case inspect.EnumType(), str():
            return _chosen(value, [member.value for member in node.cls], "value", keys)
        case inspect.LiteralType(), str():
            return _chosen(value, map(str, node.values), "value", keys)
    return value


def _tidied_table(table: dict[str, Any], node: inspect.StructType, keys: Keys) -> dict[str, Any]:
    fields = {field.encode_name: field.type for field in node.fields}
    tidy: dict[str, Any] = {}
    for key, value in table.items():
        if node.forbid_unknown_fields or folded(key) in fields:
            name = _chosen(key, fields, "key", (*keys, key))
            value = _tidied(value, fields[name], (*keys, name))
            if name in tidy and not isinstance(value, list):
                raise ShapeError((*keys, key), f"the key `{name}` is given twice")
            tidy[name] = tidy[name] + value if name in tidy else value
    return tidy


def _chosen(word: str, choices: Iterable[str], kind: str, keys: Keys) -> str:
    choices = list(choices)
    if folded(word) not in choices:
        raise ShapeError(keys, f"unknown {kind} `{word}`{did_you_mean(word, choices)}")
    return folded(word)


def _explained(error: str) -> ShapeError:
    """msgspec's message, in the words of the file."""
    message, _, where = error.partition(" - at `$")
    keys: Keys = tuple(name or int(n) for name, n in re.findall(r"\.(\w+)|\[(\d+)\]", where))
    if found := re.fullmatch(r"Object missing required field `(.*)`", message):
        hint = "; start the file with `version = 1`" if found[1] == "version" else ""
        return ShapeError(keys, f"the key `{found[1]}` is missing{hint}")
    name = next((f"`{key}`: " for key in reversed(keys) if isinstance(key, str)), "")
    message = message.replace(" | null", "").replace("object", "table")
    return ShapeError(keys, f"{name}{message[:1].lower()}{message[1:]}")
