"""The requirements that a manifest, a lockfile or a requirements file lists."""

import json
import re
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from ecluse.policy.packages.ecosystems import Ecosystem, FileFormat


def format_of(name: str, ecosystem: Ecosystem) -> FileFormat | None:
    fitting = (
        form
        for globs, form in ecosystem.files.items()
        if any(fnmatchcase(name, glob) for glob in globs.split())
    )
    return next(fitting, None)


def requirements_in(text: str, form: FileFormat) -> list[str]:
    """Raises ValueError or RecursionError for JSON or TOML that is not valid."""
    if form.within:
        text = "".join(re.findall(form.within, text, re.MULTILINE))
    if not form.keys and not form.pattern:
        return []
    if not form.keys:
        found = re.finditer(form.pattern, text.replace("\\\n", ""), re.MULTILINE)
        return [":".join(filter(None, each.groups())) for each in found]
    return [each for value in _values(text, form.keys) for each in _listed(value, form.joiner)]


def members_in(text: str, form: FileFormat) -> list[str]:
    """The globs of a monorepo's folders. Raises as `requirements_in` does."""
    if not form.keys:
        return re.findall(form.members, text, re.MULTILINE)
    lists = (each for each in _values(text, form.members) if isinstance(each, list))
    return [glob for each in lists for glob in each if isinstance(glob, str)]


def split_carried(text: str, form: FileFormat) -> tuple[str, str]:
    """The file's own part, and the part that belongs to another ecosystem."""
    found = re.search(form.carried, text, re.MULTILINE) if form.carried else None
    return (text.replace(found[0], ""), found.groups()[-1]) if found else (text, "")


def _values(text: str, keys: str) -> Iterator[object]:
    for path in keys.split():
        yield from _at(_parsed(text), path.split("."))


@lru_cache(maxsize=8)
def _parsed(text: str) -> object:
    return json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)


def _at(data: object, path: list[str]) -> Iterator[object]:
    if not path:
        yield data
    elif isinstance(data, dict):
        for value in data.values() if path[0] == "*" else [data.get(path[0])]:
            yield from _at(value, path[1:])


def _listed(value: object, joiner: str) -> Iterator[str]:
    if isinstance(value, list):
        names = (item.get("name") if isinstance(item, dict) else item for item in value)
        yield from (name for name in names if isinstance(name, str))
    elif isinstance(value, dict):
        for name, wanted in value.items():
            yield f"{name}{joiner}{wanted}" if joiner and isinstance(wanted, str) else name
            if isinstance(wanted, dict):  # it may be another package, or come from elsewhere
                sources = (wanted.get(key) for key in ("package", "git", "url"))
                yield from (source for source in sources if isinstance(source, str))
