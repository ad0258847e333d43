"""`ecluse install`."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any

import click
import msgspec
from msgspec import Struct

from ecluse import locations
from ecluse.agents.hooks.formats import protocols
from ecluse.agents.install import agents, status
from ecluse.agents.install.agents import SettingsScope
from ecluse.agents.install.edits import Edit, InstallError
from ecluse.agents.install.known import Agent, known
from ecluse.agents.install.selftest import self_test
from ecluse.agents.install.systemd import Unit
from ecluse.api.jobs import Level
from ecluse.api.sockets import running_pid
from ecluse.api.verdict import Folder, Mode
from ecluse.cli import options
from ecluse.cli.agents.mcp import MISSING_MCP
from ecluse.cli.choice import OneOf
from ecluse.policy.loading.store import PolicyStore
from ecluse.policy.model import Policy
from ecluse.sandbox.levels import detect_level
from ecluse.text.diffs import diff_file
from ecluse.text.terminal import visible
from ecluse.workspace.root import WorkspaceError, resolve_workspace

SYSTEMD = "systemd"
_OFFERED = {
    Mode.CONTAINED: "Edits, tests and builds run unasked. It asks before commits and deletes.",
    Mode.AUTONOMOUS: "So does all that undo takes back. It asks before pushes and new packages.",
}


def target_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """What `install` and `uninstall` both take."""
    targets = OneOf("agent", [*known().agents, SYSTEMD])
    for decorate in (
        click.option("--system", is_flag=True, help="For systemd: ecluse@.service, as root."),
        click.option(
            "--root", default="/", metavar="FOLDER", help="With --managed: in place of /."
        ),
        click.option("--managed", is_flag=True, help="For all users and projects, as root."),
        click.option("--dry-run", is_flag=True, help="Show the changes, and make none."),
        click.argument("target", type=targets, required=False),
    ):
        function = decorate(function)
    return function


class Choices(Struct, frozen=True):
    """The options that say how an agent is guarded."""

    mode: Mode | None
    profile: str
    sandbox: bool | None
    mcp: bool
    folders: tuple[Folder, ...]
    disposable: bool


@click.command()
@target_options
@click.option(
    "--mode",
    type=OneOf("mode", Mode),
    callback=lambda _context, _option, name: name and Mode(name),
    help="How much runs unasked. Default: contained, or auto with the hook alone.",
)
@options.profile_option
@click.option(
    "--sandbox/--no-sandbox",
    default=None,
    help="Whether commands run in the sandbox. Default: yes, where the full sandbox works.",
)
@click.option("--mcp", is_flag=True, help="Also register the MCP server, `ecluse mcp`.")
@options.folder_options
@options.disposable_option
@click.option("--list", "lists", is_flag=True, help="Show which agents are here, and guarded.")
@click.option("--json", "as_json", is_flag=True, help="With --list: as JSON.")
def command(
    target: str | None,
    dry_run: bool,
    managed: bool,
    root: str,
    system: bool,
    lists: bool,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Guard an agent and run its shell in the sandbox, or run the daemon under systemd.

    Merges into the agent's settings for this user, and ends with a self-test. Run it again to
    change the options. `copilot` covers VS Code too.

    \b
    Examples:
      ecluse install claude
      ecluse install codex --mode autonomous --dry-run
      ecluse install gemini --no-sandbox --profile python --profile node
      ecluse install systemd
    """
    if lists:
        return _list(as_json)
    target, scope = checked(target, system, managed, root)
    if target == SYSTEMD and (
        chosen["mode"] or chosen["profile"] or chosen["sandbox"] or chosen["mcp"]
    ):
        raise click.UsageError("--mode, --profile, --sandbox and --mcp are for agents")
    with reporting():
        if target == SYSTEMD:
            return _install_unit(Unit(system), dry_run)
        return _install_agent(target, scope, Choices(**chosen), dry_run)


def checked(
    target: str | None, system: bool, managed: bool, root: str
) -> tuple[str, SettingsScope]:
    if target is None:
        raise click.UsageError(f"name one of {', '.join(known().agents)} or {SYSTEMD}")
    if managed if target == SYSTEMD else system:
        raise click.UsageError("--system is for systemd, and --managed for agents")
    if root != "/" and not managed:
        raise click.UsageError("--root goes with --managed")
    if managed and not known().agents[target].main_place.managed:
        raise click.UsageError(f"{target} has no managed settings for a plugin")
    return target, SettingsScope(managed, os.path.abspath(root))


@contextmanager
def reporting() -> Iterator[None]:
    try:
        yield
    except InstallError as error:
        raise click.ClickException(visible(str(error))) from None


def carry_out(edits: list[Edit], dry_run: bool) -> None:
    for edit in edits:
        if dry_run:
            click.echo(visible(diff_file(edit.path, edit.old, edit.new).text, keep="\r\n\t"))
        else:
            edit.apply()
            click.echo(f"{'Removed' if edit.new is None else 'Wrote'} {visible(edit.path)}")
    if not edits:
        click.echo("Nothing to change.")


def _list(as_json: bool) -> None:
    found = status.statuses()
    if as_json:
        return click.echo(msgspec.json.encode(found))
    for each in found:
        state = "not guarded" if each.present else "not found"
        if each.installed:
            state = "sandbox" if each.sandboxed else "hook alone"
        click.echo(f"{each.agent:<10}{state}{', managed' * each.managed}")
        for problem in each.problems:
            click.secho(f"  {visible(problem)}", fg="red")
    return None


