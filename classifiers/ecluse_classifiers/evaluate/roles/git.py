"""The roles whose meaning a git repository's settings decide."""

import re
import shlex
from collections.abc import Sequence

from ecluse_classifiers.analysis import Access, Flag, PathEffect, Resource
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.paths.accesses import locate, touch
from ecluse_classifiers.evaluate.paths.guesses import guess_paths
from ecluse_classifiers.evaluate.roles import repository
from ecluse_classifiers.evaluate.roles.call_state import CallState
from ecluse_classifiers.evaluate.roles.network import flag_network, host_of
from ecluse_classifiers.evaluate.shell.nested import run_in_new_shell
from ecluse_classifiers.evaluate.shell.variables import scalar
from ecluse_classifiers.places import is_within
from ecluse_classifiers.values import Value, text_of

_is_remote_address = re.compile(r"(?!file:)[^/]+:").match


def _settings(current: CallState) -> dict[str, str]:
    ev = current.ev
    found = ev.facts.git_settings(ev.state.cwd or ev.context.workspace).last | ev.new_git_settings
    for setting in (*_settings_in_variables(ev), *current.git_settings):
        name, _, value = setting.partition("=") if isinstance(setting, str) else ("", "", "")
        found[name.lower()] = value
    return found


def _settings_in_variables(ev: Evaluation) -> list[str]:
    """Those that the command gives to git through the environment, each as `name=value`."""
    texts = {name: text_of(scalar(value)) or "" for name, value in ev.state.variables.items()}
    pairs = _split(texts.get("GIT_CONFIG_PARAMETERS", ""))
    for name, key in texts.items():
        if name.startswith("GIT_CONFIG_KEY_"):
            pairs.append(f"{key}={texts.get(name.replace('KEY', 'VALUE'), '')}")
    return pairs


def use_repository(current: CallState, folder: Value) -> None:
    ev = current.ev
    for place in (ev.state.cwd, ev.state.variables.get("GIT_WORK_TREE")):
        if place == "/tmp" and ev.context.sandboxed:  # the session's own, so it has no flag
            ev.paths.append(PathEffect(Access.LIST, "/tmp", "/tmp", invocation=ev.invocation))
        elif isinstance(place, str) and not is_within(place, ev.context.workspace):
            touch(ev, Access.LIST, place)
    path = ev.state.cwd if folder == "." else touch(ev, Access.LIST, folder)
    if path is None:
        ev.unknown("Uses the repository of a folder that is computed when it runs.")
    elif repository.is_disguised(ev, path):
        message = f"Takes {shown(ev.shorten(path))} for a repository, whose settings can run code."
        ev.flag(Flag.RUNS_CODE, message, (path,))


def write_git_file(current: CallState, name: Value) -> None:
    ev = current.ev
    folder = ev.state.cwd or ev.context.workspace
    touch(ev, Access.WRITE, f"{repository.git_folder(ev, folder)}/{name}")


def add_remote(current: CallState, address: Value) -> None:
    """Remember a remote's address for later parts of the command."""
    name = current.call.operands[0]
    current.ev.new_git_settings[f"remote.{name}.url"] = text_of(address) or ""


def use_remote(current: CallState, remote: Value) -> None:
    ev = current.ev
    if not isinstance(remote, str):
        ev.use(Resource.HOST, None)
        flag_network(ev, "Connects to a remote that is computed.", ())
        return
    for address in _addresses(current, remote):
        ev.use(Resource.GIT_REMOTE, address)
        if "::" in address.partition("/")[0]:
            ev.flag(Flag.RUNS_CODE, f"The remote {shown(address)} is reached through a program.")
        host = host_of(address) if _is_remote_address(address) else None
        if host:
            ev.use(Resource.HOST, host)
        elif re.search(r"^[.~]|/", address) and locate(ev, address.removeprefix("file://")):
            touch(ev, Access.LIST, address.removeprefix("file://"))
        flag_network(ev, f"Connects to the remote {shown(host or address)}.", (host or address,))


def _addresses(current: CallState, remote: str) -> list[str]:
    """The URLs that a remote's name, or the default remote, may stand for."""
    settings = _settings(current)
    names = [remote] if remote else _default_remotes(current, settings)
    keys = [f"remote.{name}.{key}" for name in names for key in ("url", "pushurl")]
    addresses = [settings[key] for key in keys if settings.get(key)]
    return list(dict.fromkeys(addresses)) or [remote or "origin"]


def _default_remotes(current: CallState, settings: dict[str, str]) -> list[str]:
    found = repository.current(current.ev)
    branch = f"branch.{found.branch() if found else ''}"
    all_remotes = [
        named[1] for key in settings if (named := re.fullmatch(r"remote\.(.+)\.url", key))
    ]
    fetched = settings.get(
        f"{branch}.remote", all_remotes[0] if len(all_remotes) == 1 else "origin"
    )
    return [fetched, settings.get(f"{branch}.pushremote", settings.get("remote.pushdefault", ""))]


def run_alias(current: CallState, words: Sequence[Value]) -> None:
    ev, name = current.ev, words[0]
    text = _settings(current).get(f"alias.{name}".lower()) if isinstance(name, str) else None
    if text is None or (current.call.name, name) in ev.calls:
        ev.unknown(f"{shown(name)} is not a known subcommand of `{current.call.name}`.")
        guess_paths(ev, words[1:])
        return
    calls, ev.calls = ev.calls, (*ev.calls, (current.call.name, name))
    ev.descend()
    if text.startswith("!"):
        ev.flag(Flag.RUNS_CODE, f"The alias {shown(name)} runs a shell command.")
        run_in_new_shell(ev, text[1:] + ' "$@"' * bool(words[1:]), words)
    else:
        kept = [word for setting in current.git_settings for word in ("-c", setting)]
        ev.start([current.call.name, *kept, *_split(text), *words[1:]])
    ev.depth -= 1
    ev.calls = calls


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return [text]  # git refuses it too, and it is then an unknown subcommand
