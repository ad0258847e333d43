"""`ecluse log`. It needs no daemon."""

import json
import sys
import time
from collections import deque
from contextlib import closing, suppress
from datetime import datetime
from typing import Any

import click
import msgspec

from ecluse import audit, locations
from ecluse.api.verdict import Decision
from ecluse.audit import Answer, AuditError, Entry, Event, Query, Record, wording
from ecluse.audit.export.sending import catch_up
from ecluse.checkpoints.model import CheckpointError, OperationFilter
from ecluse.checkpoints.store import Store
from ecluse.cli import completion
from ecluse.cli.choice import OneOf
from ecluse.cli.explain import COLOURS, styled
from ecluse.limits import LimitError, parse_duration
from ecluse.policy.loading.store import PolicyStore
from ecluse.text.diffs import DIFF_COLOURS
from ecluse.text.terminal import one_line, visible
from ecluse_classifiers.analysis import Flag

_SHOWN_ON_A_TERMINAL = 50
_COLOURS = {str(word): colour for word, colour in COLOURS.items()}
_COLOURS |= {Answer.ACCEPTED: "green", Answer.REJECTED: "red"}


def moment(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.strip()).timestamp()
    try:
        return time.time() - parse_duration(text)
    except LimitError:
        raise click.BadParameter("give an age such as 2h or 7d, or 2031-01-31[T14:00]") from None


@click.command()
@click.argument("id", required=False)
@click.option(
    "--session", shell_complete=completion.sessions, metavar="ID", help="Only this session."
)
@click.option(
    "--operation", shell_complete=completion.operations, metavar="ID", help="Only this operation."
)
@click.option("--workspace", type=click.Path(resolve_path=True), help="Only in or below here.")
@click.option(
    "--event", "events", multiple=True, type=OneOf("event", Event), help="Only these events."
)
@click.option(
    "--verdict", "verdicts", multiple=True, type=OneOf("verdict", Decision), help="Only these."
)
@click.option(
    "--flag", type=OneOf("flag", Flag), metavar="FLAG", help="Only with this flag: git-push."
)
@click.option("--rule", metavar="ID", help="Only what this rule decided.")
@click.option("--grep", "text", help="Only with this text, in any letter case.")
@click.option("--since", callback=moment, metavar="WHEN", help="An age (2h, 7d), or a date.")
@click.option("--until", callback=moment, metavar="WHEN", help="Likewise.")
@click.option("--after", type=click.IntRange(0, 1 << 62), metavar="N", help="After entry N.")
@click.option("-n", "--last", type=click.IntRange(0, sys.maxsize), metavar="N", help="The last N.")
@click.option("-f", "--follow", is_flag=True, help="Go on to show entries as they come.")
@click.option("--json", "as_json", is_flag=True, help="Export as JSON Lines.")
@click.option("--verify", is_flag=True, help="Check the whole hash chain; exit 1 if it is broken.")
@click.option("--diff", is_flag=True, help="Show what ID, or the last operation, changed.")
@click.option("--export", is_flag=True, help="Send what is new to the policy's destinations.")
def command(
    last: int | None,
    follow: bool,
    as_json: bool,
    verify: bool,
    diff: bool,
    export: bool,
    **filters: Any,
) -> None:
    """Show the audit trail: every decision, answer and outcome.

    ID is a session or an operation, or the start of one's id.
    """
    if verify + diff + follow > 1 or (diff and as_json):
        raise click.UsageError("Choose one of --verify, --diff and --follow; a diff is not JSON.")
    query = Query(**{name: value for name, value in filters.items() if value is not None})
    if export and (verify or diff or follow or as_json or last is not None or query != Query()):
        raise click.UsageError("--export sends every entry, and goes with no other option.")
    try:
        if export:
            _export()
        elif verify:
            _verify(as_json)
        elif diff:
            _show_diff(query)
        else:
            _show(query, last, follow, as_json)
    except (AuditError, CheckpointError) as error:
        raise click.ClickException(one_line(str(error))) from error


