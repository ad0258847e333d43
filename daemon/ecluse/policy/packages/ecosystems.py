"""What is known of each ecosystem of packages, from ecosystems.toml."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache

import msgspec
from msgspec import Struct

from ecluse_classifiers.addresses import as_url, parse_address

_URL = re.compile(r"(?:\w+\+)?((?:https?|ssh|git)://[^\s,|]+)|(?:^|@|\+)(git@[\w.-]+:\S+)")
# The name in the file of a built package, and then in the address of a repository or a folder.
_ARCHIVE = re.compile(
    r"([\w.+-]+?)[-_]v?\d[^/]*\.(?:whl|zip|tgz|tar\.\w+|gem|crate|deb|rpm|nupkg|conda)(?:[#?]|$)"
)
_REPOSITORY = re.compile(r"[:/][\w.-]+/([\w.-]+?)(?:\.git)?(?:/(?:archive|tarball)/.*|[#@].*|/)?$")


class FileFormat(Struct, frozen=True, forbid_unknown_fields=True):
    keys: str = ""  # the tables and arrays of JSON or TOML that list packages; `*` is any key
    joiner: str = ""  # between a key and its value, where the value can name another package
    within: str = ""  # finds the only part of the file that `pattern` is tried on
    pattern: str = ""  # for any other file; a match's groups are joined by colons
    includes: str = ""  # finds the further files that it names
    indexes: str = ""  # finds the registries that it names
    members: str = ""  # lists a monorepo's folders: keys where there are `keys`, or a pattern
    member_file: str = ""  # the file that each of those has, if not one of the same name
    carried: str = ""  # its last group finds the part that lists another ecosystem's packages


class Project(Struct, frozen=True, forbid_unknown_fields=True):
    commands: str  # those that install what the project's files list
    files: str


class RegistrySetting(Struct, frozen=True, forbid_unknown_fields=True):
    commands: str  # those that read it
    files: str  # of the project
    pattern: str


class Ecosystem(Struct, frozen=True, forbid_unknown_fields=True):
    programs: str  # besides those whose entries use its registry
    names: list[str]  # each finds a name in a requirement such as `name@1.0`
    separators: str = ""  # characters of a name that all count as one dash
    nested: bool = False  # a name also stands for the packages below it
    operands: bool = True
    words: str = ""  # other words of a command that are requirements
    options: str = ""  # whose values are requirements
    file_options: str = ""  # whose values are files of them
    file_operands: str = ""
    runners: str = ""  # commands that fetch only their first operand, and run it
    starters: str = ""
    builders: str = ""  # commands that fetch what the project lists on the way to other work
    scripts: str = ""  # its group finds a script that lists its own requirements
    added_by: list[str] = []  # commands that add a requirement to the project; a group finds it
    project_options: str = ""  # whose values are the project's folder, or a file in it
    carries: str = ""  # another ecosystem, whose packages it can install too
    carried_with: str = ""  # the option with which operands are of that one
    local: str = ""  # the file that lists what installing a folder needs
    hosts: list[tuple[str, str]] = []  # short forms of a repository's address
    variables: str = ""  # those that choose a registry
    bare_registries: str = ""  # finds those that are given with no scheme
    registry_options: str = ""
    registry_set_by: list[str] = []  # commands that choose one; a group finds it
    registry_settings: list[RegistrySetting] = []
    projects: list[Project] = []
    files: dict[str, FileFormat] = {}

    def normalised(self, name: str) -> str:
        name = name.lower()
        return re.sub(f"[{re.escape(self.separators)}]+", "-", name) if self.separators else name

    def registered_names(self, requirement: str) -> list[str]:
        """The names by which a registry is asked for it. An alias has two."""
        found = (re.search(expression, requirement) for expression in self.names)
        return [self.normalised(each[1]) for each in found if each]

    def names_in(self, requirement: str) -> Iterator[str]:
        """With the likely name of a package that comes from a file or a repository."""
        yield from self.registered_names(requirement)
        if "." in requirement and (found := _ARCHIVE.search(requirement)):
            yield self.normalised(found[1])
        elif "/" in requirement and any(self.hosts_in(requirement)):
            found = _REPOSITORY.search(f":{requirement}")
            yield from [self.normalised(found[1])] if found else ()

    def registries_in(self, value: str) -> Iterable[str]:
        bare = re.findall(self.bare_registries, value) if self.bare_registries else ()
        return hosts_in(" ".join([value, *(f"https://{each}" for each in bare)]))

    def hosts_in(self, requirement: str) -> Iterable[str]:
        if hosts := list(hosts_in(requirement)):
            return hosts
        return [host for form, host in self.hosts if re.fullmatch(form, requirement)][:1]


def hosts_in(text: str) -> Iterator[str]:
    for found in _URL.finditer(text):
        if address := parse_address(found[1] or as_url(found[2]), scheme_port=False):
            yield str(address)


@cache
def ecosystems() -> dict[str, Ecosystem]:
    with open(os.path.join(os.path.dirname(__file__), "ecosystems.toml"), "rb") as file:
        return msgspec.convert(tomllib.load(file), dict[str, Ecosystem])


@cache
def by_program() -> dict[str, str]:
    return {
        program: name for name, each in ecosystems().items() for program in each.programs.split()
    }
