"""What one invocation finds when it starts: its options, variables, folder and files."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from ecluse_classifiers.analysis import ANY_VARIABLE, CHANGES, SHELL, Analysis, Flag, Invocation
from ecluse_classifiers.blocking import about_to_block
from ecluse_classifiers.context import Context
from ecluse_classifiers.files import Kind
from ecluse_classifiers.places import is_within
from ecluse_classifiers.programs import Catalogue
from ecluse_classifiers.programs.program import Program

_QUICK_BYTES, MOST_BYTES = 32 << 10, 64 << 20
_LONGEST_OUTLINE = 4096


def entry_of(invocation: Invocation, programs: Catalogue) -> Program | None:
    """The entry of its last subcommand."""
    found = programs.find(invocation.program) if invocation.program else None
    for word in invocation.words[: invocation.subcommands]:
        found = found and (programs.subcommand(found[1], word or "") or found)
    return found[1] if found else None


def outline(invocation: Invocation) -> str:
    """The command as the expressions in program data see it. `?` is a computed word."""
    words = [invocation.program, *invocation.words, *sorted(invocation.options)]
    return " ".join("?" if word is None else word for word in words)[:_LONGEST_OUTLINE]


class TargetContext:
    def __init__(self, invocation: Invocation, analysis: Analysis, context: Context) -> None:
        self.invocation = invocation
        self.analysis = analysis
        self.context = context
        #: None if it is computed.
        self.cwd = context.cwd if invocation.cwd == "" else invocation.cwd
        #: What the command itself sets. None is computed, and an empty value is unset.
        self.assigned = dict(invocation.variables)

    def variable(self, name: str) -> str | None:
        if name in self.assigned:
            return self.assigned[name]
        call, clearing = self.invocation, {f"--unset={name}", "--ignore-environment"}
        while self.may_lose_variables and call.parent != SHELL:
            call = self.analysis.invocations[call.parent]
            if call.program == "env" and not clearing.isdisjoint(call.options):
                return ""
        return self.context.environment.get(name, "")

    @property
    def may_lose_variables(self) -> bool:
        """Whether a wrapper such as `sudo` may drop those that it inherits, HOME among them."""
        return ANY_VARIABLE in self.assigned

    @property
    def flags(self) -> set[Flag]:
        calls = self.analysis.invocations
        findings = (each for each in self.analysis.findings if each.invocation != SHELL)
        return {each.flag for each in findings if calls[each.invocation] is self.invocation}

    def variable_names(self) -> set[str]:
        return {*self.context.environment, *self.assigned} - {ANY_VARIABLE}

    def path(self, name: str) -> str | None:
        """None if what it starts from is computed."""
        if name.startswith("~/"):
            home = self.variable("HOME") if "HOME" in self.assigned else self._inherited_home
            return home and os.path.normpath(home + name[1:])
        start = "/" if name.startswith("/") else self.cwd
        return start and os.path.normpath(os.path.join(start, name))

    @property
    def _inherited_home(self) -> str:
        return self.context.environment.get("HOME") or self.context.places.home

    def text(self, path: str) -> str | None:
        """None if the file is absent, or too large to read."""
        seen, files = self.context.process_root + path, self.context.files
        data = files.read(seen, _QUICK_BYTES)
        if data is None and files.kind(seen):
            about_to_block()
            data = files.read(seen, MOST_BYTES)
        return None if data is None else data.decode("utf-8-sig", "replace").replace("\r\n", "\n")

    def on_host(self, path: str) -> str | None:
        """Where the daemon finds what a running program sees there, if it can."""
        context = self.context
        if not context.process_root:
            return path
        private = (
            source + path.removeprefix(target)
            for target, source in context.private_folders.items()
            if is_within(path, target)
        )
        for candidate in (path, *private):
            with suppress(OSError):
                if os.path.samefile(context.process_root + path, candidate):
                    return candidate
        return None

    def exists(self, path: str) -> bool:
        return self.context.files.kind(self.context.process_root + path) is not None

    def is_link(self, path: str) -> bool:
        return self.context.files.kind(self.context.process_root + path) is Kind.LINK

    def is_rewritten(self, path: str) -> bool:
        """Whether the shell or another program in the command changes the file."""
        return any(is_within(path, changed) for changed in self._changed_by_others)

    @cached_property
    def _changed_by_others(self) -> set[str]:
        calls, own = self.analysis.invocations, self.invocation.program
        return {
            name
            for effect in self.analysis.paths
            if effect.access in CHANGES
            and (effect.invocation == SHELL or calls[effect.invocation].program != own)
            for name in (effect.path, effect.named)
        }

    def changes(self, expressions: Sequence[str]) -> Iterator[tuple[str | None, bool]]:
        """What the command's other parts select, in order, and whether each comes before this.

        A later part counts too, since a loop or a background job may make it the earlier one.
        """
        is_before = True
        for other in self.analysis.invocations:
            if other is self.invocation:
                is_before = False
                continue
            text = outline(other)
            if found := next(filter(None, (re.fullmatch(e, text) for e in expressions)), None):
                is_here = other.cwd == self.invocation.cwd
                yield found[1] if found.re.groups else None, is_before and is_here
