"""`ecluse mode`: the default mode, and what each mode does."""

import os
from contextlib import closing

import click

from ecluse import settings
from ecluse.api.errors import SessionError
from ecluse.api.jobs import Level
from ecluse.api.verdict import Mode
from ecluse.audit.records import AuditError
from ecluse.audit.trail import AuditTrail
from ecluse.cli.choice import OneOf
from ecluse.cli.explain import COLOURS, styled
from ecluse.policy.loading.store import PolicyStore
from ecluse.policy.model import Policy
from ecluse.policy.table import TABLE
from ecluse.sandbox.levels import detect_level
from ecluse.sessions import modes
from ecluse.text.terminal import one_line


@click.command()
@click.argument("name", required=False, type=OneOf("mode", Mode))
def command(name: str | None) -> None:
    """Show the default mode and compare the modes, or set the default.

    The default holds for new sessions in all workspaces. `skip` is never stored. An agent
    has a mode of its own, which `ecluse install AGENT --mode MODE` sets.
    """
    policy = PolicyStore().policy()
    try:
        if name:
            with closing(AuditTrail()) as trail:
                modes.store_default(Mode(name), policy, trail)
        mode = modes.default_mode(policy)
    except (SessionError, settings.SettingsError, AuditError) as error:
        raise click.ClickException(one_line(str(error))) from None
    click.echo(f"The default mode is {mode}.")
    for notice in modes.notices(mode, os.path.realpath("."), detect_level()[0] is Level.FULL):
        click.echo(one_line(notice))
    if not name:
        _compare(policy)


def _compare(policy: Policy) -> None:
    width = max(len(row.value) for row in TABLE)
    columns = {mode: max(len(mode), len("allow")) for mode in Mode}
    click.echo("\n" + "  ".join([" " * width, *(mode.ljust(columns[mode]) for mode in Mode)]))
    for row, cells in TABLE.items():
        shown = [styled(cells[mode].ljust(columns[mode]), COLOURS[cells[mode]]) for mode in Mode]
        click.echo("  ".join([row.value.ljust(width), *shown]))
    click.echo("\nSystem and organisation bans hold in every mode, and yours in all but skip.")
    if forbidden := [mode for mode in Mode if mode not in policy.modes]:
        click.echo(f"The policy forbids: {', '.join(forbidden)}.")
