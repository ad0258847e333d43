"""The mounts and variables that a set of grants comes to. All of this blocks."""

import os
import shlex
import tempfile
from collections.abc import Callable
from contextlib import ExitStack

from msgspec import Struct, structs

from ecluse.disk.paths import stamp
from ecluse.grants.devices import is_own_device
from ecluse.grants.git.config import GitConfig
from ecluse.grants.knowledge import tools
from ecluse.grants.model import Grants, PathGrant, Reach
from ecluse.grants.registries import ecosystems
from ecluse.grants.settings import proxies_in
from ecluse.grants.user import User
from ecluse.sandbox.credentials import environment, relay, ssh
from ecluse.sandbox.credentials.broker import Broker, relay_mounts, write_stand_ins
from ecluse.sandbox.mounts import caches, copies, toolchains
from ecluse.sandbox.mounts.linked_outputs import LinkedOutputs
from ecluse.sandbox.mounts.mount import Mount, MountKind, arranged, link_mounts, reaching
from ecluse.sandbox.mounts.outside import with_outside
from ecluse.sandbox.mounts.repositories import GitFolders
from ecluse.sandbox.mounts.staging import Stages
from ecluse.sandbox.network.host_names import HostNames
from ecluse_classifiers.addresses import Address, parse_address
from ecluse_classifiers.places import is_within

_STAND_INS = "/run/ecluse"


class Base(Struct, frozen=True):
    """Where a session's things are."""

    folder: str
    layers: str
    host_names: HostNames
    linked_outputs: LinkedOutputs
    proxy_port: int = 0
    mounts_work: bool = False  # False where a sandbox can only allow paths as they are on the host

    @property
    def settings(self) -> str:
        return os.path.join(self.folder, "settings")


class Provisions(Struct, frozen=True):
    mounts: tuple[Mount, ...]
    environment: dict[str, str]
    proxies: dict[str, str] = {}
    broker: Broker | None = None
    registries: dict[Address, str] = {}
    withheld: frozenset[str] = frozenset()
    stamps: tuple[tuple[str, object], ...] = ()

    def is_stale(self) -> bool:
        return any(stamp(path) != before for path, before in self.stamps)


class Installed(Struct, frozen=True):
    """What is the same whatever the grants, and takes longest to find."""

    mounts: list[Mount]
    ecosystems: dict[Address, str]

    @classmethod
    def find(cls, user: User, base: Base) -> "Installed":
        os.makedirs(base.settings, mode=0o700, exist_ok=True)
        return cls(toolchains.read_only_mounts(user, base.settings), ecosystems(user))


def for_confined(
    user: User,
    grants: Grants,
    base: Base,
    installed: Installed,
    banned: Callable[[str], str | None],
    stages: Stages,
    undo: ExitStack,
) -> Provisions:
    config, folder = GitConfig(user), base.settings
    broker = Broker(user, config, grants, banned, folder)
    mounts = [
        *installed.mounts,
        *caches.cache_mounts(user, base.layers),
        *copies.settings_mounts(user, folder, grants.registries),
        *copies.git_mounts(user, config, folder, broker.signs),
        *toolchains.device_mounts(grants.devices),
        *(mount for path in grants.sockets for mount in reaching(path, MountKind.READ)),
    ]
    git = GitFolders(user)
    stamps = tuple((path, stamp(path)) for path in git.watched)
    as_workspace = MountKind.WRITE if grants.write_workspace else MountKind.READ
    mounts += base.linked_outputs.mounts(user, as_workspace)
    if base.mounts_work:
        mounts += [*git.worktree_mounts(mounts, folder), *git.lfs_mounts(grants, config)]
        mounts += copies.hosts_mounts(base.host_names, grants.hosts, folder)
    variables = environment.variables_for(user, grants, base.proxy_port)
    if _needs_own_home(user, grants) and base.mounts_work:
        mounts.append(Mount(MountKind.WRITE, _passing_folder(base, undo), user.home))
    if grants.registries or grants.remotes:
        mounts += copies.netrc_mounts(user, _host_names(grants), _passing_folder(base, undo))
    if broker.is_needed:
        source = os.path.join(base.folder, f"bin-{base.proxy_port}")
        write_stand_ins(source, base.proxy_port)
        mounts += [*relay_mounts(), Mount(MountKind.READ, source, _STAND_INS)]
        variables |= broker.variables(_STAND_INS if base.mounts_work else source, variables["PATH"])
    stores = [] if grants.installing else _stores(user, grants)
    spellings = *stores, *grants.spellings, *user.names_in_workspace()
    mounts += [link for path in spellings for link in link_mounts(path)]
    paths = [*(PathGrant(os.path.realpath(path), Reach.STORE) for path in stores), *grants.paths]
    mounts = [mount for mount in mounts if not _is_there_already(mount, user)]
    shown = arranged(with_outside(mounts, paths, stages, undo))
    if grants.ends_with_command and not (grants.shared_with and base.mounts_work):
        variables["GIT_CONFIG_GLOBAL"] = _git_settings(user, shown, base)
    proxies, withheld = _proxies(user, config, grants), environment.withheld(user, variables)
    return Provisions(shown, variables, proxies, broker, installed.ecosystems, withheld, stamps)


