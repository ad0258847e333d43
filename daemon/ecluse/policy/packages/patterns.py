"""The way in which a rule names packages."""

import re
from collections.abc import Collection, Iterable

from ecluse.policy.loading.shapes import did_you_mean, folded
from ecluse.policy.packages.ecosystems import ecosystems
from ecluse.policy.rules.patterns import PatternError, glob_fits

_OTHER_NAMES = {"pip": "pypi", "gem": "rubygems", "crates": "cargo", "golang": "go", "deb": "apt"}
_NAME = re.compile(r"@?[\w*.+~/-]+")
_MAVEN_NAME = re.compile(r"[\w*.-]+:[\w*.-]+|\*")


class PackagePattern:
    """Any number of names such as `npm:left-pad`, in which `*` stands for any text."""

    def __init__(self, texts: Iterable[str]) -> None:
        names = [name for text in texts for name in _names(text)]
        self._names = {name for name in names if "*" not in name}
        self._globs = [name for name in names if "*" in name]
        self.ecosystems = {name.partition(":")[0] for name in names}

    def __contains__(self, package: str) -> bool:
        """Whether it is named in full."""
        return package in self._names

    def among(self, packages: Collection[str]) -> list[str]:
        found = packages if self._globs else self._names.intersection(packages)
        return sorted(filter(self.covers, found))

    def covers(self, package: str) -> bool:
        return package in self._names or any(glob_fits(glob, package) for glob in self._globs)


def _names(text: str) -> list[str]:
    kind, colon, name = (part.strip() for part in text.partition(":"))
    kind = _OTHER_NAMES.get(folded(kind), folded(kind))
    if not colon:
        raise PatternError(f"a package starts with its ecosystem, as in `npm:{text}`")
    if kind not in ecosystems():
        raise PatternError(f"unknown ecosystem `{kind}`{did_you_mean(kind, ecosystems())}")
    if not (_MAVEN_NAME if kind == "maven" else _NAME).fullmatch(name):
        raise PatternError(f"`{text}`: give only a name; a rule holds for every version")
    ecosystem = ecosystems()[kind]
    whole = f"{kind}:{ecosystem.normalised(name)}"
    return [whole, f"{whole}/*"] if ecosystem.nested else [whole]
