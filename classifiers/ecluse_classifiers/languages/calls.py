"""What library calls with literal arguments do. The table is calls.toml."""

import os.path
import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache

from ecluse_classifiers.languages import COMPUTED, Deed
from ecluse_classifiers.values import Value

Argument = Value | list[Value]


@cache
def roles_by_call(language: str) -> dict[str, list[str]]:
    with open(os.path.join(os.path.dirname(__file__), "calls.toml"), "rb") as file:
        table = tomllib.load(file)[language]
    return {name: roles.split() for names, roles in table.items() for name in names.split("|")}


def deeds_of(roles: list[str], arguments: Sequence[Argument], recursive: bool) -> Iterator[Deed]:
    for role, argument in zip(roles, arguments, strict=False):
        following = arguments[1] if len(arguments) > 1 else None
        if role in ("process", "words") and isinstance(argument, list):
            yield "command", argument
        elif isinstance(argument, list):
            continue
        elif role == "words":
            yield "command", [argument, *(following if isinstance(following, list) else [])]
        elif role == "delete-tree" or (role == "remove" and recursive):
            yield "delete-tree", argument
        elif isinstance(argument, str):
            yield _role_of_text(role, argument, following), argument
        elif role == "process":
            yield COMPUTED + "shell", argument


def _role_of_text(role: str, text: str, following: Argument | None) -> str:
    if role in ("read", "open", "get") and text.startswith(("http://", "https://")):
        return "url"
    if role == "open":
        writes = isinstance(following, str) and re.fullmatch(r"[rbt]*[wax+][bt+]*", following)
        return "write" if writes else "read"
    return {"process": "shell", "remove": "delete", "get": "text"}.get(role, role)