def for_wide(user: User, grants: Grants, base: Base) -> Provisions:
    """For a command with the user's own rights that must still use the proxy."""
    config = GitConfig(user)
    variables = dict(user.environment) | environment.proxy_variables(base.proxy_port)
    variables |= environment.tools_proxy_variables(variables, base.proxy_port)
    tunnel = shlex.quote(f"ProxyCommand={relay.command(base.proxy_port, 'tunnel')} %h %p")
    command = ssh.users_command(variables, config.get("core.sshcommand"))
    variables["GIT_SSH_COMMAND"] = f"{command} -o {tunnel}"
    return Provisions((), variables, _proxies(user, config, grants))


def _is_there_already(mount: Mount, user: User) -> bool:
    if mount.kind is MountKind.READ and is_within(mount.target, user.workspace):
        return mount.source == mount.target
    shown = (user.workspace, "/proc")
    return mount.kind is MountKind.LINK and (
        any(is_within(mount.target, folder) for folder in shown) or is_own_device(mount.target)
    )


def _git_settings(user: User, shown: tuple[Mount, ...], base: Base) -> str:
    """Naming the file keeps git from also reading one that an earlier command has left."""
    path = os.path.join(user.home, ".gitconfig")
    sources = [mount.source for mount in shown if mount.target == path]
    return path if base.mounts_work or not sources else sources[0]


def _needs_own_home(user: User, grants: Grants) -> bool:
    """An earlier command may have left a ~/.curlrc, say. Git is pointed at its copy instead."""
    beyond_git = structs.replace(grants, change_git=False).ends_with_command
    can_be_covered = user.home != "/" and not is_within(user.home, user.workspace)
    return beyond_git and not grants.shared_with and can_be_covered


def _passing_folder(base: Base, undo: ExitStack) -> str:
    return undo.enter_context(tempfile.TemporaryDirectory(dir=base.folder))


def _stores(user: User, grants: Grants) -> list[str]:
    paths = [path for name in grants.registries for path in user.paths(tools()[name].stores)]
    return list(filter(user.may_show, paths))


def _host_names(grants: Grants) -> set[str]:
    names = {address.host for address in filter(None, map(parse_address, grants.hosts))}
    return names | {"localhost", "127.0.0.1"} if grants.host_ports else names


def _proxies(user: User, config: GitConfig, grants: Grants) -> dict[str, str]:
    """The user's own proxies by scheme, and under `no` the hosts that need none."""
    configured = [config.get("http.proxy")] if grants.remotes else []
    for name in grants.registries:
        for text in user.settings_of(tools()[name]):
            configured += proxies_in(text)
    proxies = {"all": next(filter(None, configured), "")}
    for scheme in ("all", "http", "https", "no"):
        names = (f"{scheme}_proxy", f"{scheme.upper()}_PROXY")
        if value := next(filter(None, map(user.environment.get, names)), None):
            proxies[scheme] = value
    return proxies
