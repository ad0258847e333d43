"""Keeps the policy in step with its files. A broken file never means fewer bans."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Generic, TypeVar

from ecluse import locations
from ecluse.api.verdict import PolicySource, Tier
from ecluse.disk.paths import stamp
from ecluse.policy.installation import Installation
from ecluse.policy.loading.documents import (
    Document,
    DocumentError,
    DocumentProblem,
    read_text,
    require_root_owned,
)
from ecluse.policy.loading.files import PolicyFile, Source, load, source_of
from ecluse.policy.model import Policy
from ecluse.policy.rules.conditions import Circumstances
from ecluse_classifiers.programs import BUILT_IN, Catalogue, CatalogueError

WORKSPACE_FILE = ".ecluse.toml"

_REMEMBERED_WORKSPACES = 1024

_Value = TypeVar("_Value")
_Programs = tuple[Catalogue, tuple[PolicySource, ...]]


class _LastGood(Generic[_Value]):
    """What each path last gave, and what went wrong in the latest round of reading."""

    def __init__(self) -> None:
        self.values: dict[str, _Value] = {}
        self.broken: list[DocumentProblem] = []
        self.stale: list[DocumentProblem] = []
        self._rounds = 0
        self._has_been_good = False

    def start_round(self) -> None:
        self._has_been_good |= self._rounds > 0 and not self.broken
        self._rounds += 1
        self.broken, self.stale = [], []

    def read(self, path: str, reader: Callable[[], _Value]) -> _Value | None:
        try:
            self.values[path] = reader()
        except DocumentError as error:
            (self.stale if self._has_been_good else self.broken).extend(error.problems)
        return self.values.get(path)


class _Workspace:
    def __init__(self) -> None:
        self.file = _LastGood[PolicyFile | None]()
        self.stamp: object = None
        self.policy: Policy | None = None


class PolicyStore:
    """Gives the current policy, at the cost of a few `stat` calls while no file changes."""

    def __init__(
        self,
        machine: Installation | None = None,
        organisation: Sequence[str] | None = None,
        user: Sequence[str] | None = None,
        circumstances: Callable[[], Circumstances] = Circumstances.current,
    ) -> None:
        """Files given for a tier stand in for all that the machine has in that tier."""
        self.machine = machine or Installation.current()
        self._given = {Tier.ORGANISATION: organisation, Tier.USER: user}
        self._circumstances = circumstances
        self._minute = 0
        self._lock = threading.Lock()
        self._stamps: object = None
        self._files = _LastGood[PolicyFile | None]()
        self._listings = _LastGood[list[str]]()
        self._catalogues = _LastGood[_Programs]()
        self._policy: Policy | None = None
        self._workspaces: dict[str, _Workspace] = {}
        self._watched: list[str] = []

    def policy(self, workspace: str = "") -> Policy:
        with self._lock:
            if self._policy is None or self._stamps != [stamp(path) for path in self._watched]:
                self._policy = self._reload()
            elif self._minute != (minute := int(time.time() // 60)):
                # A rule may end at midnight, and a person may leave a group.
                self._minute = minute
                if self._circumstances() != self._policy.circumstances:
                    self._policy = self._reload()
            return self._within(self._policy, workspace) if workspace else self._policy

    def _reload(self) -> Policy:
        self._watched, stamps = [], list[object]()

        def watch(path: str) -> str:
            # Stamped before it is read, so that a change in between is seen the next time.
            self._watched.append(path)
            stamps.append(stamp(path))
            return path

        memories = (self._listings, self._catalogues, self._files)
        for memory in memories:
            memory.start_round()
        programs = {Tier.SYSTEM: BUILT_IN}
        known: _Programs = BUILT_IN, ()
        files = []
        for tier in (Tier.ORGANISATION, Tier.USER):
            known = self._programs(tier, known, watch)
            programs[tier] = known[0]
            for source in self._sources(tier, watch):
                watch(source.path)
                files.append(self._file(self._files, source, programs[tier]))
        self._stamps = stamps
        policy = Policy(
            self.machine,
            [file for file in files if file],
            programs,
            [problem for memory in memories for problem in memory.broken],
            [problem for memory in memories for problem in memory.stale],
            circumstances=self._circumstances(),
            program_files=known[1],
        )
        return _unless_same(policy, self._policy)

    def _sources(self, tier: Tier, watch: Callable[[str], str]) -> list[Source]:
        if (given := self._given[tier]) is not None:
            return [Source(path, tier) for path in given]
        if tier is Tier.USER:
            clients = self.machine.client_policies
            return [
                Source(self.machine.user_policy, tier, required=False),
                *(Source(path, tier, required=False, only_tightens=True) for path in clients),
            ]
        paths = self._list(watch(locations.ORGANISATION_POLICY_FOLDER), root_owned=True)
        return [
            *(Source(path, tier, root_owned=True) for path in paths),
            *(Source(path, tier, only_tightens=True) for path in self.machine.extra_policies),
        ]

    def _programs(self, tier: Tier, known: _Programs, watch: Callable[[str], str]) -> _Programs:
        """What is known above a tier, and the `programs.d` next to its policy."""
        given = self._given[tier]
        root_owned = given is None and tier is Tier.ORGANISATION
        own = locations.ORGANISATION_POLICY_FOLDER if root_owned else self.machine.user_policy
        for beside in dict.fromkeys(map(os.path.dirname, [own] if given is None else given)):
            folder = watch(os.path.join(beside, "programs.d"))
            paths = [watch(path) for path in self._list(folder, root_owned)]
            extend = partial(_extended, known, tier, paths, root_owned)
            known = self._catalogues.read(f"{tier}:{folder}", extend) or known
        return known

    def _list(self, folder: str, root_owned: bool) -> list[str]:
        return self._listings.read(folder, partial(_toml_files, folder, root_owned)) or []

    def _file(
        self, memory: _LastGood[PolicyFile | None], source: Source, programs: Catalogue
    ) -> PolicyFile | None:
        key = f"{source.tier}:{source.path}"

        def read() -> PolicyFile | None:
            if not source.required and stamp(source.path) is None:
                return None
            text, last = read_text(source.path, source.root_owned), memory.values.get(key)
            if last and last.document.text == text and last.programs is programs:
                return last
            return load(source, text, programs, self.machine.home)

        return memory.read(key, read)

    def _within(self, base: Policy, root: str) -> Policy:
        # Put back at the end, so that the workspace used longest ago is the first.
        workspace = self._workspaces.pop(root, None) or _Workspace()
        self._workspaces[root] = workspace
        if len(self._workspaces) > _REMEMBERED_WORKSPACES:
            del self._workspaces[next(iter(self._workspaces))]
        path = f"{root}/{WORKSPACE_FILE}"
        now = (base, stamp(path))
        if workspace.policy is None or workspace.stamp != now:
            source = Source(path, Tier.USER, required=False, only_tightens=True)
            memory = workspace.file
            memory.start_round()
            file = self._file(memory, source, base.programs[Tier.USER])
            policy = base.within(root, [file] if file else [], memory.broken, memory.stale)
            workspace.policy, workspace.stamp = _unless_same(policy, workspace.policy), now
        return workspace.policy


def _unless_same(new: Policy, old: Policy | None) -> Policy:
    """Callers tell that the policy has changed by its being another object."""

    def parts(policy: Policy) -> object:
        return policy.files, policy.programs, policy.broken, policy.stale, policy.circumstances

    return old if old and parts(old) == parts(new) else new


def _toml_files(folder: str, root_owned: bool) -> list[str]:
    if stamp(folder) is None:
        return []
    try:
        if root_owned:
            require_root_owned(folder, os.stat(folder))
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise DocumentError(
            DocumentProblem(folder, None, f"it cannot be read: {error.strerror}")
        ) from None
    # Editors keep their lock files under hidden names.
    return [f"{folder}/{n}" for n in names if n.lower().endswith(".toml") and not n.startswith(".")]


def _extended(known: _Programs, tier: Tier, paths: Iterable[str], root_owned: bool) -> _Programs:
    for path in paths:
        text = read_text(path, root_owned)
        Document(path, text).parse(dict)  # names the line of a mistake in the TOML itself
        try:
            known = known[0].extended([(path, text)]), (*known[1], source_of(path, tier, text))
        except CatalogueError as error:
            raise DocumentError(
                DocumentProblem(path, None, str(error).removeprefix(f"{path}: "))
            ) from None
    return known
