"""`ecluse undo`."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing

import click
from msgspec import to_builtins

from ecluse import locations, settings
from ecluse.api.changes import Action, Change
from ecluse.audit import AuditError, AuditTrail, Event, Record
from ecluse.checkpoints import undo
from ecluse.checkpoints.history import History
from ecluse.checkpoints.journal import OperationState, PastOperation
from ecluse.checkpoints.model import CheckpointError, OperationFilter
from ecluse.checkpoints.review import git_folder
from ecluse.checkpoints.store import Store
from ecluse.cli import completion
from ecluse.cli.history import set_aside
from ecluse.cli.options import locate, workspace_option
from ecluse.disk.paths import between
from ecluse.disk.room import release_spare
from ecluse.policy.loading.store import PolicyStore
from ecluse.text.terminal import one_line
from ecluse.workspace.root import WorkspaceError

_JSON_VERSION = 1
_MOST_REASONS = 20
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
@click.argument("operation", shell_complete=completion.undoable, required=False)
@click.option(
    "--session",
    shell_complete=completion.sessions,
    metavar="ID",
    help="Take back all that this session changed.",
)
@click.option(
    "--since",
    shell_complete=completion.undoable,
    metavar="ID",
    help="Take back this operation and all later ones.",
)
@click.option(
    "--path",
    "-p",
    "paths",
    multiple=True,
    type=click.Path(),
    help="Take back only this file or folder. Repeat it for more.",
)
@click.option("--list", "only_list", is_flag=True, help="List what can be taken back.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and stop.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for programs.")
@click.option("--give-back", is_flag=True, help="Return what an earlier Ecluse set aside.")
@workspace_option
def command(
    operation: str | None,
    session: str | None,
    since: str | None,
    paths: tuple[str, ...],
    only_list: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    give_back: bool,
    workspace: str | None,
) -> None:
    """Take back the workspace's last change, or the operation named.

    Only what the operation itself wrote is touched. If one of its files has been edited since,
    nothing is changed unless you pick files with --path. An undo is an operation too, so running
    `ecluse undo` again takes it back.

    Exits 0 if everything was taken back, and 1 otherwise.
    """
    if operation is not None and (session is not None or since is not None):
        raise click.UsageError("Give either an OPERATION, or --session or --since.")
    if "" in (operation, session, since, *paths):
        raise click.UsageError("An id or a path is empty.")
    try:
        root, cwd = locate(workspace)
        chosen = tuple(_resolved(path, cwd) for path in paths)
        selection = OperationFilter(operation or "", session or "", since or "", chosen)
        with closing(Store(locations.state_folder(), settings.load().checkpoints)) as store:
            release_spare(locations.state_folder())
            history = store.history(PolicyStore().policy(root).workspace(root))
            if give_back:
                is_done = _give_back(set_aside.moved_from(store, root), dry_run, yes)
            elif is_done := only_list:
                _list(history.operations(), as_json)
                set_aside.mention(set_aside.moved_from(store, root))
            else:
                is_done = _undo(history, undo.plan(history, selection), dry_run, yes, as_json)
    except (AuditError, CheckpointError, WorkspaceError, settings.SettingsError) as error:
        if as_json:
            click.echo(json.dumps({"version": _JSON_VERSION, "undone": False, "error": str(error)}))
        raise click.ClickException(one_line(str(error))) from None
    sys.exit(not is_done)


def _resolved(path: str, cwd: str) -> str:
    """A link is chosen itself, and not what it leads to."""
    folder, name = os.path.split(os.path.normpath(os.path.join(cwd, path)))
    return os.path.join(os.path.realpath(folder), name)


def _undo(history: History, plan: undo.UndoPlan, dry_run: bool, yes: bool, as_json: bool) -> bool:
    """Whether nothing was refused."""
    if not as_json:
        _list(plan.operations)
        _show(plan.changes, plan.output)
        _show_reasons("left", "cyan", plan.left)
        _show_reasons("refused", "magenta", plan.refused)
    done: undo.UndoPlan | undo.UndoOutcome = plan
    if plan.changes and not dry_run:
        _confirm("Undo?", yes)
        with closing(AuditTrail()) as trail:
            trail.append(_audit_record(history, plan), PolicyStore().policy(history.root))
        done = undo.apply(history, plan)
    if as_json:
        click.echo(json.dumps(_as_json(plan, done, dry_run)))
    else:
        _show_reasons("refused", "magenta", done.refused[len(plan.refused) :])
        click.echo(_verdict(plan, done), nl=not (dry_run and plan.changes))
    return not done.refused


def _verdict(plan: undo.UndoPlan, done: undo.UndoPlan | undo.UndoOutcome) -> str:
    if done.changes and done is plan:
        return ""
    if done.changes:
        result = "Only a part was taken back." if done.refused else "Undone."
        return f"{result} To take this back: ecluse undo {plan.operation.id}"
    if not done.refused:
        return "All is already as it was before."
    has_paths = plan.operation.undoes and plan.operation.undoes.paths
    return "Nothing was changed." + " To take back only some files, add --path." * (not has_paths)


def _as_json(
    plan: undo.UndoPlan, done: undo.UndoPlan | undo.UndoOutcome, dry_run: bool
) -> dict[str, object]:
    return {
        "version": _JSON_VERSION,
        "undone": not (dry_run or done.refused),
        "id": plan.operation.id if done.changes and not dry_run else None,
        "operations": list(map(_described, plan.operations)),
        **{name: to_builtins(getattr(done, name)) for name in ("changes", "refused", "left")},
    }


def _described(past: PastOperation) -> dict[str, object]:
    operation = past.operation
    return {
        **{name: getattr(operation, name) for name in ("id", "session", "summary", "takes_back")},
        **{name: getattr(past, name) for name in ("state", "time", "undone")},
    }


def _confirm(question: str, yes: bool) -> None:
    if not yes and not sys.stdin.isatty():
        raise click.ClickException("Nothing was changed: no terminal to confirm on. Add --yes.")
    if not yes:
        click.confirm(question, abort=True, err=True)


def _give_back(moved: dict[str, str], dry_run: bool, yes: bool) -> bool:
    for place, path in moved.items():
        _show_line(*_VERBS[Action.CREATED], f"{path or '?'}  (now {place})")
    if dry_run or not moved:
        click.echo("" if moved else "Nothing is set aside from this workspace.", nl=not moved)
        return True
    _confirm("A command may have written these, and they decide what runs. Put them back?", yes)
    failures = [undo.Refusal(p, why) for p in moved if (why := set_aside.give_back(p, moved[p]))]
    _show_reasons("refused", "magenta", failures)
    return not failures


def _audit_record(history: History, plan: undo.UndoPlan) -> Record:
    return Record(
        event=Event.UNDO,
        operation=plan.operation.id,
        client="ecluse undo",
        workspace=history.root,
        command=plan.operation.summary,
        detail={"changes": len(plan.changes), "refused": len(plan.refused)},
    )


def _list(operations: Sequence[PastOperation], as_json: bool = False) -> None:
    if as_json:
        listed = list(map(_described, operations))
        click.echo(json.dumps({"version": _JSON_VERSION, "operations": listed}))
        return
    if not operations:
        click.echo("No changes are on record for this workspace.")
    for each in operations:
        operation = each.operation
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(each.time))
        session = f"session {operation.session[:8]}  " if operation.session else ""
        line = f"{operation.id}  {when}  {session}{one_line(operation.summary, 100)}"
        click.secho(line + _NOTES.get(each.state, "") + "  (undone)" * each.undone, bold=True)


def _show(changes: Iterable[Change], output: Collection[str]) -> None:
    """Git's own files and build output mean little one by one, so they are only counted."""
    counted: Counter[str] = Counter()
    for change in changes:
        if folder := git_folder(f"/{change.path}")[1:] or _holder(change.path, output):
            counted[folder] += 1
        else:
            _show_line(*_VERBS[change.action], change.path + "/" * change.is_folder)
    for folder, count in counted.items():
        what = "built or installed files" if folder in output else "of git's own files"
        _show_line(*_VERBS[Action.CHANGED], f"{folder}/  ({count} {what})")


def _holder(path: str, folders: Collection[str]) -> str:
    return next((each for each in (path, *between("", path)) if each in folders), "")


def _show_reasons(verb: str, colour: str, refusals: Sequence[undo.Refusal]) -> None:
    for refusal in refusals[:_MOST_REASONS]:
        _show_line(verb, colour, f"{refusal.path}: {refusal.reason}")
    if len(refusals) > _MOST_REASONS:
        _show_line(verb, colour, f"and {len(refusals) - _MOST_REASONS} more")


def _show_line(verb: str, colour: str, text: str) -> None:
    click.echo(f"  {click.style(f'{verb:8}', fg=colour)} {one_line(text)}")
