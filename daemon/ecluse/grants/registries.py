"""What an install needs: its registries as the user has set them up, and its destination."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from ecluse.grants.knowledge import InstallDestination, Tool, tools
from ecluse.grants.model import Grants, Installing
from ecluse.grants.settings import urls_in, variables_in
from ecluse.grants.user import User, read_text
from ecluse.policy.autonomy.lockfiles import is_as_it_was, other_code
from ecluse_classifiers.addresses import Address, parse_address
from ecluse_classifiers.analysis import SHELL, Analysis, Invocation
from ecluse_classifiers.places import is_within

_BEHIND_SHIMS = ("$PREFIX/shims", "$PREFIX/versions", "$PREFIX/installs")


def registry_hosts(tool: Tool, user: User) -> Iterator[str]:
    """Each as `name:port` or a URL."""
    yield from tool.hosts
    for text in user.settings_of(tool):
        yield from urls_in(text)
    for path, expression in _project_settings(tool, user):
        yield from _registries_in(path, expression)


def changed_settings(tool: Tool, user: User, opened: float) -> Iterator[str]:
    """The project's files that name a registry, and are not as the session found them."""
    for path, expression in _project_settings(tool, user):
        is_naming = any(_registries_in(path, expression))
        if is_naming and not is_as_it_was(path, Path(path).read_bytes(), opened):
            yield path


def _registries_in(path: str, expression: str) -> Iterator[str]:
    yield from urls_in("\n".join(re.findall(expression, read_text(path), re.MULTILINE)))


def for_installs_only(grants: Grants, analysis: Analysis, installs: frozenset[int]) -> Grants:
    """For an unasked install beside the project's code, as in `npm ci && npm test`. The hosts are
    kept from that code, and the real stores from the whole command. A pip counts as such code
    for the stores, since it runs in a virtual environment that any command may have changed."""
    calls, code = analysis.invocations, other_code(analysis, installs)
    is_workspaces_own = any(name.startswith("the workspace's own") for name in grants.shared_with)
    if not code and not is_workspaces_own and all(calls[i].program != "pip" for i in installs):
        return grants
    plain = {call.argv for index, call in enumerate(calls) if index not in code}
    programs = {argv[:1] for argv in plain} - {calls[index].argv[:1] for index in code}
    installing = Installing(grants.hosts, grants.host_ports, frozenset(plain), frozenset(programs))
    return structs.replace(grants, hosts=(), host_ports=(), installing=installing)


def ecosystems(user: User) -> dict[Address, str]:
    """The ecosystem of each public registry, and of each in the user's settings."""
    found = {}
    for name, tool in tools().items():
        urls = [url for text in user.settings_of(tool) for url in urls_in(text) if tool.hosts]
        for address in filter(None, map(parse_address, [*tool.hosts, *urls])):
            found[Address("localhost", address.port) if address.is_loopback else address] = name
    return found


def registry_variables(tool: Tool, user: User) -> list[str]:
    """The client's variables that the settings refer to."""
    texts = [
        *user.settings_of(tool),
        *(read_text(path) for path, _ in _project_settings(tool, user)),
    ]
    named = {name for text in texts for name in variables_in(text)}
    return sorted(named & user.environment.keys() - {"HOME"})


def _project_settings(tool: Tool, user: User) -> Iterator[tuple[str, str]]:
    for patterns, expression in tool.project_settings.items():
        for pattern in patterns.split():
            for name in glob.glob(pattern, root_dir=user.workspace):
                path = os.path.realpath(os.path.join(user.workspace, name))
                if is_within(path, user.workspace):
                    yield path, expression


def destination_of(call: Invocation, tool: Tool) -> InstallDestination | None:
    words = " ".join([call.program or "", *(word or "?" for word in call.argv[1:])])
    return next((each for each in tool.destinations if re.match(each.command, words)), None)


def destination_folders(destination: InstallDestination, program: str, user: User) -> list[str]:
    """Empty if the install stays in the workspace, as one into its own venv does."""
    if not program:
        return []
    prefix, name = os.path.split(os.path.dirname(program))
    if prefix in ("/", "/usr") and os.path.basename(program) != "npm":
        prefix = "/usr/local"  # the distribution's own packages are never the destination
    for patterns in (destination.folders, destination.otherwise):
        folders = user.paths(patterns, PREFIX=prefix)
        if name == "shims" and any("$PREFIX" in pattern for pattern in patterns):
            # Asking the version manager which one it is would run it on the workspace's settings.
            folders = list(filter(os.path.isdir, user.paths(_BEHIND_SHIMS, PREFIX=prefix)))
        if any(is_within(path, user.workspace) for path in folders):
            return []
        if writable := [path for path in folders if user.may_show(path) and _can_write(path)]:
            return writable
    return []


def program_of(invocation: int, analysis: Analysis, cwd: str, user: User) -> str:
    """Where the installer is, if that can be told before the command runs."""
    calls = analysis.invocations
    # Both `venv/bin/pip` and `python -m pip` are found as a plain `pip` within them.
    while (parent := calls[invocation].parent) != SHELL and (
        calls[parent].program in (calls[invocation].program, "python")
    ):
        invocation = parent
    word = calls[invocation].argv[0] or ""
    if "/" in word:
        path = os.path.normpath(os.path.join(cwd, word))
        return path if os.path.exists(path) else ""
    activated = [e.named for e in analysis.paths if e.named.endswith("/bin/activate")]
    return os.path.join(os.path.dirname(activated[-1]), word) if activated else user.which(word)


def _can_write(path: str) -> bool:
    return os.access(path, os.W_OK) if os.path.exists(path) else _can_write(os.path.dirname(path))
