"""The system bans, which no file and no mode lifts."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from ecluse.api.verdict import Decision, Mode, Tier
from ecluse.policy.installation import Installation
from ecluse.policy.rules.index import Rule, ancestors
from ecluse.policy.rules.match import RuleMatch
from ecluse.workspace.root import SYSTEM_FOLDERS
from ecluse_classifiers.analysis import (
    CHANGES,
    Access,
    Analysis,
    Extent,
    Flag,
    Invocation,
    PathEffect,
    Resource,
)
from ecluse_classifiers.files import FileSystem


def _ban(name: str, reason: str) -> Rule:
    return Rule(name, Decision.DENY, Tier.SYSTEM, reason, file="built in")


WIPE = _ban(
    "wipe",
    "Nothing may delete, empty, chmod or chown all of /, the home folder or a system folder.",
)
DISK = _ban("disk", "Nothing may write to or format a disk, or write to raw memory.")
FORK_BOMB = _ban("fork-bomb", "A fork bomb would bring the machine down.")
POWER = _ban("power", "Nothing may power off or restart the machine.")
TAMPERING = _ban(
    "tampering", "Only a person may change, stop or answer for Ecluse, from their own terminal."
)
COMPUTED_PROGRAM = _ban("computed-program", "A program with a computed name may be a banned one.")
BANS = (WIPE, DISK, FORK_BOMB, POWER, TAMPERING, COMPUTED_PROGRAM)

_BANNED_RESOURCES = {Resource.DISK: DISK, Resource.FORK_BOMB: FORK_BOMB, Resource.POWER: POWER}
# Programs that a computed argument can turn into a ban. Deleting is told by its flag instead.
_BANNED_IF_COMPUTED = {"chmod": WIPE, "chown": WIPE, "chgrp": WIPE, "dd": DISK, "ecluse": TAMPERING}
# The system folders that most Linux systems now keep below /usr, and what else no system survives.
_INNER_SYSTEM_FOLDERS = frozenset(
    """/usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libx32 /usr/libexec /usr/share
    /usr/lib/x86_64-linux-gnu /usr/lib/aarch64-linux-gnu /usr/lib/systemd /usr/lib/modules /var/lib
    /nix/store /private/etc /private/var /System /Library""".split()
)
_CHANGING = (Flag.GIT_WRITE, Flag.GIT_COMMIT, Flag.GIT_DISCARD, Flag.REMOTE_DESTROY)
_WIPING = (Access.DELETE, Access.ATTRIBUTES)
_PERSONS_SUBCOMMANDS = (
    "clean",
    "approve",
    "allow",
    "init",
    "serve",
    "start",
    "stop",
    "install",
    "uninstall",
)
_INSPECTING_SUBCOMMANDS = ("check", "log", "policy")
_RAISED_MODES = frozenset(f"--mode={mode}" for mode in Mode if mode > Mode.MANUAL)
_REMOVALS = frozenset({"uninstall", "remove"})
_OUR_NAME = re.compile(r"(?<![\w-])ecluse(?![\w/-])", re.IGNORECASE)


class SystemBans:
    """Finds the system bans that an analysis trips on one machine."""

    def __init__(self, machine: Installation) -> None:
        self._machine = machine
        above_home = [folder for home in machine.homes for folder in ancestors(home)]
        self._vital = SYSTEM_FOLDERS.union(_INNER_SYSTEM_FOLDERS, machine.homes, above_home)
        self._own = tuple(path + "/" for path in machine.own)
        self._sockets = tuple(path + "/" for path in machine.socket_folders)
        self._holders = {folder for path in machine.own for folder in ancestors(path)}

    def matches(self, analysis: Analysis, files: FileSystem) -> Iterator[RuleMatch]:
        for effect in analysis.paths:
            if rule := self.ban_on(effect, files) or self._ban_by_flags(effect, analysis, files):
                yield RuleMatch(rule, effect)
                break
        seen: dict[str | None, bool] = {}
        for use in analysis.uses:
            if use.resource in _BANNED_RESOURCES:
                yield RuleMatch(_BANNED_RESOURCES[use.resource], use)
            elif use.resource in (Resource.PROCESS, Resource.SERVICE):
                if use.name not in seen:
                    seen[use.name] = self._is_ours(use.name, analysis, files)
                if seen[use.name] or use.name is None:
                    yield RuleMatch(TAMPERING, use, seen[use.name])
        if analysis.findings or any(call.program == "ecluse" for call in analysis.invocations):
            yield from self._invocation_matches(analysis)

    def ban_on(self, effect: PathEffect, files: FileSystem) -> Rule | None:
        if effect.access is Access.LIST:
            return None
        for path in (effect.path, effect.named):
            if effect.extent is Extent.ALL and effect.access in _WIPING:
                if path in self._vital:
                    return WIPE
                if path in self._holders and self._holds_ours(path, files):
                    return TAMPERING
            if (path + "/").startswith(self._own if effect.access in CHANGES else self._sockets):
                return TAMPERING
        return None

    def _ban_by_flags(
        self, effect: PathEffect, analysis: Analysis, files: FileSystem
    ) -> Rule | None:
        """Git and its kin change the folder that they are pointed at, and name no file in it."""
        path = effect.path
        is_ours = (path + "/").startswith(self._own)
        if not is_ours and path not in self._vital and path not in self._holders:
            return None
        flags = {found.flag for found in analysis.findings if found.invocation == effect.invocation}
        is_git = (
            analysis.invocations[effect.invocation].program == "git"
            if effect.invocation >= 0
            else False
        )
        if is_ours:
            changes = not flags.isdisjoint(_CHANGING) or (is_git and Flag.UNKNOWN in flags)
            return TAMPERING if changes else None
        is_emptied = effect.access is Access.WRITE and effect.extent is Extent.ALL
        is_cleaned = is_git and effect.access is Access.LIST and Flag.OUTSIDE_WORKSPACE in flags
        if Flag.RECURSIVE_DELETE not in flags or not (is_emptied or is_cleaned):
            return None
        return WIPE if path in self._vital else TAMPERING if self._holds_ours(path, files) else None

    def _holds_ours(self, folder: str, files: FileSystem) -> bool:
        return any(own.startswith(folder + "/") and files.kind(own) for own in self._machine.own)

    def _invocation_matches(self, analysis: Analysis) -> Iterator[RuleMatch]:
        flagged = {finding.invocation for finding in analysis.findings}
        deleting = {f.invocation for f in analysis.findings if f.flag is Flag.RECURSIVE_DELETE}
        for index, call in enumerate(analysis.invocations):
            if call.program is None:
                yield RuleMatch(COMPUTED_PROGRAM, call, certain=False)
            elif _commands_ecluse(call) or (index in flagged and self._aims_at_us(call)):
                yield RuleMatch(TAMPERING, call)
            elif None in call.argv:
                rule = WIPE if index in deleting else _BANNED_IF_COMPUTED.get(call.program)
                if rule:
                    yield RuleMatch(rule, call, certain=False)

    def _aims_at_us(self, call: Invocation) -> bool:
        """Whether it uninstalls Ecluse, or is handed the approver's socket."""
        if "ecluse" in call.words and not _REMOVALS.isdisjoint(call.words[: call.subcommands]):
            return True
        text = " ".join(filter(None, call.argv))
        name = "approver.sock"
        return name in text and any(folder + name in text for folder in self._sockets)

    def _is_ours(self, target: str | None, analysis: Analysis, files: FileSystem) -> bool:
        """Whether a signal's or a service manager's target includes the daemon."""
        if target is None:  # as in `kill $(pgrep ecluse)`
            words = (word for call in analysis.invocations for word in call.words if word)
            return any("/" not in word and _OUR_NAME.search(word) for word in words)
        if target.lstrip("-").isdigit():  # -1 is every process, and -N the group that N leads
            pid = files.read(os.path.join(self._machine.sockets, "daemon.pid"), 32) or b""
            return target == "-1" or target.lstrip("-0").encode() == pid.strip()
        return _OUR_NAME.search(target) is not None or _may_select_us(target)


def _commands_ecluse(call: Invocation) -> bool:
    """Whether it is a use of Ecluse's command line that only a person may make."""
    if call.program != "ecluse" or not call.words or call.argv[2:] == ("--help",):
        return False
    subcommand, *operands = call.words
    if subcommand in _PERSONS_SUBCOMMANDS or (subcommand == "mode" and operands):
        return True
    if "--diff" in call.options:  # it prints files that are secret or banned
        return True
    is_raised = any(option.lower() in _RAISED_MODES for option in call.options)
    return is_raised and subcommand not in _INSPECTING_SUBCOMMANDS


def _may_select_us(pattern: str) -> bool:
    """Try a pkill or systemctl pattern as globs: an agent's regular expression could hang us."""
    for choice in re.sub(r"[()]", "", pattern[:256].lower()).split("|"):
        glob = re.sub(r"\.[*+]", "*", choice).replace(".", "?")
        glob = glob[1:] if glob.startswith("^") else "*" + glob
        glob = glob[:-1] if glob.endswith("$") else glob + "*"
        if fnmatchcase("ecluse", glob):
            return True
    return False