def _show(query: Query, last: int | None, follow: bool, as_json: bool) -> None:
    is_watched = (follow or sys.stdout.isatty()) and not as_json
    if last is None and is_watched and query == Query():
        last = _SHOWN_ON_A_TERMINAL
        if not follow:
            click.echo(f"At most the last {last} entries; -n shows more.", err=True)
    if follow:
        with suppress(KeyboardInterrupt):
            for entry in audit.follow_entries(query, last=last):
                click.echo(wording.as_json(entry) if as_json else _line(entry))
    elif as_json:
        sys.stdout.writelines(
            f"{wording.as_json(entry)}\n" for entry in audit.read_entries(query, last=last)
        )
    else:
        for entry in audit.read_entries(query, last=last):
            click.echo(_line(entry))


def _line(entry: Entry) -> str:
    record = entry.record
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.time))
    word = wording.word(record)
    label = styled(f"{word:<10}", _COLOURS[word]) if word in _COLOURS else f"{one_line(word):<10}"
    ids = one_line(f"{record.session[:8]:<8} {record.operation[:8]:<8}")
    return f"{when} {ids} {label} {wording.particulars(record)}".rstrip()


def _export() -> None:
    policy = PolicyStore().policy()
    if not policy.exports:
        cause = policy.broken[0] if policy.broken else "The policy has no [[export]] table."
        raise click.ClickException(one_line(str(cause)))
    failed = False
    for destination in policy.exports:
        try:
            count = catch_up(destination, audit.default_path())
            click.echo(f"Sent {count} entries to {one_line(destination.title)}.")
        except AuditError as error:
            click.echo(one_line(str(error)), err=True)
            failed = True
    sys.exit(failed)


def _verify(as_json: bool) -> None:
    result = audit.verify()
    if as_json:
        click.echo(json.dumps(msgspec.to_builtins(result) | {"last": result.last._asdict()}))
    elif result.problems:
        click.echo("\n".join([styled("The chain is broken.", "red"), *result.problems[:100]]))
    elif result.entries:
        click.echo(f"The chain of {result.entries} entries is intact.")
        click.echo(f"Entry {result.last.number} has the hash {result.last.hash}.")
    else:
        click.echo("Nothing has been recorded yet.")
    sys.exit(bool(result.problems))


def _show_diff(query: Query) -> None:
    selection, record = _select(query)
    with closing(Store(locations.state_folder())) as store:
        history = store.history(PolicyStore().policy().workspace(_top_workspace(record)))
        text = history.diff(selection, secret_files=True)
    if not text:
        click.echo("It changed nothing, or its checkpoints are no longer kept.", err=True)
    for line in visible(text).splitlines():
        colour = DIFF_COLOURS.get(line[:1])
        click.echo(styled(line, colour) if colour else line)


def _select(query: Query) -> tuple[OperationFilter, Record]:
    """The one operation or session that an id stands for, and its first record."""
    wanted = query.operation or query.id or query.session
    if not wanted:
        return _last_change(query)
    found: dict[OperationFilter, Record] = {}
    for entry in audit.read_entries(query):
        record = entry.record
        if query.operation or (query.id and record.operation.startswith(query.id)):
            found.setdefault(OperationFilter(operation=record.operation), record)
        else:
            found.setdefault(OperationFilter(session=record.session), record)
    if len(found) != 1:
        count = "Several ids start" if found else "No id in the audit trail starts"
        raise click.ClickException(f"{count} with {one_line(wanted)}.")
    return found.popitem()


def _last_change(query: Query) -> tuple[OperationFilter, Record]:
    outcomes = audit.read_entries(msgspec.structs.replace(query, events=(Event.OUTCOME,)))
    for entry in deque((each for each in outcomes if each.record.targets), maxlen=1):
        return OperationFilter(operation=entry.record.operation), entry.record
    raise click.ClickException("No operation in the audit trail changed a file.")


def _top_workspace(record: Record) -> str:
    """A sub-agent's checkpoints are kept with its top session's."""
    for entry in audit.read_entries(Query(events=(Event.OPENED,), session=record.session), last=1):
        return str(entry.record.detail.get("top_workspace") or record.workspace)
    return record.workspace
