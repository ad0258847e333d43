"""`ecluse install`."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from ecluse.agents.install import agents
from ecluse.agents.install.edits import Edit, InstallError
from ecluse.agents.install.selftest import self_test
from ecluse.agents.install.systemd import Unit
from ecluse.api.verdict import Mode
from ecluse.cli import options
from ecluse.policy.loading.store import PolicyStore
from ecluse.text.diffs import diff_file
from ecluse.text.terminal import visible
from ecluse.workspace.root import WorkspaceError, resolve_workspace

SYSTEMD = "systemd"


def target_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """What `install` and `uninstall` both take."""
    targets = click.Choice([*agents.known().agents, SYSTEMD], case_sensitive=False)
    for decorate in (
        click.option("--system", is_flag=True, help="For systemd: ecluse@.service, as root."),
        click.option("--dry-run", is_flag=True, help="Show the changes, and make none."),
        click.argument("target", type=targets),
    ):
        function = decorate(function)
    return function


@click.command()
@target_options
@click.option(
    "--mode",
    type=click.Choice([mode.value for mode in Mode], case_sensitive=False),
    callback=lambda _context, _option, name: name and Mode(name),
    help="How much runs unasked. Default: auto.",
)
@options.profile_option
@click.option("--sandbox", is_flag=True, help="Run commands in the sandbox, through `ecluse mcp`.")
@options.disposable_option
def command(
    target: str,
    dry_run: bool,
    system: bool,
    mode: Mode | None,
    profile: str,
    sandbox: bool,
    disposable: bool,
) -> None:
    """Guard an agent with Ecluse's hook, or run the daemon under systemd.

    Merges into the agent's settings for this user, and ends with a self-test. Run it again to
    change the options. `copilot` covers VS Code too.

    \b
    Examples:
      ecluse install claude --profile python
      ecluse install codex --sandbox --dry-run
      ecluse install systemd
    """
    if (mode or profile or sandbox) if target == SYSTEMD else system:
        raise click.UsageError("--system is for systemd; --mode, --profile, --sandbox for agents")
    with reporting():
        if target == SYSTEMD:
            _install_unit(Unit(system), dry_run)
        else:
            _install_agent(target, mode, profile, sandbox, disposable, dry_run)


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


def _install_agent(
    key: str, mode: Mode | None, profile: str, sandbox: bool, disposable: bool, dry_run: bool
) -> None:
    agent, policy = agents.known().agents[key], PolicyStore().policy()
    mode = mode or policy.permitted(Mode.AUTO)
    if objection := policy.objection(mode, profile):
        raise InstallError(objection)
    shared = _skip_options(disposable) if mode is Mode.SKIP else []
    if profile := profile or _offer_profile(may_ask=not dry_run):
        shared += ["--profile", profile]
    hook = agents.hook_command(key, ["--mode", mode, *shared, *["--sandbox"] * sandbox])
    mcp_mode = policy.permitted(Mode.CONTAINED) if mode is Mode.AUTO else mode
    mcp_options = ["--mode", mcp_mode.value, *shared] if sandbox else None
    carry_out(agents.installing(agent, hook, mcp_options), dry_run)
    if not dry_run:
        for claim in self_test(key, hook):
            click.echo(f"Self-test passed: {claim}.")
        click.echo(f"The hook for {agent.name} is in place, in the {mode} mode.")
        if sandbox:
            click.echo(f"Commands run in the sandbox, in the {mcp_mode} mode.")
            click.echo("Keep `ecluse approve` open to answer their requests.")
        click.secho(agent.note, bold=True)


def _skip_options(disposable: bool) -> list[str]:
    if (answers := options.confirm_skip(disposable)) is None:
        raise InstallError("the skip mode asks three questions; in a script, give --disposable")
    if objection := answers.objection():
        raise InstallError(objection)
    return ["--disposable"]


def _offer_profile(may_ask: bool) -> str:
    with suppress(WorkspaceError):
        workspace, _ = resolve_workspace()
        for profile, names in agents.known().profiles.items():
            if any(os.path.exists(os.path.join(workspace, name)) for name in names):
                offer = f"The {profile} profile lets tests, linters and builds run unasked."
                if may_ask and sys.stdin.isatty():
                    return profile if click.confirm(f"{offer} Use it, in every project?") else ""
                click.echo(f"{offer} It fits this project: add `--profile {profile}`.")
    return ""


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
