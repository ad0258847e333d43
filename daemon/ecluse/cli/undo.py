"""`ecluse undo`. It needs no daemon, so it also works after one has crashed."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing

import click

from ecluse import locations, settings
from ecluse.api.changes import Action, Change
from ecluse.audit import AuditError, AuditTrail, Event, Record
from ecluse.checkpoints import undo
from ecluse.checkpoints.history import History
from ecluse.checkpoints.journal import OperationState, PastOperation
from ecluse.checkpoints.model import CheckpointError, OperationFilter
from ecluse.checkpoints.store import Store
from ecluse.cli import completion
from ecluse.cli.options import locate, workspace_option
from ecluse.policy.loading.store import PolicyStore
from ecluse.text.terminal import one_line
from ecluse.workspace.root import WorkspaceError

_VERBS = {
    Action.CREATED: ("restore", "green"),
    Action.CHANGED: ("revert", "yellow"),
    Action.DELETED: ("remove", "red"),
}
_NOTES = {
    OperationState.RUNNING: "  (still running)",
    OperationState.INTERRUPTED: "  (interrupted)",
}


@click.command()
@click.argument("operation", shell_complete=completion.operations, required=False)
@click.option(
    "--session",
    shell_complete=completion.sessions,
    metavar="ID",
    help="Take back all that this session changed.",
)
@click.option("--list", "only_list", is_flag=True, help="List what can be taken back.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and stop.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
@workspace_option
def command(
    operation: str | None,
    session: str | None,
    only_list: bool,
    dry_run: bool,
    yes: bool,
    workspace: str | None,
) -> None:
    """Take back the workspace's last writing operation, or the one named.

    Files that have been edited since are left alone and named. Whatever is overwritten is kept:
    an undo is an operation too, so running `ecluse undo` again takes it back.

    Exits 0 if everything was taken back, and 1 otherwise.
    """
    if operation is not None and session is not None:
        raise click.UsageError("Give either an OPERATION or --session.")
    if "" in (operation, session):
        raise click.UsageError("The id is empty.")
    selection = OperationFilter(operation or "", session or "") if operation or session else None
    try:
        root, _ = locate(workspace)
        with closing(Store(locations.state_folder(), settings.load().checkpoints)) as store:
            history = store.history(root, PolicyStore().policy(root).places)
            if only_list:
                _list(history.operations())
            elif not _undo(history, selection, dry_run, yes):
                sys.exit(1)
    except (AuditError, CheckpointError, WorkspaceError, settings.SettingsError) as error:
        raise click.ClickException(one_line(str(error))) from None


def _undo(history: History, selection: OperationFilter | None, dry_run: bool, yes: bool) -> bool:
    """Whether nothing was refused."""
    plan = undo.plan(history, selection)
    _list(plan.operations)
    _show(plan.changes)
    _show_refused(plan.refused)
    if not plan.changes:
        click.echo("Nothing was changed." if plan.refused else "All is already as it was before.")
    if dry_run or not plan.changes:
        return not plan.refused
    if not yes and not sys.stdin.isatty():
        raise click.ClickException("Nothing was changed: no terminal to confirm on. Add --yes.")
    if not yes:
        click.confirm("Undo?", abort=True, err=True)
    with closing(AuditTrail()) as trail:
        trail.append(_audit_record(history, plan), PolicyStore().policy(history.recorder.root))
    outcome = undo.apply(history, plan)
    _show_refused(outcome.refused[len(plan.refused) :])
    if outcome.changes:
        left = len(outcome.refused)
        result = f"Undone, but for {left} refused above." if left else "Undone."
        click.echo(f"{result} To take this back: ecluse undo {plan.operation.id}")
    return not outcome.refused


def _audit_record(history: History, plan: undo.UndoPlan) -> Record:
    return Record(
        event=Event.UNDO,
        operation=plan.operation.id,
        client="ecluse undo",
        workspace=history.recorder.root,
        command=plan.operation.summary,
        detail={"changes": len(plan.changes), "refused": len(plan.refused)},
    )


def _list(operations: Sequence[PastOperation]) -> None:
    if not operations:
        click.echo("No changes are on record for this workspace.")
    for each in operations:
        operation = each.operation
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(each.time))
        session = f"session {operation.session[:8]}  " if operation.session else ""
        line = f"{operation.id}  {when}  {session}{one_line(operation.summary, 100)}"
        click.secho(line + _NOTES.get(each.state, ""), bold=True)


def _show(changes: Iterable[Change]) -> None:
    """Git's own files are many and mean nothing one by one, so they are only counted."""
    repositories: Counter[str] = Counter()
    for change in changes:
        before, inside, _ = f"/{change.path}".partition("/.git/")
        if inside:
            repositories[f"{before}{inside}"[1:]] += 1
            continue
        note = "  (another operation was running too)" if change.shared else ""
        _show_line(*_VERBS[change.action], change.path + "/" * change.is_folder + note)
    for folder, count in repositories.items():
        _show_line(*_VERBS[Action.CHANGED], f"{folder}  ({count} of git's own files)")


def _show_refused(refused: Iterable[undo.Refusal]) -> None:
    for refusal in refused:
        _show_line("refused", "magenta", f"{refusal.path}: {refusal.reason}")


def _show_line(verb: str, colour: str, text: str) -> None:
    click.echo(f"  {click.style(f'{verb:8}', fg=colour)} {one_line(text)}")
