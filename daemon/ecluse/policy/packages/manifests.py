"""The requirements that a manifest, a lockfile or a requirements file lists."""

import json
import re
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase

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
    if not form.keys:
        found = re.finditer(form.pattern, text.replace("\\\n", ""), re.MULTILINE)
        return [":".join(filter(None, each.groups())) for each in found]
    data = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    lists = (each for path in form.keys.split() for each in _at(data, path.split(".")))
    return [requirement for each in lists for requirement in _listed(each, form.joiner)]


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
