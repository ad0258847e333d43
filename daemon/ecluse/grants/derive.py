"""From what a command may do to what it is given.

Whatever reaches beyond the workspace is granted only beside the flag that makes a mode ask for it.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

from ecluse.grants import devices, outside, registries, servers
from ecluse.grants.extra import published_ports
from ecluse.grants.git.config import GitConfig
from ecluse.grants.git.sweeps import Sweeps
from ecluse.grants.git.worktrees import WorktreeChanges
from ecluse.grants.installations import installation
from ecluse.grants.knowledge import Tool, logins, system, tools
from ecluse.grants.model import Grants, PathGrant, Reach
from ecluse.grants.user import User, read_text
from ecluse.workspace.git import git_environment
from ecluse.workspace.hooks import hooks_folder
from ecluse.workspace.repository import Repository
from ecluse_classifiers.addresses import as_url, parse_address
from ecluse_classifiers.analysis import (
    CHANGES,
    SHELL,
    Access,
    Analysis,
    Extent,
    Flag,
    Invocation,
    Resource,
    Use,
)
from ecluse_classifiers.blocking import about_to_block
from ecluse_classifiers.context import Context
from ecluse_classifiers.places import is_within

_OPAQUE = frozenset({Flag.RUNS_CODE, Flag.UNKNOWN})
_ORDINARY = _OPAQUE | {Flag.RECURSIVE_DELETE}
_GIT = frozenset({Flag.GIT_COMMIT, Flag.GIT_PUSH, Flag.GIT_DISCARD, Flag.GIT_WRITE})
_NETWORK = frozenset({Flag.NETWORK, Flag.GIT_PUSH, Flag.REMOTE_DESTROY, Flag.PACKAGE_INSTALL})
_READING = frozenset({Flag.OUTSIDE_WORKSPACE, Flag.SECRET})
_SHORT_WORD = re.compile(r"[\w./:-]{1,40}")
_WEB_PORTS = (80, 443)


def grants_for(
    analysis: Analysis,
    context: Context,
    environment: Mapping[str, str],
    permits_registry: Callable[[str], bool] = lambda host: True,
    asked: bool = True,
    shared: bool = False,
) -> Grants:
    """What the command gets if it is allowed. `environment` is the client's.

    `asked` says that a person will read the grants. An allow rule has only judged the analysis.
    `shared` says that code which is not in the analysis will have the grants too.
    """
    flags = analysis.flags
    if flags <= _ORDINARY:
        return Grants(
            write_workspace=bool(flags) or _edits(analysis, context.workspace),
            rehearse_git=_rehearses_git(analysis),
            spellings=tuple(sorted(_other_names(analysis, context.workspace))),
            secrets=() if shared else tuple(_secrets_for_git(analysis, context)),
        )
    if flags - _ORDINARY - {Flag.GIT_WRITE} and _uses(analysis, Resource.MACHINE):
        return Grants(write_workspace=True, change_git=True, unconfined=True)
    about_to_block()
    user = User(context.workspace, environment, context.places)
    return _Derivation(analysis, context, user, permits_registry).grants(asked, shared)


def _edits(analysis: Analysis, workspace: str) -> bool:
    return any(e.access in CHANGES and is_within(e.path, workspace) for e in analysis.paths)


def _rehearses_git(analysis: Analysis) -> bool:
    """A dry run locks the index all the same. Any other write there must still fail."""
    is_dry = (
        "--dry-run" in call.options or _subcommand(call) in system().locking_reads
        for call in analysis.invocations
        if call.program == "git"
    )
    return any(is_dry) and analysis.flags.isdisjoint({*_OPAQUE, *_GIT, Flag.PROTECTED_PATH})


def _subcommand(call: Invocation) -> str:
    return " ".join(map(str, call.words[: call.subcommands]))


def _secrets_for_git(analysis: Analysis, context: Context) -> Collection[str]:
    """Git must read the files that it tracks, and rewrite its settings whole. It gets the secret
    ones where nothing else in the command could read them. Showing them is flagged."""
    reads_trees = any(
        e.access is Access.READ and e.extent is not Extent.ONE for e in analysis.paths
    )
    is_git = any(call.program == "git" for call in analysis.invocations)
    if not is_git or reads_trees or analysis.flags & {*_OPAQUE, Flag.PACKAGE_INSTALL}:
        return ()
    settings = _git_logins(context) if analysis.flags & _GIT else []
    return [*context.facts.tracked_secrets(), *settings]


def _git_logins(context: Context) -> list[str]:
    return [path for path in context.facts.git_login_files(context.cwd) if "/.git/" in path]


def _other_names(analysis: Analysis, workspace: str) -> set[str]:
    """The paths that lead into the workspace through a symlink outside it."""
    inside = (effect.named for effect in analysis.paths if is_within(effect.path, workspace))
    return {named for named in inside if not is_within(named, workspace)}


def _uses(analysis: Analysis, resource: Resource) -> list[Use]:
    return [use for use in analysis.uses if use.resource is resource]


class _Derivation:
    """Collects the grants of a command that needs more than its workspace."""

    def __init__(
        self, analysis: Analysis, context: Context, user: User, permits: Callable[[str], bool]
    ) -> None:
        self.analysis = analysis
        self.flags = analysis.flags
        self.context = context
        self.user = user
        self.permits_registry = permits
        self.paths: list[PathGrant] = []
        self.spellings = _other_names(analysis, context.workspace)
        self.secrets: set[str] = set()
        self.hosts: set[str] = set()
        self.ports: set[int] = set()
        self.sockets: set[str] = set()
        self.registries: set[str] = set()
        self.remotes: set[str] = set()
        self.credentials: set[str] = set()
        self.variables: set[str] = set()

    def grants(self, asked: bool, shared: bool) -> Grants:
        analysis, flags = self.analysis, self.flags
        shared_with = self._other_code()
        if flags & {*_READING, Flag.PROTECTED_PATH}:
            self.paths += outside.path_grants(
                analysis.paths, self.context, shared or bool(shared_with)
            )
            self.spellings.update(e.named for e in analysis.paths if e.named != e.path)
            if flags & {*_OPAQUE, *_GIT, Flag.PACKAGE_INSTALL}:
                self._add_installations()
                if asked:
                    self._add_working_folders()
        if flags & _GIT and asked:
            self._add_enclosing_repository()
        if Flag.SECRET in flags:
            self._add_secrets()
        if flags & _NETWORK:
            self._add_network()
        if flags & {Flag.NETWORK, *_READING}:
            named = [e.path for e in analysis.paths if e.access in (Access.READ, Access.WRITE)]
            self.sockets.update(filter(servers.is_socket, named))
        if flags & {*_NETWORK, Flag.SECRET}:
            self._add_logins()
        if flags & {*_NETWORK, *_READING}:
            self._add_remotes()
        if flags & (_GIT - {Flag.GIT_WRITE}) and self._hooks():
            self._add_outside_hooks()
        self._add_needed_secrets(is_alone=not shared and not shared_with)
        protected, left_out = self._protected(), set[str]()
        if flags & _GIT:
            worktrees = WorktreeChanges(analysis, self.context)
            sweeps = Sweeps(analysis, self.context)
            protected.update(worktrees.protected(), sweeps.protected)
            self.secrets.update(sweeps.secrets)
            left_out = sweeps.left_out
            self.paths += worktrees.paths(asked and not shared_with)
        return Grants(
            write_workspace=bool(flags - _READING) or _edits(analysis, self.context.workspace),
            change_git=bool(flags & _GIT) or any(".git" in path.split("/") for path in protected),
            rehearse_git=_rehearses_git(analysis),
            paths=outside.merged(self.paths),
            spellings=tuple(sorted(self.spellings)),
            secrets=tuple(sorted(self.secrets)),
            left_out=tuple(sorted(left_out)),
            protected=tuple(sorted(protected)),
            hosts=tuple(sorted(self.hosts)),
            registries=tuple(sorted(self.registries)),
            remotes=tuple(sorted(self.remotes)),
            push=Flag.GIT_PUSH in flags,
            host_ports=tuple(sorted(self.ports)),
            published_ports=published_ports(analysis),
            sockets=tuple(sorted(self.sockets)),
            devices=devices.named_by(analysis.paths) if flags & _READING else (),
            credentials=tuple(sorted(self.credentials)),
            variables=tuple(sorted(self.variables)),
            shared_with=tuple(dict.fromkeys(shared_with)),
        )

    def _names(self, resource: Resource) -> list[str]:
        return [use.name for use in _uses(self.analysis, resource) if use.name]

    def _targets(self, flag: Flag) -> set[str]:
        findings = [finding for finding in self.analysis.findings if finding.flag is flag]
        return {target for finding in findings for target in finding.targets}

    def _other_code(self) -> list[str]:
        names = []
        for finding in self.analysis.findings:
            if finding.flag in _OPAQUE and not finding.script:
                names.append(self._name_of(finding.invocation))
        for program in sorted({call.program for call in self.analysis.invocations if call.program}):
            if program not in names and is_within(self.user.which(program), self.user.workspace):
                names.append(f"the workspace's own {program}")
        if Flag.PACKAGE_INSTALL in self.flags:
            names.append("the packages' install scripts")
        if self.flags & _GIT:
            names += [f"the {hook} hook" for hook in self._hooks() if self._may_run(hook)]
        return names

    def _may_run(self, hook: str) -> bool:
        calls = self.analysis.invocations
        changing = {f.invocation for f in self.analysis.findings if f.flag in _GIT}
        known = [
            None if i == SHELL else system().git_hooks.get(_subcommand(calls[i])) for i in changing
        ]
        if None not in known:
            return any(hook in (hooks or ()) for hooks in known)
        return hook != "pre-push" or Flag.GIT_PUSH in self.flags

    def _name_of(self, invocation: int) -> str:
        call = None if invocation == SHELL else self.analysis.invocations[invocation]
        if call is None or call.program is None:
            return "code that is only known when it runs"
        words = call.words[: max(call.subcommands, 1)]
        return " ".join([call.program, *(w for w in words if w and _SHORT_WORD.fullmatch(w))])

    def _hooks(self) -> list[str]:
        folder = self._hooks_folder
        hooks = [name for name in self.context.files.entries(folder) or () if "." not in name]
        return [name for name in sorted(hooks) if os.access(os.path.join(folder, name), os.X_OK)]

    @cached_property
    def _hooks_folder(self) -> str:
        environment = git_environment(self.user.home, self.user.environment)
        found = Repository.around(self.context.workspace, environment)
        return hooks_folder(found) if found and found.exists else ""

    def _add_path(self, path: str, reach: Reach) -> None:
        real = os.path.realpath(path)
        self.paths.append(PathGrant(real, reach))
        self.spellings.update({path} - {real})

    def _add_outside_hooks(self) -> None:
        """Git would silently skip hooks that it cannot see. A worktree's own it does see."""
        folder = self._hooks_folder
        if self.user.may_show(folder) and not outside.is_git_folder(os.path.dirname(folder)):
            self._add_path(folder, Reach.READ)

    def _add_installations(self) -> None:
        """An outside program, such as another venv's python, does not run without its own."""
        read = [effect.named for effect in self.analysis.paths if effect.access is Access.READ]
        for folder in {os.path.dirname(path) for path in read if os.path.isfile(path)}:
            for path in filter(os.path.exists, installation(folder, self.user)):
                self._add_path(path, Reach.READ)

    def _add_working_folders(self) -> None:
        """A build or a commit in another project, by `cd` or `-C`, changes that project."""
        calls = self.analysis.invocations
        working = {f.invocation for f in self.analysis.findings if f.flag in _OPAQUE | _GIT}
        working |= {index for index, call in enumerate(calls) if call.program in ("cd", "pushd")}
        working -= {SHELL, *(use.invocation for use in _uses(self.analysis, Resource.GIT_REMOTE))}
        listed = [e for e in self.analysis.paths if e.access is Access.LIST]
        for path in {effect.path for effect in listed if effect.invocation in working}:
            if os.path.isdir(path) and self.user.may_show(path) and os.access(path, os.W_OK):
                self._add_path(path, Reach.WRITE)

    def _add_enclosing_repository(self) -> None:
        """Git needs the whole of a repository in which the workspace is only one folder."""
        around = Repository.around(self.context.cwd)
        top = around.worktree if around else self.context.workspace
        if not is_within(top, self.context.workspace) and not self.user.is_too_wide(top):
            self._add_path(top, Reach.WRITE)

    def _add_secrets(self) -> None:
        is_secret = self.context.facts.is_secret
        for effect in self.analysis.paths:
            named = is_secret(effect.path) or is_secret(effect.named)
            if named and effect.access is not Access.LIST:
                self.secrets.add(effect.path)
        self.secrets.update(filter(os.path.isabs, self._targets(Flag.SECRET)))
        self.variables.update(self._names(Resource.VARIABLE))

    def _add_needed_secrets(self, is_alone: bool) -> None:
        """The logins that the project keeps for a granted remote or registry, and git's files."""
        context = self.context
        if is_alone:
            self.secrets.update(_secrets_for_git(self.analysis, context))
        if self.remotes:
            self.secrets.update(_git_logins(context))
        if self.registries:
            secrets = context.facts.secrets_below(context.workspace)
            self.secrets.update(filter(context.places.may_hold_login, secrets))

    def _protected(self) -> set[str]:
        protected = set(filter(os.path.isabs, self._targets(Flag.PROTECTED_PATH)))
        if Flag.PROTECTED_PATH in self.flags:
            changed = [effect.path for effect in self.analysis.paths if effect.access in CHANGES]
            protected.update(filter(self.context.facts.protection, changed))
        return protected

    def _add_network(self) -> None:
        # A remote's URL says more than its host's name: the port, and what git rewrites it to.
        with_remote = {use.invocation for use in _uses(self.analysis, Resource.GIT_REMOTE)}
        reached = servers.reached_by(self.analysis, self.user.environment, self.context.cwd)
        told_better = {*with_remote, *reached} - {SHELL}
        named = _uses(self.analysis, Resource.HOST)
        self._add_hosts(use.name for use in named if use.name and use.invocation not in told_better)
        for server in reached.values():
            self._add_hosts(map(str, server.addresses))
            self.sockets.update(server.sockets)
            if server.login:
                self._add_login(server.login)
        for use in _uses(self.analysis, Resource.REGISTRY):
            if use.name in tools():
                self._add_registry(use.name, tools()[use.name])
                self._add_destination(use, tools()[use.name])

    def _add_hosts(self, texts: Iterable[str]) -> None:
        for address in filter(None, map(parse_address, texts)):
            if address.is_loopback:
                self.ports.update([address.port] if address.port else _WEB_PORTS)
            else:
                self.hosts.add(str(address))

    def _add_registry(self, name: str, tool: Tool) -> None:
        if name in self.registries:
            return
        self.registries.add(name)
        addresses = filter(None, map(parse_address, registries.registry_hosts(tool, self.user)))
        self._add_hosts(str(each) for each in addresses if self.permits_registry(str(each)))
        self.variables.update(registries.registry_variables(tool, self.user))

    def _add_destination(self, use: Use, tool: Tool) -> None:
        if use.invocation == SHELL:
            return
        call = self.analysis.invocations[use.invocation]
        if destination := registries.destination_of(call, tool):
            program = registries.program_of(
                use.invocation, self.analysis, self.context.cwd, self.user
            )
            folders = registries.destination_folders(destination, program, self.user)
            for folder in folders:
                self._add_path(folder, Reach.STORE)
            self._add_hosts(filter(self.permits_registry, destination.hosts))

    def _add_logins(self) -> None:
        for use in _uses(self.analysis, Resource.CREDENTIALS):
            if use.name == "ssh":
                hosts = _uses(self.analysis, Resource.HOST)
                named = [host.name for host in hosts if host.invocation == use.invocation]
                self.remotes.update(f"ssh://{name}" for name in named if name)
            elif use.name in logins():
                self._add_login(use.name)

    def _add_login(self, name: str) -> None:
        login = logins()[name]
        self.credentials.add(name)
        for patterns, reach in ((login.files, Reach.READ), (login.state, Reach.WRITE)):
            for path in filter(os.path.exists, self.user.paths(patterns)):
                self.secrets.add(os.path.realpath(path))
                if self.user.may_show(path):
                    self._add_path(path, reach)
        if self.flags & _NETWORK:
            self._add_hosts(login.hosts)
            for path in self.user.paths(login.files) if login.servers else ():
                self._add_hosts(re.findall(login.servers, read_text(path), re.MULTILINE))

    def _add_remotes(self) -> None:
        push = Flag.GIT_PUSH in self.flags
        for configured in self._names(Resource.GIT_REMOTE):
            url = as_url(self._git_config.rewritten(configured, push))
            if "://" not in url or url.startswith("file://"):
                self._add_local_remote(url.removeprefix("file://"), push)
            elif self.flags & _NETWORK:
                self.remotes.add(url)
                self._add_hosts([url])

    def _add_local_remote(self, path: str, push: bool) -> None:
        starts = self.context.cwd, self.context.workspace
        named = [os.path.normpath(os.path.join(start, path)) for start in starts]
        # The spellings that git tries, in its order.
        for candidate in [each + suffix for each in named for suffix in ("/.git", "", ".git")]:
            real = os.path.realpath(candidate)
            if outside.is_git_folder(real) and not is_within(real, self.context.workspace):
                self._add_path(candidate, Reach.WRITE if push else Reach.READ)
                return

    @cached_property
    def _git_config(self) -> GitConfig:
        return GitConfig(self.user)
