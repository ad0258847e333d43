"""Turns a command's grants into the sandbox to run it in. A repeated plan is remembered."""

import os
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec import structs

from ecluse.api.jobs import Level
from ecluse.grants.model import Grants, Reach
from ecluse.sandbox.access import Lease
from ecluse.sandbox.inside.landlock import Ports
from ecluse.sandbox.model import Bans, Command, Guarded
from ecluse.sandbox.mounts.layout import Layout
from ecluse.sandbox.mounts.masks import Mask, masks_for
from ecluse.sandbox.mounts.mount import Mount
from ecluse.sandbox.mounts.view import View
from ecluse.sandbox.resources import SessionResources
from ecluse_classifiers.places import Places, is_within

T = TypeVar("T")
_BANNED = ("banned paths",)


def uses_host_network(grants: Grants, level: Level, bans: Bans) -> bool:
    if grants.unconfined or level is Level.NONE:
        return True
    return grants.wide and not bans.any_host()


def spelled_for(mount: Mount, grants: Grants) -> Grants:
    def moved(paths: Sequence[str]) -> tuple[str, ...]:
        inside = [path for path in paths if is_within(path, mount.target)]
        above = [mount.source for path in paths if is_within(mount.target, path)]
        return (*above, *(mount.source + path.removeprefix(mount.target) for path in inside))

    return structs.replace(grants, secrets=moved(grants.secrets), protected=moved(grants.protected))


class Planner:
    def __init__(self, level: Level, workspace: str, bans: Bans) -> None:
        self._level, self._workspace, self._bans = level, workspace, bans
        self._recent: dict[tuple[object, ...], object] = {}
        self._second = 0

    def view(
        self,
        command: Command,
        resources: SessionResources,
        lease: Lease,
        guarded: Sequence[Guarded],
        places: Places,
    ) -> tuple[View, dict[str, str]]:
        """What the command sees, and its environment."""
        grants, environment = command.grants, lease.environment
        # Only what is already running can wait a second for the banned paths.
        self._recent.pop((*_BANNED, *_granted(command)), None)
        if grants.unconfined or self._level is Level.NONE:
            return View(Level.NONE), environment
        if command.beside and command.beside.has_other_grants:
            environment = {**environment, "PATH": os.defpath}  # no sandbox can write there
        home = environment.get("HOME", "/")
        scratch = resources.scratch if self._level is Level.FULL else resources.scratch_on_host()
        layout = Layout(self._workspace, home, scratch, command.preview, command.is_server)
        host_network = uses_host_network(grants, self._level, self._bans)
        if self._level is Level.FULL and grants.wide:
            return layout.wide(host_network), environment
        survey = guarded[0].survey if guarded else None
        repositories = tuple(survey.repositories) if survey else ()
        writes = grants.write_workspace, grants.change_git, grants.rehearse_git, grants.paths
        key = layout, writes, lease.mounts, repositories
        if self._level is Level.FULL:
            view = self._remember(key, lambda: layout.narrow(grants, lease.mounts, repositories))
            return view, environment
        hidden, frozen = map(tuple, self._bans.paths(_granted(command)))
        ports = None if host_network else _ports(grants, resources.access.proxy_port)
        view = self._remember(
            (*key, grants.secrets, grants.wide, hidden, frozen, ports, places),
            lambda: layout.landlocked(
                grants, lease.mounts, repositories, places, (hidden, frozen), ports
            ),
        )
        # `~/notes` must mean the file that was granted.
        named = [grant.path for grant in grants.paths if grant.reach is not Reach.STORE]
        is_at_home = grants.wide or any(is_within(path, home) for path in named)
        private = {"HOME": home if is_at_home else scratch.home, "TMPDIR": scratch.tmp}
        return view, {**environment, **private}

    def masks(
        self, command: Command, view: View, guarded: Sequence[Guarded], places: Places
    ) -> frozenset[Mask]:
        if view.level is not Level.FULL or (command.beside and command.beside.has_other_grants):
            return frozenset()
        granted = _granted(command)
        hidden, frozen = self._remember((*_BANNED, *granted), lambda: self._bans.paths(granted))
        banned = tuple(hidden), tuple(frozen)
        surveys = tuple((each.survey, each.grants, each.own) for each in guarded)
        key = view, command.grants, surveys, places, banned
        return self._remember(key, lambda: masks_for(view, command.grants, surveys, places, banned))

    def forget(self) -> None:
        self._recent.clear()

    def _remember(self, key: tuple[object, ...], work: Callable[[], T]) -> T:
        # Plans also depend on files that nothing watches, such as those in /etc.
        if self._second != (second := int(time.monotonic())):
            self._second = second
            self.forget()
        if (known := self._recent.get(key)) is None:
            known = self._recent[key] = work()
        return known  # type: ignore[return-value]


def _granted(command: Command) -> list[str]:
    return [each.path for each in command.grants.paths]


def _ports(grants: Grants, proxy: int) -> Ports:
    # Landlock knows ports but not hosts, so even the proxy's is open only when it is needed.
    online = grants.wide or grants.hosts or grants.registries or grants.remotes
    return (*grants.host_ports, *([proxy] if online else ())), grants.published_ports
