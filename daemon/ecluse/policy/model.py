"""The policy in force: every tier's files, merged so that the strictest holds."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property

from ecluse.api.verdict import Mode, PolicySource, Situation, Tier
from ecluse.limits import UNLIMITED, Limits
from ecluse.policy.installation import Installation
from ecluse.policy.loading.documents import DocumentProblem, read_text
from ecluse.policy.loading.files import PolicyFile, Source, load, places_of, source_of
from ecluse.policy.loading.schema import ExportEntry
from ecluse.policy.loading.shapes import did_you_mean, folded
from ecluse.policy.rules.conditions import Circumstances, StandingGrant
from ecluse.policy.rules.index import Rule, RuleIndex
from ecluse.policy.rules.matching import Matcher
from ecluse.policy.rules.patterns import Fit, HostPattern
from ecluse.policy.system import SystemBans
from ecluse.workspace.model import Workspace, shared
from ecluse.workspace.surroundings import FactsWithFolders
from ecluse_classifiers.context import Context
from ecluse_classifiers.places import Places
from ecluse_classifiers.programs import BUILT_IN, Catalogue

_PROFILE_FOLDER = os.path.join(os.path.dirname(__file__), "profiles")
SHIPPED_PROFILES = sorted(name.removesuffix(".toml") for name in os.listdir(_PROFILE_FOLDER))


@cache
def shipped_profile(name: str) -> PolicyFile:
    path = os.path.join(_PROFILE_FOLDER, f"{name}.toml")
    return load(Source(path, Tier.USER), read_text(path), BUILT_IN, "/")


def profile_names(text: str) -> list[str]:
    return sorted({*map(folded, text.split(","))} - {""}) if text else []


class Policy:
    """Never changes once it is made: a reload makes another."""

    def __init__(
        self,
        machine: Installation,
        files: Sequence[PolicyFile] = (),
        programs: Mapping[Tier, Catalogue] | None = None,
        broken: Sequence[DocumentProblem] = (),
        stale: Sequence[DocumentProblem] = (),
        root: str = "",
        base: "Policy | None" = None,
        circumstances: Circumstances | None = None,
        program_files: Sequence[PolicySource] = (),
    ) -> None:
        """`files` start with those of `base`, whose indexes are then shared and not built again."""
        self.machine = machine
        self.files = tuple(files)
        #: What each tier knows of programs. A tier's rules are matched on what it knows.
        self.programs = programs or dict.fromkeys(Tier, BUILT_IN)
        self.broken = tuple(broken)
        self.stale = tuple(stale)
        #: Where relative paths in rules start.
        self.root = root
        self.system: SystemBans = base.system if base else SystemBans(machine)
        self.circumstances: Circumstances = circumstances or Circumstances.current()
        self._program_files = program_files
        self._base = base
        self._added = self.files[len(base.files) :] if base else self.files
        self._indexes: dict[str, list[RuleIndex]] = {}
        self._matchers: dict[str, list[Matcher]] = {}
        settings = [file.settings for file in self.files]
        self.modes = frozenset(Mode).intersection(*(each.modes for each in settings))
        self.progressive_approval = all(each.progressive_approval for each in settings)
        self.lasting_answers = all(each.lasting_answers for each in settings)
        self.allow_command = all(each.allow_command for each in settings)
        self.unconfined = all(each.unconfined for each in settings)
        self.shell_as_file_access = all(each.shell_as_file_access for each in settings)
        #: For each file that lists registries, its tier and those hosts.
        self.registries = [
            (file.tier, [HostPattern(host) for host in file.settings.registries])
            for file in self.files
            if file.settings.registries is not None
        ]

    @property
    def rules(self) -> list[Rule]:
        return [rule for file in self.files for rule in file.rules]

    @cached_property
    def sources(self) -> tuple[PolicySource, ...]:
        """Every file in force, with those that describe programs."""
        added = (
            source_of(file.path, file.tier, file.document.text, file.settings.revision)
            for file in self._added
            if file.source.is_stored
        )
        return (*(self._base.sources if self._base else self._program_files), *added)

    @property
    def exports(self) -> list[ExportEntry]:
        """Where the audit trail goes. A workspace has no say in that."""
        if self._base:
            return self._base.exports
        entries = (entry for file in reversed(self.files) for entry in file.settings.export)
        return list({entry.title: entry for entry in entries}.values())  # the highest tier's

    @cached_property
    def standing_grants(self) -> tuple[StandingGrant, ...]:
        """What the user and the organisation have granted to this workspace."""
        grants = (grant for file in self.files for grant in file.grants)
        return tuple(g for g in grants if g.scope.holds(self.root, self.circumstances))

    def file_refusing(self, setting: str) -> PolicyFile | None:
        """The highest file that sets a switch, such as `lasting_answers`, to false."""
        return next((file for file in self.files if not getattr(file.settings, setting)), None)

    @cached_property
    def profiles(self) -> list[str]:
        return sorted({rule.profile for rule in self.rules if rule.profile}.union(SHIPPED_PROFILES))

    @cached_property
    def places(self) -> Places:
        if self._base and not any(file.source.is_stored for file in self._added):
            return self._base.places
        return places_of([file.settings for file in self.files], self.machine.home)

    def workspace(self, root: str) -> Workspace:
        return shared(root, self.places, self.machine.git, self.machine.state)

    def context(self, situation: Situation) -> Context:
        return Context(
            situation.workspace,
            situation.cwd,
            self.places,
            situation.sandboxed,
            self.programs[Tier.USER],
            given_facts=FactsWithFolders(
                self.workspace(situation.workspace), situation.folders, self.machine.state
            ),
            environment=situation.environment,
            process_root=situation.process_root,
            private_folders=situation.private_folders,
            # Ecluse itself runs a command in bash. Without its sandbox, the agent may run it.
            zsh=self.machine.has_zsh and not situation.sandboxed,
        )

    def objection(self, mode: Mode, profile: str = "") -> str | None:
        """Why a session cannot have this mode and profile, if it cannot."""
        if mode not in self.modes:
            file = self.file_forbidding(mode)
            permitted = ", ".join(sorted(self.modes)) or "none"
            return f"{file.path} forbids the {mode} mode (permitted: {permitted})"
        for name in profile_names(profile):
            if name not in self.profiles:
                return f"there is no profile `{name}`{did_you_mean(name, self.profiles)}"
        return None

    def permitted(self, wanted: Mode) -> Mode:
        """What a default mode comes to: the highest permitted mode that is not above it."""
        return max((mode for mode in self.modes if mode <= wanted), default=wanted)

    def file_forbidding(self, mode: Mode) -> PolicyFile:
        return next(file for file in self.files if mode not in file.settings.modes)

    def cap(self, limits: Limits) -> Limits:
        for file in self.files:
            if caps := {folded(name): cap for name, cap in file.settings.limits.items()}:
                limits = limits.capped(UNLIMITED.updated(caps))
        return limits

    def permits_registry(self, host: str) -> bool:
        return self.tier_refusing_registry(host) is None

    def tier_refusing_registry(self, host: str) -> Tier | None:
        for tier, patterns in self.registries:
            if all(pattern.fit(host) is Fit.NO for pattern in patterns):
                return tier
        return None

    def matchers(self, profile: str = "") -> list[Matcher]:
        """The rules in force in a session that has chosen `profile`: names, with commas between."""
        if profile not in self._matchers:
            names = ["", *(name for name in profile_names(profile) if name in self.profiles)]
            if profile != (plain := ",".join(names[1:])):  # so that only real choices are kept
                return self.matchers(plain)
            indexes = [index for name in names for index in self._indexes_of(name)]
            if scoped := [r for r in self._scoped_rules if r.profile in names and not r.is_trial]:
                indexes.append(RuleIndex(scoped))
            self._matchers[profile] = [Matcher(index, self.root) for index in indexes]
        return self._matchers[profile]

    @cached_property
    def _scoped_rules(self) -> list[Rule]:
        """The rules that hold here and now, though not everywhere or always."""
        scoped = (rule for rule in self.rules if not rule.is_general)
        return list(filter(None, (rule.under(self.root, self.circumstances) for rule in scoped)))

    @cached_property
    def trial_matcher(self) -> Matcher | None:
        """The rules that are only recorded. Kept apart, they cannot change any verdict."""
        rules = [rule for rule in self._scoped_rules if rule.is_trial]
        return Matcher(RuleIndex(rules), self.root) if rules else None

    def _indexes_of(self, profile: str) -> list[RuleIndex]:
        """Of the rules that hold everywhere, so that all workspaces can share them."""
        if profile not in self._indexes:
            rules = [rule for file in self._added for rule in file.rules if rule.profile == profile]
            rules = [rule for rule in rules if rule.is_general]
            if profile in SHIPPED_PROFILES and not self._base:
                rules += shipped_profile(profile).rules
            inherited = self._base._indexes_of(profile) if self._base else []
            self._indexes[profile] = [*inherited, RuleIndex(rules)] if rules else inherited
        return self._indexes[profile]

    def within(
        self,
        root: str,
        files: Iterable[PolicyFile] = (),
        broken: Iterable[DocumentProblem] = (),
        stale: Iterable[DocumentProblem] = (),
    ) -> "Policy":
        """This policy in one workspace, with the workspace's own file."""
        return Policy(
            self.machine,
            [*self.files, *files],
            self.programs,
            [*self.broken, *broken],
            [*self.stale, *stale],
            root,
            self,
            self.circumstances,
        )
