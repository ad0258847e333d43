"""The roles whose meaning a git repository's settings decide."""

import re
import shlex
from collections.abc import Sequence

from ecluse_classifiers.analysis import Access, Flag, Resource
from ecluse_classifiers.evaluate import repository
from ecluse_classifiers.evaluate.evaluation import shown
from ecluse_classifiers.evaluate.guesses import guess_paths
from ecluse_classifiers.evaluate.nested import run_in_new_shell
from ecluse_classifiers.evaluate.network import flag_network, host_of
from ecluse_classifiers.evaluate.paths import locate, touch
from ecluse_classifiers.evaluate.site import Site
from ecluse_classifiers.values import Value, text_of

_is_remote_address = re.compile(r"(?!file:)[^/]+:").match


def _settings(site: Site, about: str) -> dict[str, str]:
    ev = site.ev
    found = repository.settings(ev, ev.state.cwd or ev.context.workspace, about)
    found |= ev.new_git_settings
    for setting in site.git_settings:
        name, _, value = setting.partition("=") if isinstance(setting, str) else ("", "", "")
        found[name.lower()] = value
    return found


def use_repository(site: Site, folder: Value) -> None:
    ev = site.ev
    path = ev.state.cwd if folder == "." else touch(ev, Access.LIST, folder)
    if path is None:
        ev.unknown("Uses the repository of a folder that is computed when it runs.")
    elif repository.is_disguised(ev, path):
        message = f"Takes {shown(ev.shorten(path))} for a repository, whose settings can run code."
        ev.flag(Flag.RUNS_CODE, message, (path,))


def write_git_file(site: Site, name: Value) -> None:
    ev = site.ev
    folder = ev.state.cwd or ev.context.workspace
    touch(ev, Access.WRITE, f"{repository.git_folder(ev, folder) or folder + '/.git'}/{name}")


def add_remote(site: Site, address: Value) -> None:
    """Remember a remote's address for later parts of the command."""
    name = site.call.operands[0]
    site.ev.new_git_settings[f"remote.{name}.url"] = text_of(address) or ""


def use_remote(site: Site, remote: Value) -> None:
    ev = site.ev
    if not isinstance(remote, str):
        ev.use(Resource.HOST, None)
        flag_network(ev, "Connects to a remote that is computed.", ())
        return
    for address in _addresses(site, remote):
        ev.use(Resource.GIT_REMOTE, address)
        if "::" in address.partition("/")[0]:
            ev.flag(Flag.RUNS_CODE, f"The remote {shown(address)} is reached through a program.")
        host = host_of(address) if _is_remote_address(address) else None
        if host:
            ev.use(Resource.HOST, host)
        elif re.search(r"^[.~]|/", address) and locate(ev, address.removeprefix("file://")):
            touch(ev, Access.LIST, address.removeprefix("file://"))
        flag_network(ev, f"Connects to the remote {shown(host or address)}.", (host or address,))


def _addresses(site: Site, remote: str) -> list[str]:
    """The URLs that a remote's name, or the default remote, may stand for."""
    settings = _settings(site, "remote")
    names = [remote] if remote else _default_remotes(site, settings)
    keys = [f"remote.{name}.{key}" for name in names for key in ("url", "pushurl")]
    addresses = [settings[key] for key in keys if settings.get(key)]
    return list(dict.fromkeys(addresses)) or [remote or "origin"]


def _default_remotes(site: Site, settings: dict[str, str]) -> list[str]:
    branch = f"branch.{repository.current_branch(site.ev)}"
    all_remotes = [
        found[1] for key in settings if (found := re.fullmatch(r"remote\.(.+)\.url", key))
    ]
    fetched = settings.get(
        f"{branch}.remote", all_remotes[0] if len(all_remotes) == 1 else "origin"
    )
    return [fetched, settings.get(f"{branch}.pushremote", settings.get("remote.pushdefault", ""))]


def run_alias(site: Site, words: Sequence[Value]) -> None:
    ev, name = site.ev, words[0]
    text = _settings(site, "alias").get(f"alias.{name}".lower()) if isinstance(name, str) else None
    if text is None or (site.call.name, name) in ev.calls:
        ev.unknown(f"{shown(name)} is not a known subcommand of `{site.call.name}`.")
        guess_paths(ev, words[1:])
        return
    calls, ev.calls = ev.calls, (*ev.calls, (site.call.name, name))
    ev.descend()
    if text.startswith("!"):
        ev.flag(Flag.RUNS_CODE, f"The alias {shown(name)} runs a shell command.")
        run_in_new_shell(ev, text[1:] + ' "$@"' * bool(words[1:]), words)
    else:
        kept = [word for setting in site.git_settings for word in ("-c", setting)]
        ev.start([site.call.name, *kept, *_split(text), *words[1:]])
    ev.depth -= 1
    ev.calls = calls


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return [text]  # git refuses it too, and it is then an unknown subcommand