def _install_agent(key: str, scope: SettingsScope, chosen: Choices, dry_run: bool) -> None:
    agent, policy = known().agents[key], PolicyStore().policy()
    if not scope.managed and (problem := next(status.switched_off_by_user(agent), "")):
        raise InstallError(problem)
    missing = "" if chosen.sandbox is False else _missing_sandbox()
    can_wrap = protocols().formats[key].rewrite is not None
    wraps = can_wrap and not missing and chosen.sandbox is not False
    # An agent whose shell cannot be redirected gets the sandbox through the MCP server.
    turns_away = bool(chosen.sandbox) and not can_wrap and not missing
    if has_mcp := chosen.mcp or turns_away:
        _require_mcp(agent, scope)
    may_ask = sys.stdin.isatty() and not dry_run
    mode = chosen.mode or (_offer_mode(policy, may_ask) if wraps else policy.permitted(Mode.AUTO))
    if objection := policy.objection(mode, chosen.profile):
        raise InstallError(objection)
    shared = _skip_options(chosen.disposable) if mode is Mode.SKIP else []
    needs_none = wraps and mode.relies_on_sandbox
    if profile := chosen.profile or ("" if needs_none else _offer_profile(may_ask)):
        shared += ["--profile", profile]
    for folder in chosen.folders:
        shared += ["--add-dir" if folder.writable else "--read-dir", folder.path]
    own = ["--shell", scope.client] * wraps + ["--sandbox"] * turns_away + ["--mcp"] * chosen.mcp
    hook = agents.hook_command(key, [*own, "--mode", mode, *shared])
    mcp_mode = policy.permitted(Mode.CONTAINED) if mode is Mode.AUTO else mode
    mcp_options = ["--mode", mcp_mode.value, *shared] if has_mcp else None
    edits = agents.installing(agent, scope, hook, wraps, mcp_options)
    if wraps and not scope.managed and not dry_run:
        os.makedirs(locations.state_folder(), 0o700, exist_ok=True)
    carry_out(edits, dry_run)
    if dry_run:
        return
    for claim in () if scope.managed else self_test(key, hook, wraps):
        click.echo(f"Self-test passed: {claim}.")
    _conclude(agent, mode, wraps, missing, can_wrap or has_mcp)
    if has_mcp:
        click.echo(f"The MCP server is in the {mcp_mode} mode, and asks in `ecluse approve`.")
    if not scope.managed:
        click.secho(agent.note, bold=True)
    for problem in status.switched_off_here(key, agent, scope.managed):
        click.secho(visible(problem), fg="red", bold=True)


def _conclude(agent: Agent, mode: Mode, wraps: bool, missing: str, has_choice: bool) -> None:
    if wraps:
        click.echo(f"{agent.name}: its own shell now runs in the sandbox, in the {mode} mode.")
        return click.echo("`ecluse undo` takes back what a command or an edit has changed.")
    click.echo(f"{agent.name}: the hook alone is in place, in the {mode} mode.")
    if missing:
        click.echo(f"There is NO sandbox, since {visible(missing)}. See `ecluse doctor`.")
        click.echo("The commands that the hook allows run with all your rights.")
    elif not has_choice:
        click.echo("Its shell runs with all your rights. `--sandbox` replaces it with an MCP tool.")
    return None


def _missing_sandbox() -> str:
    """Why the full sandbox cannot be had, if it cannot."""
    if running_pid():
        from ecluse.client import Client, ClientError

        with suppress(ClientError), Client() as client:
            if (level := client.get_status().level) is not Level.FULL:
                return f"the running daemon's sandbox level is {level}"
    return detect_level()[1]


def _require_mcp(agent: Agent, scope: SettingsScope) -> None:
    if scope.managed or not agent.servers:
        raise InstallError("register `ecluse mcp` in the agent's own settings for this case")
    if not find_spec("mcp"):
        raise InstallError(MISSING_MCP)


def _offer_mode(policy: Policy, may_ask: bool) -> Mode:
    if not may_ask or not policy.modes.issuperset(_OFFERED):
        return policy.permitted(Mode.CONTAINED)
    for mode, meaning in _OFFERED.items():
        click.echo(f"{click.style(f'{mode:<12}', bold=True)}{meaning}")
    names = click.Choice([mode.value for mode in _OFFERED], case_sensitive=False)
    return Mode(click.prompt("Mode", Mode.CONTAINED.value, type=names))


def _skip_options(disposable: bool) -> list[str]:
    if (answers := options.confirm_skip(disposable)) is None:
        raise InstallError("the skip mode asks three questions; in a script, give --disposable")
    if objection := answers.objection():
        raise InstallError(objection)
    return ["--disposable"]


def _offer_profile(may_ask: bool) -> str:
    """Those that fit this project, if the person wants them."""
    try:
        workspace, _ = resolve_workspace()
    except WorkspaceError:
        return ""
    chosen = []
    for profile, names in known().profiles.items():
        if any(os.path.exists(os.path.join(workspace, name)) for name in names):
            offer = f"The {profile} profile lets tests, linters and builds run unasked."
            if not may_ask:
                click.echo(f"{offer} It fits this project: add `--profile {profile}`.")
            elif click.confirm(f"{offer} Use it, in every project?"):
                chosen.append(profile)
    return ",".join(chosen)


def _install_unit(unit: Unit, dry_run: bool) -> None:
    edits = unit.installing()
    carry_out(edits, dry_run)
    if dry_run:
        return
    if is_reachable := unit.is_reachable():
        unit.control("daemon-reload")
    if unit.system:
        click.echo("Start it for each user with `systemctl enable --now ecluse@USER`.")
    elif is_reachable:
        unit.control("enable", unit.name)
        unit.control("restart" if edits else "start", unit.name)
        click.echo("The service is running, and starts at each login.")
    else:
        click.echo("It is not started, since no systemd is running for you here.")
        click.echo("Where one is, run `systemctl --user enable --now ecluse`.")
