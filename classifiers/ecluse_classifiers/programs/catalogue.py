"""All known programs. An entry is parsed when first needed, which keeps a cold start short.

The entries in `entries/extra` are not even listed until a name is found nowhere else. So they cost
common commands nothing, and a user's own entry for such a program holds when a release adds it.
"""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

import msgspec

from ecluse_classifiers.analysis import Flag, Invocation
from ecluse_classifiers.programs.arguments import read_arguments, unknown_invocation
from ecluse_classifiers.programs.program import Program, Table
from ecluse_classifiers.programs.schema import FORMAT_VERSION, ROLES

_CORE = os.path.join(os.path.dirname(__file__), "entries")
_EXTRA = os.path.join(_CORE, "extra")
_HEADER = re.compile(r'\n\["?([^"\]\n]+)"?\]')
_VERSION_SUFFIX = re.compile(r"[-.]?\d[\d.]{0,20}$")

#: A header, and the entry as TOML text or as a table.
Entry = tuple[str, str | Table]


class CatalogueError(Exception):
    """A file of program descriptions cannot be used. The message names the file."""


class _Index:
    """Entries by path, as TOML text or as tables, and the spellings that lead to each."""

    def __init__(self, entries: Iterable[Entry], base: "_Index | None" = None) -> None:
        self.sources: dict[str, str | Table] = {}
        self.children: dict[str, dict[str, str]] = {"": {}}
        for header, source in entries:
            self._add(header, source)
        if base:
            # Added entries describe other programs, so only the top level is shared.
            self.sources = base.sources | self.sources
            names = base.children[""] | self.children[""]
            self.children = base.children | self.children | {"": names}

    def _add(self, header: str, source: str | Table) -> None:
        parent, _, names = header.rpartition(" ")
        siblings = self.children.setdefault(parent, {})
        groups = names.split("|")
        path = f"{parent} {groups[0].partition('=')[0]}".lstrip()
        self.sources[path] = source
        for group in groups:
            if "=" in group:
                spellings = group.split("=")
                siblings.update(dict.fromkeys(spellings, f"{spellings[0]}={path}"))
            else:
                siblings[group] = f"{group}={path}"


def built_in_entries(folders: Sequence[str] = (_CORE, _EXTRA)) -> Iterator[tuple[str, str]]:
    """The header and the TOML text of each built-in entry."""
    for entry in (entry for folder in folders for entry in os.scandir(folder)):
        if entry.name.endswith(".toml"):
            with open(entry.path, encoding="utf-8") as file:
                pieces = _HEADER.split(file.read())
            yield from zip(pieces[1::2], pieces[2::2], strict=True)


@cache
def _core_index() -> _Index:
    return _Index(built_in_entries([_CORE]))


