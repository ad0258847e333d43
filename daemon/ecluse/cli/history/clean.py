"""`ecluse clean`."""

import sys
from contextlib import closing
from pathlib import Path

import click

from ecluse import locations, settings
from ecluse.api.sockets import is_listening
from ecluse.checkpoints.model import CheckpointError
from ecluse.checkpoints.store import Store
from ecluse.cli.history import set_aside
from ecluse.cli.options import locate, workspace_option
from ecluse.disk.room import free_and_reserved, release_spare
from ecluse.limits import format_size
from ecluse.policy.loading.store import PolicyStore
from ecluse.text.terminal import one_line
from ecluse.workspace.root import WorkspaceError


@click.command()
@click.option("--history", is_flag=True, help="Also forget this workspace's checkpoints.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
@workspace_option
def command(history: bool, yes: bool, workspace: str | None) -> None:
    """Free the disk space that Ecluse can do without.

    It deletes the /tmp and home folders of sessions that have ended, and checkpoints that are past
    their limits. It never touches a workspace, and it works on a full disk.
    """
    state = locations.state_folder()
    try:
        with closing(Store(state, settings.load().checkpoints)) as store:
            before = _free(state)
            release_spare(state)
            if history:
                _forget(store, locate(workspace)[0], yes)
            live = _open_sessions()
            store.prune(live, all_scratch=True)
            freed = max(_free(state) - before, 0)
            click.echo(f"Freed {format_size(freed >> 10 << 10)}.")
            if live:
                click.echo(f"Open sessions keep their folders until they end: {len(live)} now.")
            set_aside.mention(set_aside.moved_from(store))
    except (CheckpointError, OSError, WorkspaceError, settings.SettingsError) as error:
        raise click.ClickException(one_line(str(error))) from None


def _forget(store: Store, root: str, yes: bool) -> None:
    if not yes and sys.stdin.isatty():
        click.confirm(f"Nothing done so far in {one_line(root)} can be undone. Go on?", abort=True)
    store.history(PolicyStore().policy(root).workspace(root)).database.discard()


def _free(folder: str) -> int:
    try:
        return free_and_reserved(folder)[0]
    except FileNotFoundError:
        return 0


def _open_sessions() -> set[str]:
    """By the names of their scratch folders."""
    from ecluse.client import Client, ClientError

    if not is_listening(locations.approver_socket()):
        return set()
    try:
        with Client(approver=True) as client:
            return {Path(each.scratch).parent.name or each.id for each in client.list_sessions()}
    except ClientError as error:
        raise click.ClickException(f"{error}. Run `ecluse stop`, and then this again.") from None
