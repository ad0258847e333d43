"""`ecluse init`: proposes a project's profiles and standing grants."""

import sys

import click

from ecluse.api.sockets import StartError
from ecluse.api.verdict import Mode, Remember, Situation
from ecluse.cli.options import locate, workspace_option
from ecluse.cli.project.discovery import discover
from ecluse.grants.standing import why_void
from ecluse.policy.loading.store import PolicyStore
from ecluse.text.terminal import one_line
from ecluse.workspace.root import WorkspaceError

_MEANINGS = {
    "profiles": "Profiles. Their tests, builds and linters run unasked from the allowlist mode up.",
    "dotenv_files": "Dotenv files. Sandboxed code can read them, and their values are masked.",
    "ports": "Ports. Sandboxed code can reach what listens on them on this machine.",
    "registries": "Registries. All sandboxed code can fetch from them, with your login and caches.",
}


@click.command()
@click.option("-y", "--yes", is_flag=True, help="Add all but the registries without asking.")
@click.option("--registries", is_flag=True, help="With --yes, add the registries too.")
@workspace_option
def command(yes: bool, registries: bool, workspace: str | None) -> None:
    """Look at a project, and propose its profiles and grants.

    What you accept goes into your own policy file, for this project alone.
    """
    try:
        root, _ = locate(workspace)
    except WorkspaceError as error:
        raise click.ClickException(one_line(str(error))) from None
    policy, situation = PolicyStore().policy(root), Situation(root, root, Mode.ALLOWLIST)
    if policy.broken:
        raise click.ClickException(one_line(f"Mend your policy first: {policy.broken[0]}"))
    found = discover(policy.context(situation))
    granted, notes = {grant.name for grant in policy.standing_grants}, found.problems
    proposed, chosen = False, list[str]()
    for group, meaning in _MEANINGS.items():
        new = {name: file for name, file in getattr(found, group).items() if name not in granted}
        void = {name: cause for name in new if (cause := why_void(name, situation, policy))}
        notes += [f"{name} was left out: {cause}" for name, cause in void.items()]
        if names := [name for name in new if name not in void]:
            proposed, is_usual = True, registries or group != "registries"
            click.echo(meaning)
            for name in names:
                click.echo(f"  {one_line(name):<28} from {one_line(new[name])}")
            asks = not yes and sys.stdin.isatty()
            if click.confirm("Add these?", is_usual) if asks else yes and is_usual:
                chosen += names
    for note in notes:
        click.echo(one_line(note), err=True)
    if chosen:
        click.echo(_add(root, chosen))
    elif proposed:
        click.echo("Nothing was added." + ("" if yes or sys.stdin.isatty() else " Give --yes."))
    else:
        click.echo(f"There is nothing more to propose for {one_line(root)}.")


def _add(root: str, grants: list[str]) -> str:
    # `ecluse --help` imports every command, and gRPC is slow to import.
    from ecluse.client import Client, ClientError, ensure_daemon

    try:
        ensure_daemon()
        with Client(approver=True) as client:
            offered = client.allow(root, Remember.PROJECT, grants=tuple(grants))
            client.allow(root, Remember.PROJECT, grants=tuple(grants), rules=offered.rules)
    except (StartError, ClientError) as error:
        raise click.ClickException(one_line(str(error))) from None
    return one_line(f"Added to {offered.file}: {', '.join(grants)}")
