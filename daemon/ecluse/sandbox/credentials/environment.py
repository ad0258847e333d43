"""The variables that a sandboxed command starts with."""

import os
import re
import socket
from collections.abc import Mapping
from functools import cache
from string import Template

from ecluse.grants.knowledge import is_grantable, logins, system, tools
from ecluse.grants.model import Grants
from ecluse.grants.outside import SCRATCH
from ecluse.grants.settings import without_logins
from ecluse.grants.user import User, read_text
from ecluse.workspace.classes import Classes
from ecluse_classifiers.addresses import without_login
from ecluse_classifiers.places import Names, is_within

PROXY_HOST = "127.0.0.1"
# A value from a command or another variable may be a secret under any name.
_PLAIN_EXPORT = re.compile(r"^\s*export\s+(\w+)=(?:[^$`\n]|\$\{?(?:PWD|HOME)\b)*$", re.MULTILINE)
_SHELLS_OWN = ("_", "SHLVL", "HOSTNAME")


@cache
def _passed_on() -> Names:
    of_tools = [name for tool in tools().values() for name in tool.variables]
    with_paths = [*system().path_variables, *system().library_variables]
    return Names([*system().variables, *with_paths, *of_tools])


def variables_for(user: User, grants: Grants, proxy_port: int) -> dict[str, str]:
    variables = _ordinary(user) | _granted(user, grants) | proxy_variables(proxy_port)
    if grants.hosts:
        variables |= tools_proxy_variables(variables, proxy_port)
    elif not grants.host_ports:
        variables = system().offline_variables | variables
    if grants.ends_with_command and not grants.shared_with:
        # No other code shares these grants, so nor may what an earlier command has left behind.
        variables["PATH"] = user.trusted_environment["PATH"]
    return variables


def withheld(user: User, given: Mapping[str, str]) -> frozenset[str]:
    """The client's variables that a grant would pass on."""
    names = user.environment.keys() - given.keys()
    return frozenset(name for name in names if is_grantable(name) and name not in _SHELLS_OWN)


def _ordinary(user: User) -> dict[str, str]:
    """The client's PATH, locale and toolchain variables, with no secret among them."""
    variables = {"PATH": os.defpath, **system().set_variables}
    of_project = _loaded_by_direnv(user)
    for name, value in user.environment.items():
        if (name in _passed_on() or name in of_project) and is_grantable(name):
            setting = without_login(f"{name}={value}")
            if name not in user.places.secret_variables and without_logins(setting) == setting:
                variables[name] = without_login(value)
    if os.geteuid() == 0:
        # Root has no capabilities inside, so it cannot give files to their owners in an archive.
        variables["TAR_OPTIONS"] = "--no-same-owner"
    return variables | {"HOME": user.home, "TMPDIR": SCRATCH}


def _loaded_by_direnv(user: User) -> list[str]:
    """Those that the .envrc sets itself, if a command could read them there anyway."""
    folder = user.environment.get("DIRENV_DIR", "").removeprefix("-")
    if not folder or not is_within(path := os.path.realpath(f"{folder}/.envrc"), user.workspace):
        return []
    is_secret = Classes(user.workspace, user.places, ()).is_secret(path)
    return [] if is_secret else _PLAIN_EXPORT.findall(read_text(path))


def _granted(user: User, grants: Grants) -> dict[str, str]:
    """The client's variables that only these grants let a command see."""
    patterns = list(grants.variables)
    for registry in grants.registries:
        patterns += tools()[registry].variables
    lent = [logins()[name] for name in grants.credentials]
    names = Names([*patterns, *(pattern for login in lent for pattern in login.variables)])
    variables = {
        name: value
        for name, value in user.environment.items()
        if name in names and is_grantable(name)
    }
    for login in lent:
        for name, command in login.tokens.items():
            if token := user.ask(command.split()).strip():
                variables[name] = token
    return variables


def proxy_variables(port: int) -> dict[str, str]:
    """Every command gets these, so that the proxy can say which host it wanted."""
    url = f"http://{PROXY_HOST}:{port}"
    direct = f"localhost,127.0.0.1,::1,0.0.0.0,{socket.gethostname()}"
    variables = {"http_proxy": url, "https_proxy": url, "no_proxy": direct}
    return variables | {name.upper(): value for name, value in variables.items()}


def tools_proxy_variables(others: Mapping[str, str], port: int) -> dict[str, str]:
    variables = {}
    for name, form in system().proxy_variables.items():
        before = others.get(name, "") if form.startswith(" ") else ""
        variables[name] = before + Template(form).substitute(host=PROXY_HOST, port=port)
    return variables
