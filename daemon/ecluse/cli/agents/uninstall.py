"""`ecluse uninstall`."""

import click

from ecluse.agents.install import agents
from ecluse.agents.install.known import known
from ecluse.agents.install.systemd import Unit
from ecluse.cli.agents.install import SYSTEMD, carry_out, checked, reporting, target_options


@click.command()
@target_options
def command(target: str | None, dry_run: bool, managed: bool, root: str, system: bool) -> None:
    """Take Ecluse out of an agent's settings, or out of systemd.

    Everything else in the settings stays, and so do the policy and the audit trail.
    """
    target, scope = checked(target, system, managed, root)
    with reporting():
        if target == SYSTEMD:
            _uninstall_unit(Unit(system), dry_run)
        else:
            carry_out(agents.uninstalling(known().agents[target], scope), dry_run)


def _uninstall_unit(unit: Unit, dry_run: bool) -> None:
    edits = unit.uninstalling()
    is_live = bool(edits) and not dry_run and unit.is_reachable()
    if is_live:
        unit.control("stop", unit.name.replace("@", "@*"))
        unit.control("disable", unit.name)
    carry_out(edits, dry_run)
    if is_live:
        unit.control("daemon-reload")
