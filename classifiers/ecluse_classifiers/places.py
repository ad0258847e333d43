"""What a path or a variable means: secret, protected, rebuildable. The lists are in places.toml."""

import fnmatch
import os
import re
import tomllib
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from ecluse_classifiers.globs import matched_lengths

with open(os.path.join(os.path.dirname(__file__), "places.toml"), "rb") as _file:
    _LISTS: dict[str, list[str]] = tomllib.load(_file)

#: What editors and people add to the name of a file's copy.
_COPY_ENDINGS = ("~", "#", " copy", ".bak", ".backup", ".old", ".orig", ".save", ".swp", ".swo")
_COPY_MARKS = re.compile(
    rf"(?:\.un~|\.~\d+~|{'|'.join(map(re.escape, _COPY_ENDINGS))}){{1,3}}(?=/|$)|(?<=/)#", re.I
)
#: What file managers, browsers and an editor's local history put before a copy's extension.
_NUMBERING = re.compile(r"(/\.?[^/.]+?)(?: copy(?: \d+)?| \([\w ]+\)|_2\d{13})(?=[./]|$)", re.I)
_REMEMBERED_NAMES = 1024
_WILDCARD = re.compile(r"[*?\[]")


class Names:
    """Name patterns, matched without regard to letter case."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = [pattern.lower() for pattern in patterns]
        self._exact = {p for p in self.patterns if not _WILDCARD.search(p)}
        endings = [p for p in self.patterns if p[0] == "*" and not _WILDCARD.search(p, 1)]
        self._endings = tuple(p[1:] for p in endings)
        # The rest go by the text before their first wildcard, so that few are ever compiled.
        self._rest: dict[str, set[str]] = {}
        for pattern in set(self.patterns).difference(self._exact, endings):
            self._rest.setdefault(_WILDCARD.split(pattern, 1)[0], set()).add(pattern)
        self._any_start = ("",) if "" in self._rest else ()
        self._starts: dict[str, tuple[str, ...]] = {}  # by their first character
        for start in filter(None, self._rest):
            self._starts[start[0]] = (*self._starts.get(start[0], self._any_start), start)

    def __contains__(self, name: str) -> bool:
        name = name.lower()
        if name in self._exact or name.endswith(self._endings):
            return True
        starts = self._starts.get(name[:1], self._any_start)
        return name.startswith(starts) and any(
            fnmatch.fnmatchcase(name, pattern)
            for start in filter(name.startswith, starts)
            for pattern in self._rest[start]
        )

    def among(self, names: Iterable[str]) -> list[str]:
        """Those that match. Most do not, and are told so without a call."""
        exact, endings, starts = self._exact, self._endings, self._starts.get
        return [
            name
            for name in names
            if (low := name.lower()) in exact
            or low.endswith(endings)
            or (low.startswith(starts(low[:1], self._any_start)) and name in self)
        ]


class PathPatterns:
    """Path patterns as places.toml describes them."""

    def __init__(self, patterns: Iterable[str], home: str) -> None:
        self.patterns = [home + p[1:] if p.startswith("~/") else p for p in patterns]
        self._parts = [p.lower().rstrip("/").split("/") for p in self.patterns]
        #: The last component of each pattern: no path matches unless one of its names is here.
        self.names = Names(components[-1] for components in self._parts)
        self._ending_in = lru_cache(_REMEMBERED_NAMES)(self._patterns_ending_in)

    def match(self, path: str, start: int = 0) -> str | None:
        """The shortest leading part of `path` that matches, ending after offset `start`."""
        components = path.split("/")
        for index in range(path.count("/", 0, start) + 1, len(components)):
            for parts in self._ending_in(components[index]):
                names = [name.lower() for name in components[: index + 1][-len(parts) :]]
                if matched_lengths(parts, names):
                    return "/".join(components[: index + 1])
        return None

    def _patterns_ending_in(self, name: str) -> Sequence[list[str]]:
        """Those that may match a path that ends in this name."""
        if name not in self.names:
            return ()
        name = name.lower()
        return [each for each in self._parts if "**" in each or fnmatch.fnmatchcase(name, each[-1])]


def _is_numbered(path: str, start: int) -> bool:
    return (" " in path or "_2" in path) and _NUMBERING.search(path, start) is not None


def _originals(path: str, start: int) -> list[str]:
    """What the path may be a copy of. Vim also puts a dot before the name."""
    plain = path[:start] + _COPY_MARKS.sub("", _NUMBERING.sub(r"\1", path[start:]))
    folder, _, name = plain.rpartition("/")
    return [plain, f"{folder}/{name[1:]}"] if name[:1] == "." else [plain]


def is_within(path: str, folder: str) -> bool:
    """Whether a normalised absolute path is the folder or lies below it."""
    return path.startswith(folder) and (path[len(folder) : len(folder) + 1] in "/" or folder == "/")


class Places:
    """The built-in lists for one home folder, with a policy's additions. Build once, use often."""

    def __init__(self, home: str, secret: Iterable[str] = (), protected: Iterable[str] = ()):
        self.home = home
        secret, protected = list(secret), list(protected)
        self.added = (*secret, *protected)
        #: Equal for equal places.
        self.key = (home, *secret, "", *protected)
        self.added_secret = PathPatterns(secret, home)
        self.secret = PathPatterns([*_LISTS["secret"], *self.added_secret.patterns], home)
        self.protected = PathPatterns([*_LISTS["protected"], *protected], home)
        self.secret_if_login = frozenset(_LISTS["secret_if_login"])
        self.packages = tuple(_LISTS["packages"])
        self.harmless = frozenset(_LISTS["harmless"])
        self.system = tuple(folder + "/" for folder in _LISTS["system"])
        self.prefixes = frozenset(_LISTS["prefixes"])
        self.probed = tuple(folder + "/" for folder in _LISTS["probed"])
        self.power = frozenset(_LISTS["power"])
        self.program_folders = frozenset(_LISTS["program_folders"])

    def is_secret(self, path: str, workspace: str = "") -> bool:
        """Whether it is named like a secret or its copy. The workspace's name does not count."""
        start = len(workspace) if is_within(path, workspace) else 0
        if _COPY_MARKS.search(path, start) is None and not _is_numbered(path, start):
            return self._is_secret(path, start)
        originals = _originals(path, start)
        is_shared = os.path.basename(originals[0]) in self._not_secret
        return any(self._is_secret(each, start) for each in originals + [path] * (not is_shared))

    def may_hold_login(self, path: str) -> bool:
        """Whether it is named like a settings file that is secret if it does."""
        name = path[path.rfind("/") :].lower()
        if not name.endswith(_COPY_ENDINGS) and not _is_numbered(name, 0):
            return name[1:] in self.secret_if_login
        return any(each[1:] in self.secret_if_login for each in _originals(name, 0))

    def may_be_secret(self, path: str, workspace: str) -> bool:
        return self.is_secret(path, workspace) or self.may_hold_login(path)

    def _is_secret(self, path: str, start: int) -> bool:
        if self.secret.match(path, start) is None:
            return False
        shared = os.path.basename(path) in self._not_secret
        return not shared or self.added_secret.match(path, start) is not None

    def is_protected(self, path: str, workspace: str = "") -> bool:
        """Whether changing the path changes what later runs outside the sandbox."""
        start = len(workspace) if is_within(path, workspace) else 0
        return self.protected.match(path, start) is not None

    @cached_property
    def notable(self) -> list[str]:
        """Name patterns, one of which a path has wherever it begins to be secret or protected."""
        lists = self.secret.names, self.protected.names, self.protected_parents
        copies = [f"*{ending}" for ending in _COPY_ENDINGS]
        secret = [*self.secret.names.patterns, *self.secret_if_login]
        stems = {name[0] + name[1:].partition(".")[0] for name in secret if name[0] != "*"}
        copies += [stem + mark for stem in sorted(stems) for mark in (" *", "_2*")]
        named = [pattern for names in lists for pattern in names.patterns]
        return [*named, *self.secret_if_login, *self.packages, *copies]

    @cached_property
    def protected_parents(self) -> Names:
        """Folders such as `.claude`, which are not protected but hold paths that are."""
        nested = (pattern for pattern in self.protected.patterns if "/" in pattern.rstrip("/"))
        return Names(pattern.partition("/")[0] for pattern in nested if pattern[0] != "/")

    @cached_property
    def _not_secret(self) -> Names:
        return Names(_LISTS["not_secret"])

    @cached_property
    def rebuildable(self) -> Names:
        return Names(_LISTS["rebuildable"])

    @cached_property
    def build_output(self) -> Names:
        return Names(_LISTS["rebuildable"] + _LISTS["build_output"])

    @cached_property
    def generated(self) -> PathPatterns:
        return PathPatterns(_LISTS["generated"], self.home)

    @cached_property
    def toolchains(self) -> PathPatterns:
        return PathPatterns(_LISTS["toolchains"], self.home)

    @cached_property
    def agents_folders(self) -> list[str]:
        return [self.home + path[1:] for path in _LISTS["agents_folders"]]

    @cached_property
    def disks(self) -> PathPatterns:
        return PathPatterns(_LISTS["disks"], self.home)

    @cached_property
    def secret_variables(self) -> Names:
        return Names(_LISTS["secret_variables"])