class Catalogue:
    """The core entries and the `added` ones. `find` also knows the extra entries."""

    def __init__(self, added: Sequence[Entry] = ()) -> None:
        self._added = added
        self._own: set[Program] = set()
        # The caches are keyed by all that their values are made from, so the order in which
        # entries are first needed cannot change any of them.
        self._programs: dict[tuple[Program | None, str], Program] = {}
        self._found: dict[tuple[Program | None, str], tuple[str, Program]] = {}
        self._tables: dict[str, Table] = {}

    @cached_property
    def _index(self) -> _Index:
        return _Index(self._added, _core_index()) if self._added else _core_index()

    def names(self) -> list[str]:
        """Every spelling of a program's name."""
        return [name for name in self._index.children[""] if not name.startswith("_")]

    def find(self, name: str) -> tuple[str, Program] | None:
        """The main name and the entry of the program with this base name."""
        return self._find_own(name) or COMPLETE._find_own(name)

    def _find_own(self, name: str) -> tuple[str, Program] | None:
        if name.startswith("_"):
            return None
        return (
            self.subcommand(None, name)
            or self.subcommand(None, _VERSION_SUFFIX.sub("", name))
            or self._family(name)
            # macOS ignores letter case in file names, and WSL runs Windows' programs.
            or self.subcommand(None, name.lower().removesuffix(".exe"))
        )

    def _family(self, name: str) -> tuple[str, Program] | None:
        stem, dot, _ = name.partition(".")
        found = self.subcommand(None, stem + ".*") if dot else None
        return found and (name if found[0].endswith("*") else found[0], found[1])

    def subcommand(self, parent: Program | None, word: str) -> tuple[str, Program] | None:
        found = self._found.get((parent, word))
        if found is None:
            children = parent.children if parent else self._index.children[""]
            if target := children.get(word):
                name, _, path = target.partition("=")
                owner = self if parent is None or parent in self._own else COMPLETE
                found = self._found[parent, word] = (name, owner._program(path, parent))
        return found

    def entry(self, path: str) -> Program:
        """The entry with this path, such as `git log` or a template."""
        parent, _, name = " ".join(path.split()).rpartition(" ")
        found = self.subcommand(self.entry(parent) if parent else None, name)
        if found is None:
            raise ValueError(f"there is no entry `{path}`")
        return found[1]

    def _path(self, words: str) -> str:
        path = ""
        for word in words.split():
            target = self._index.children.get(path, {}).get(word)
            if target is None:
                raise ValueError(f"there is no entry `{words}`")
            path = target.partition("=")[2]
        return path

    def _program(self, path: str, parent: Program | None) -> Program:
        # A subcommand that comes through `like` inherits from each parent that it stands under.
        if (parent, path) not in self._programs:
            lineage = self._lineage(path)
            children: dict[str, str] = {}
            for each in lineage:
                children |= self._index.children.get(each, {})
            program = Program(path, [self._table(each) for each in lineage], parent, children)
            self._own.add(program)
            self._programs.setdefault((parent, path), program)
        return self._programs[parent, path]

    def _lineage(self, path: str) -> list[str]:
        """The entries that `like` leads through, ending with this one."""
        like = self._table(path).get("like")
        return (
            [*self._lineage(self._path(like)), path] if like and isinstance(like, str) else [path]
        )

    def _table(self, path: str) -> Table:
        if path not in self._tables:
            source = self._index.sources[path]
            self._tables[path] = tomllib.loads(source) if isinstance(source, str) else source
        return self._tables[path]

    def load_all(self) -> list[Program]:
        """Parse every entry now, so that no later call waits for one."""
        return [self.entry(path) for path in self._index.sources]

    def read(self, argv: Sequence[str]) -> Invocation:
        """The command in the normal form of `Analysis.invocations`."""
        name = os.path.basename(argv[0])
        found = self.find(name)
        if found is None:
            return unknown_invocation(name, argv)
        return read_arguments(self, *found, argv).invocation(argv)

    def extended(self, files: Iterable[tuple[str, str]]) -> "Catalogue":
        """This catalogue with the programs of each (file name, TOML text)."""
        catalogue = self
        for name, text in files:
            try:
                catalogue = catalogue._with(tomllib.loads(text.removeprefix("\ufeff")))
            except (ValueError, re.error) as error:
                raise CatalogueError(f"{name}: {error}") from error
        return catalogue

    def _with(self, document: Table) -> "Catalogue":
        if str(document.pop("version", None)) != str(FORMAT_VERSION):
            raise ValueError(f"the file must start with `version = {FORMAT_VERSION}`")
        for header in document:
            for name in re.split("[|=]", header.partition(" ")[0]):
                if self.subcommand(None, name) or self._find_own(name) or self.undashed(name):
                    raise ValueError(f"`{name}` is already described, and cannot be changed")
        tables = msgspec.convert(document, dict[str, Table])
        extended = Catalogue([*self._added, *tables.items()])
        for header in tables:
            try:
                extended.validate(extended.entry(re.split("[|=]", header)[0]))
            except RecursionError:
                raise ValueError(f"[{header}]: `like` leads in a circle") from None
            except ValueError as error:
                raise ValueError(f"[{header}]: {error}") from error
        return extended

    def undashed(self, name: str) -> list[str] | None:
        """`git-push` as `git push`, for the programs that are installed in that way."""
        program, dash, subcommand = name.partition("-")
        found = self._find_own(program) if dash else None
        if found and found[1].keys.dashed and self.subcommand(found[1], subcommand):
            return [program, subcommand]
        return None

    def validate(self, program: Program) -> None:
        """Raise ValueError for a role that does not exist or a regular expression that is wrong."""
        keys = program.keys
        used = [role for option in keys.options.values() for role in option.value.split()]
        known = {*ROLES, *Flag, *program.behaviour.roles, *self.entry("_shared").behaviour.roles}
        for table in (keys, *keys.options.values(), *keys.when):
            used += [role.removesuffix("*") for role in (table.operands or "").split()]
            used += [*filter(None, [table.input]), *(table.touches or {}).values()]
            for name, forms in (table.roles or {}).items():
                known.add(name)
                for expression, role in forms:
                    re.compile(expression)
                    used.append(role)
        for condition in keys.when:
            re.compile(condition.matches or "")
            re.compile(condition.first or "")
        for role in (part for joined in used for part in joined.split("+")):
            if role not in known:
                raise ValueError(f"`{role}` is not a role")


class _Complete(Catalogue):
    @cached_property
    def _index(self) -> _Index:
        return _Index(built_in_entries([_EXTRA]), _core_index())


BUILT_IN = Catalogue()
#: The core entries and the extra ones.
COMPLETE: Catalogue = _Complete()
