"""What the importers share: the rules made so far, and what had to be left out."""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import structs

from ecluse.api.verdict import Mode, Tier
from ecluse.policy.importers.texts import restrictions
from ecluse.policy.loading.documents import DocumentError
from ecluse.policy.loading.examples import empty_context
from ecluse.policy.loading.files import Source, load
from ecluse.policy.loading.schema import AllowEntry, RuleEntry, listed
from ecluse.policy.loading.writing import Draft, policy_text
from ecluse.policy.rules.index import WAIVED
from ecluse.policy.rules.patterns import PatternError, globs_overlap, split_command
from ecluse.policy.targets.context import entry_of
from ecluse_classifiers import analyse
from ecluse_classifiers.analysis import Flag
from ecluse_classifiers.places import Places
from ecluse_classifiers.programs import BUILT_IN

_SOURCE = Source("import", Tier.USER)
_HOME = "/home/user"
# Flags that come with a subcommand, whatever its operands are.
_SUBCOMMAND_FLAGS = {Flag.GIT_COMMIT, Flag.GIT_PUSH, Flag.NETWORK, Flag.PACKAGE_INSTALL}


class Translation:
    def __init__(self) -> None:
        self._drafts: dict[tuple[str, str], Draft] = {}
        self._left_out: list[str] = []
        #: Globs of the programs, and of the tools, that a lost ban or ask rule may have named.
        self._lost_commands: list[str] = []
        self._lost_tools: list[str] = []
        self.forbidden_modes: set[Mode] = set()

    def add(self, origin: str, kind: str, entry: RuleEntry) -> None:
        try:
            load(_SOURCE, policy_text([Draft(kind, entry)]), BUILT_IN, _HOME)
        except DocumentError as error:
            self.leave_out(origin, error.problems[0].message)
            if kind != "allow" and entry.command:
                self._lose_programs(" ; ".join(listed(entry.command)))
        else:
            if isinstance(entry, AllowEntry) and entry.command:
                entry = structs.replace(entry, waive=_own_flags(str(entry.command)))
            self._drafts.setdefault((kind, repr(entry)), Draft(kind, entry, origin))

    def add_text(self, origin: str, kind: str, pattern: str) -> None:
        """A ban or an ask on a command's text, in which `*` stands for anything."""
        try:
            entries = restrictions(pattern)
        except PatternError as error:
            self.leave_out(origin, str(error))
            self._lose_programs(pattern)
            return
        for entry in entries:
            self.add(origin, kind, entry)

    def _lose_programs(self, pattern: str) -> None:
        """Those that start its commands. A bare `*` is passed over if another part is named."""
        programs = re.findall(r"(?:^|[|&;])\s*([^\s|&;<>]+)", pattern)
        self.lose_commands([each for each in programs if each != "*"] or programs)

    def add_prefix(self, origin: str, kind: str, words: list[str], reason: str = "") -> None:
        """A rule on every command that starts with these very words."""
        command = shlex.join(words)
        if kind != "allow":
            self.add(origin, kind, RuleEntry(command=command, reason=reason))
        elif "*" in command:
            self.leave_out(origin, "its `*` would become a wildcard")
        else:
            self.add(origin, kind, AllowEntry(command=f"{command} *", exact=True, reason=reason))

    def leave_out(self, origin: str, why: str) -> None:
        self._left_out.append(f"{origin}: {why}")

    def lose_commands(self, programs: Iterable[str] = ("*",)) -> None:
        """A ban or ask was left out, so no allow rule may cover what it held back."""
        self._lost_commands += programs

    def lose_tools(self, tools: Iterable[str]) -> None:
        self._lost_tools += tools

    def finish(self) -> tuple[list[Draft], list[str]]:
        """The rules, and a line for each thing that was not translated."""
        drafts, left_out = [], list(self._left_out)
        for draft in self._drafts.values():
            if draft.kind == "allow" and self._overlaps_loss(draft.entry):
                why = "it may cover what an untranslated rule holds back"
                left_out.append(f"{draft.comment}: {why}")
            else:
                drafts.append(draft)
        return drafts, list(dict.fromkeys(left_out))

    def _overlaps_loss(self, entry: RuleEntry) -> bool:
        name = str(entry.command or entry.tool or "").split()[0]
        losses = self._lost_commands if entry.command else self._lost_tools
        return any(globs_overlap(name, lost) for lost in losses)

    @property
    def modes(self) -> list[str]:
        """The permitted ones, or none if all are."""
        return [mode for mode in Mode if mode not in self.forbidden_modes and self.forbidden_modes]


def still_asking(drafts: Iterable[Draft]) -> Iterator[str]:
    """A line for each allow rule that leaves some of what its source allowed to a person."""
    for draft in drafts:
        if isinstance(entry := draft.entry, AllowEntry) and entry.command:
            commands = _instances(str(entry.command))
            found = {flag for command in commands for flag in _flags(command)}
            if flags := sorted(found - WAIVED - {*entry.waive, Flag.UNPARSED}):
                yield f"{draft.comment}: it does not waive {', '.join(flags)}"


def _instances(command: str) -> list[str]:
    """The command, and where a wildcard follows it, each of its subcommands."""
    start, text = command.partition("*")[0].strip(), command.removesuffix(" *")
    filled = [text.replace("*", filling) for filling in ("", "a")]
    with suppress(PatternError):
        named = BUILT_IN.read(split_command(start))
        entry = entry_of(named, BUILT_IN)
        if "*" in command and entry and len(named.words) == named.subcommands:
            return [*filled, start, *(f"{start} {word}" for word in entry.children)]
    return filled


def _flags(command: str) -> frozenset[Flag]:
    return analyse(command, empty_context(Places(_HOME), BUILT_IN)).flags


def _own_flags(command: str) -> tuple[Flag, ...]:
    """What the named command does by its nature, which its source therefore meant to allow."""
    return tuple(sorted(_flags(command.partition("*")[0]) & _SUBCOMMAND_FLAGS))
