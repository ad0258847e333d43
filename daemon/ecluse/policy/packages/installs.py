"""Reads what one invocation of a package manager would install."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from ecluse.policy.packages.ecosystems import by_program, ecosystems
from ecluse.policy.packages.project_files import ProjectFiles
from ecluse.policy.rules.index import ancestors
from ecluse.policy.targets.context import TargetContext, outline
from ecluse.policy.targets.model import Doubt
from ecluse_classifiers.analysis import Analysis, Flag, Resource
from ecluse_classifiers.places import is_within

_MOST_INTERPRETER_WORDS = 16
_SCRIPT = re.compile(r"(?:-\w*m|.*/)?(\w+?)(?:-cli)?(?:\.[cm]?js)?")
_REMOVING = frozenset(
    """uninstall uninstall-all uninject remove rm unlink prune purge autoremove autopurge clean
    cleanup del erase""".split()
)
# What comes before the packages where no entry knows it for a subcommand: `dotnet add package X`.
_VERBS = frozenset("add install i inject package require up upgrade update dlx create".split())


def installers(analysis: Analysis) -> dict[int, str]:
    """The ecosystem of each invocation that may fetch packages."""
    managers = by_program()
    if not analysis.uses and not any(call.program in managers for call in analysis.invocations):
        return {}
    fetching = {f.invocation for f in analysis.findings if f.flag is Flag.PACKAGE_INSTALL}
    found = {
        use.invocation: use.name or ""
        for use in analysis.uses
        if use.resource is Resource.REGISTRY and use.invocation in fetching
    }
    for index, call in enumerate(analysis.invocations):
        name = managers.get(call.program or "")
        forms = (ecosystems()[name].runners, ecosystems()[name].builders) if name else ()
        if name and (index in fetching or any(f and re.fullmatch(f, outline(call)) for f in forms)):
            found[index] = name
    return {index: name for index, name in found.items() if index >= 0 and name in ecosystems()}


def interpreted_installer(argv: Sequence[str]) -> list[str]:
    """`python -m pip install a` as `pip install a`, for which there is no exec of its own."""
    if not os.path.basename(argv[0]).startswith(("python", "pypy", "node")):
        return []
    for index, word in enumerate(argv[1:_MOST_INTERPRETER_WORDS], 1):
        if (found := _SCRIPT.fullmatch(word)) and found[1] in by_program():
            return [found[1], *argv[index + 1 :]]
        if word == "-c" or not (word.startswith("-") or argv[index - 1] in ("-W", "-X")):
            break
    return []


class Install:
    def __init__(self, ecosystem: str, around: TargetContext) -> None:
        self.name, self.ecosystem = ecosystem, ecosystems()[ecosystem]
        #: The requirements that the command asks for, itself or in files that it names.
        self.asked: list[str] = []
        #: Those of the project's manifest and lockfile, each with its file.
        self.implied: dict[str, str] = {}
        #: Of those asked for, the ones from a file, which could be any that the agent cannot read.
        self.listed: dict[str, str] = {}
        self._around, self._call = around, around.invocation
        self._files = ProjectFiles(self.ecosystem, around)
        self._outline = outline(self._call)
        self._is_runner = self._fits(self.ecosystem.runners, self._outline)
        self._only_builds = (
            self._fits(self.ecosystem.builders, self._outline)
            and Flag.PACKAGE_INSTALL not in around.flags
        )
        self._is_read = False

    @property
    def doubt(self) -> Doubt:
        """A build fails by itself on a file that cannot be read, and fetches nothing then."""
        self._read()
        return Doubt.NONE if self._only_builds else self._files.doubt

    def _read(self) -> None:
        """Only once a rule on its ecosystem asks."""
        if not self._is_read and not self._removes():
            self._is_read = True
            if not self._only_builds:
                self._read_words()
            self._read_project()

    def packages(self) -> dict[str, str]:
        """Each as `ecosystem:name`, with the file that lists it, if one does."""
        self._read()
        causes = self.implied | dict.fromkeys(self.asked, "") | self.listed
        both = (self.name, causes), (self.ecosystem.carries, self._files.carried)
        return {
            f"{ecosystem}:{name}": cause
            for ecosystem, requirements in both
            for requirement, cause in requirements.items()
            for name in ecosystems()[ecosystem].names_in(requirement)
        }

    def registered(self) -> list[str] | None:
        """The packages that it asks for. None unless all are known, and come from a registry."""
        self._read()
        names = [self.ecosystem.registered_names(requirement) for requirement in self.asked]
        is_elsewhere = any(any(self.ecosystem.hosts_in(each)) for each in self.asked)
        is_local = any(re.search(r"@ ?(?:file:|link:|[./~])", each) for each in self.asked)
        if self.doubt or is_elsewhere or is_local or self._files.carried or not all(names):
            return None
        return [f"{self.name}:{name}" for each in names for name in each]

    def hosts(self) -> Iterator[str | None]:
        """Those that it is told to fetch from. None is computed."""
        self._read()
        ecosystem, around = self.ecosystem, self._around
        for requirement in (*self.asked, *self.implied):
            yield from (
                ecosystem.hosts_in(requirement) if "/" in requirement or ":" in requirement else ()
            )
        chosen = (name for name in around.variable_names() if self._fits(ecosystem.variables, name))
        options = (each.partition("=") for each in self._call.options)
        given = [
            value for name, _, value in options if self._fits(ecosystem.registry_options, name)
        ]
        values = [each for each in (*map(around.variable, sorted(chosen)), *given) if each != ""]
        changes = around.changes(ecosystem.registry_set_by)
        # An option or a variable wins over the settings.
        values = values or [*self._configured_registries(), *(value for value, _ in changes)]
        for value in (*values, *self._files.indexes):
            yield from [None] if value is None else ecosystem.registries_in(value)

    @staticmethod
    def _fits(expression: str, text: str) -> bool:
        return bool(expression) and re.fullmatch(expression, text, re.DOTALL) is not None

    def _removes(self) -> bool:
        call = self._call
        verbs = call.words[: call.subcommands] or call.words[:1]
        is_switch = call.program in ("pacman", "yay", "paru", "dpkg", "rpm")
        switches = (
            {"-R", "-r", "-P", "-e", "--remove", "--purge", "--erase"} if is_switch else set()
        )
        return (not self._is_runner and not _REMOVING.isdisjoint(verbs)) or bool(
            switches & call.options
        )

    def _read_words(self) -> None:
        call, ecosystem = self._call, self.ecosystem
        if None in call.argv and (not self._is_runner or None in self._own_words()):
            self._files.note(Doubt.COMPUTED if None in self._operands() else Doubt.POSSIBLE)
        files = self._values(ecosystem.file_options)
        words = [word for word in call.argv if word and self._fits(ecosystem.words, word)]
        listed = (part for value in self._values(ecosystem.options) for part in _split(value))
        for word in (*filter(None, self._operands()), *listed, *words):
            if self._fits(ecosystem.file_operands, word) and not self._is_runner:
                files.append(word)
            elif ecosystem.carried_with in call.options:
                self._files.carried[word] = ""
            else:
                self._ask(word.strip())
        for name in files:
            found = self._files.requirements(name, is_required=True)
            self.asked += found
            self.listed |= dict.fromkeys(found, name)

    def _own_words(self) -> tuple[str | None, ...]:
        """A runner's words, less the arguments of what it runs."""
        arguments = len(self._call.words) - self._call.subcommands - 1
        return self._call.argv[: len(self._call.argv) - max(arguments, 0)]

    def _operands(self) -> tuple[str | None, ...]:
        call = self._call
        operands = call.words[call.subcommands :] if self.ecosystem.operands else ()
        if self._is_runner:
            return operands[:1]
        if call.words[:1] == ("run",):  # `uv run --with a b` fetches a, and runs b
            return ()
        is_open = not call.subcommands or call.words[call.subcommands - 1] not in _VERBS
        verbs = [n for n, word in enumerate(operands[:3]) if word in _VERBS and is_open]
        has_noun = "package" in operands[:2] and call.program == "dotnet"
        return operands[(operands.index("package") if has_noun else max(verbs, default=-1)) + 1 :]

    def _values(self, options: str) -> list[str]:
        names, call = options.split(), self._call

        def is_named(option: str | None) -> bool:
            """pip takes the start of an option's name for it."""
            is_start = call.program == "pip" and option is not None and len(option) > 4
            return option in names or (is_start and any(n.startswith(option or "") for n in names))

        given = (each.partition("=") for each in sorted(call.options))
        values = [value for name, _, value in given if value and is_named(name)]
        # An option that the entry does not list is not known to take a value.
        words = self._own_words() if self._is_runner else call.argv
        return [*dict.fromkeys(values + [v for o, v in pairwise(words) if v and is_named(o)])]

    def _ask(self, requirement: str) -> None:
        self.asked.append(requirement)
        if self._fits(self.ecosystem.starters, self._outline):
            scope, slash, name = requirement.rpartition("/")
            is_scope = not slash and name.startswith("@")
            self.asked[-1] = f"{name}/create" if is_scope else f"{scope}{slash}create-{name}"
        if self.ecosystem.local and self._is_folder(requirement):
            name = os.path.join(requirement.partition("[")[0], self.ecosystem.local)
            self.implied |= dict.fromkeys(self._files.requirements(name), self.ecosystem.local)

    def _is_folder(self, requirement: str) -> bool:
        is_path = requirement.startswith(".") or ("/" in requirement and ":" not in requirement)
        return is_path or requirement in self._values("--editable")

    def _read_project(self) -> None:
        ecosystem, files = self.ecosystem, self._files
        if ecosystem.scripts and (script := re.fullmatch(ecosystem.scripts, self._outline)):
            self.implied |= dict.fromkeys(files.requirements(script[1]), script[1])
        projects = (p for p in ecosystem.projects if self._fits(p.commands, self._outline))
        globs = [glob for project in projects for glob in project.files.split()]
        if not globs or (self._is_runner and not self._only_builds):
            return
        if self._around.cwd is None:
            files.note(Doubt.POSSIBLE)
        for folder in self._project_folders():
            self.implied |= files.in_project(folder, globs)
        added = self._around.changes(ecosystem.added_by) if ecosystem.added_by else ()
        self.implied |= {requirement: "" for requirement, _ in added if requirement}

    def _project_folders(self) -> list[str]:
        """A package of a monorepo is installed along with the whole, whose files lie above it."""
        around = self._around
        named = self._values(self.ecosystem.project_options)
        start = around.path(named[-1] if named else ".")
        if start is None:
            return []
        above = (each for each in ancestors(start) if is_within(each, around.context.workspace))
        return list(dict.fromkeys([start, *above]))

    def _configured_registries(self) -> Iterator[str]:
        for setting in self.ecosystem.registry_settings:
            names = setting.files.split() if self._fits(setting.commands, self._outline) else ()
            for name, folder in product(names, self._project_folders()):
                text = self._files.text(f"{folder}/{name}") or ""
                yield from re.findall(setting.pattern, text, re.MULTILINE)


def _split(value: str) -> list[str]:
    """`--with a,b` names two, but `a>1,<2` and `a[x,y]` one."""
    return re.split(r",(?=\w)(?![^\[]*\])", value)
