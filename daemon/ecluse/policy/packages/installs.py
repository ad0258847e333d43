"""Reads what one invocation of a package manager would install."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import filter as matching
from itertools import pairwise

from ecluse.policy.packages.ecosystems import by_program, ecosystems, hosts_in
from ecluse.policy.packages.manifests import format_of, requirements_in
from ecluse.policy.rules.index import ancestors
from ecluse.policy.targets.call_context import CallContext, outline
from ecluse.policy.targets.model import Doubt
from ecluse_classifiers.analysis import Analysis, Flag, Resource
from ecluse_classifiers.places import is_within

_MOST_FILES, _MOST_INTERPRETER_WORDS = 200, 16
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
        runners = ecosystems()[name].runners if name else ""
        if name and (index in fetching or (runners and re.fullmatch(runners, outline(call)))):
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
    def __init__(self, ecosystem: str, around: CallContext) -> None:
        self.name, self.ecosystem = ecosystem, ecosystems()[ecosystem]
        #: The requirements that the command asks for, itself or in files that it names.
        self.asked: list[str] = []
        #: Those of the project's manifest and lockfile, each with its file.
        self.implied: dict[str, str] = {}
        #: Of those asked for, the ones from a file, which could be any that the agent cannot read.
        self.listed: dict[str, str] = {}
        self.indexes: list[str] = []
        self.doubt = Doubt.NONE
        self._around, self._call = around, around.invocation
        self._seen: set[str] = set()
        self._outline = outline(self._call)
        self._is_runner = self._fits(self.ecosystem.runners, self._outline)
        if not self._removes():
            self._read_words()
            self._read_project()

    def packages(self) -> dict[str, str]:
        """Each as `ecosystem:name`, with the file that lists it, if one does."""
        causes = self.implied | dict.fromkeys(self.asked, "") | self.listed
        return {
            f"{self.name}:{name}": cause
            for requirement, cause in causes.items()
            for name in self.ecosystem.names_in(requirement)
        }

    def registered(self) -> list[str] | None:
        """The packages that it asks for. None unless all are known, and come from a registry."""
        names = [self.ecosystem.registered_names(requirement) for requirement in self.asked]
        is_elsewhere = any(any(self.ecosystem.hosts_in(each)) for each in self.asked)
        is_local = any(re.search(r"@ ?(?:file:|link:|[./~])", each) for each in self.asked)
        if self.doubt or is_elsewhere or is_local or not all(names):
            return None
        return [f"{self.name}:{name}" for each in names for name in each]

    def hosts(self) -> Iterator[str | None]:
        """Those that it is told to fetch from. None is computed."""
        ecosystem, around = self.ecosystem, self._around
        for requirement in (*self.asked, *self.implied):
            yield from ecosystem.hosts_in(requirement) if "/" in requirement else ()
        chosen = (name for name in around.variable_names() if self._fits(ecosystem.variables, name))
        options = (each.partition("=") for each in self._call.options)
        given = [
            value for name, _, value in options if self._fits(ecosystem.registry_options, name)
        ]
        for value in (*map(around.variable, sorted(chosen)), *given, *self.indexes):
            yield from [None] if value is None else hosts_in(value)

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
            self._doubt(Doubt.COMPUTED if None in self._operands() else Doubt.POSSIBLE)
        files = self._values(ecosystem.file_options)
        words = [word for word in call.argv if word and self._fits(ecosystem.words, word)]
        listed = (part for value in self._values(ecosystem.options) for part in _split(value))
        for word in (*filter(None, self._operands()), *listed, *words):
            if self._fits(ecosystem.file_operands, word) and not self._is_runner:
                files.append(word)
            else:
                self._ask(word.strip())
        for name in files:
            found = self._read(name, is_required=True)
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
        if self.ecosystem.local and requirement.startswith((".", "/")):
            name = os.path.join(requirement.partition("[")[0], self.ecosystem.local)
            self.implied |= dict.fromkeys(self._read(name), self.ecosystem.local)

    def _read_project(self) -> None:
        projects = (p for p in self.ecosystem.projects if self._fits(p.commands, self._outline))
        globs = [glob for project in projects for glob in project.files.split()]
        if not globs or self._is_runner:
            return
        around, cwd = self._around, self._around.cwd
        if cwd is None:
            self._doubt(Doubt.POSSIBLE)
            return
        # A package of a monorepo is installed along with the whole, whose files lie above it.
        above = (each for each in ancestors(cwd) if is_within(each, around.context.workspace))
        for folder in (cwd, *above):
            for glob in globs:
                listed = around.context.files.entries(folder) if "*" in glob else None
                for name in matching(listed or (), glob) if "*" in glob else [glob]:
                    self.implied |= dict.fromkeys(self._read(f"{folder}/{name}"), name)

    def _read(self, name: str, is_required: bool = False) -> list[str]:
        around = self._around
        if name in ("-", "/dev/stdin") or "://" in name or name.startswith(("/dev/fd/", "/proc/")):
            self.indexes.append(name)
            return self._doubt(Doubt.OPAQUE)
        path = around.path(name)
        form = format_of(os.path.basename(name), self.ecosystem)
        if path is None:
            return self._doubt(Doubt.POSSIBLE)
        if form is None or path in self._seen:
            return []
        self._seen.add(path)
        if len(self._seen) > _MOST_FILES:
            return self._doubt(Doubt.OPAQUE)
        if around.is_rewritten(path):
            self._doubt(Doubt.COMPUTED if is_required else Doubt.POSSIBLE)
        if (text := self._text(path)) is None:
            if around.exists(path):
                return self._doubt(Doubt.OPAQUE)
            return self._doubt(Doubt.POSSIBLE) if is_required else []
        try:
            found = requirements_in(text, form)
        except (ValueError, RecursionError):
            return self._doubt(Doubt.OPAQUE)
        self.indexes += re.findall(form.indexes, text, re.MULTILINE) if form.indexes else ()
        for other in re.findall(form.includes, text, re.MULTILINE) if form.includes else ():
            beside = other if "://" in other else os.path.join(os.path.dirname(path), other)
            found += self._read(beside.replace('"', "").replace("'", ""), is_required=True)
        return found

    def _text(self, path: str) -> str | None:
        """With what the command itself is known to write there."""
        text = self._around.text(path)
        for write in self._around.analysis.literal_writes:
            if write.path == path:
                text = (text or "") + write.text if write.append else write.text
        return text

    def _doubt(self, doubt: Doubt) -> list[str]:
        self.doubt = max(self.doubt, doubt)
        return []


def _split(value: str) -> list[str]:
    """`--with a,b` names two, but `a>1,<2` and `a[x,y]` one."""
    return re.split(r",(?=\w)(?![^\[]*\])", value)
