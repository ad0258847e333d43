"""`ecluse policy trials`: what the rules with `enforce = false` would have stopped."""

import json
from collections import Counter
from typing import Any

import click

from ecluse import audit
from ecluse.api.verdict import Decision
from ecluse.audit import Event, Query, Record
from ecluse.cli.log import moment
from ecluse.policy.loading.store import PolicyStore
from ecluse.text.terminal import one_line

_EXAMPLES_SHOWN = 5


@click.command()
@click.option("--since", callback=moment, metavar="WHEN", help="An age (2h, 7d), or a date.")
@click.option("--all", "show_all", is_flag=True, help="List every command.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each rule.")
def trials(since: float | None, show_all: bool, as_json: bool) -> None:
    """Show what the rules with `enforce = false` would have stopped, from the audit trail."""
    on_trial = (rule for rule in PolicyStore().policy().rules if rule.is_trial)
    by_rule: dict[tuple[str, str], list[Record]] = {(r.tier, r.id): [] for r in on_trial}
    for entry in audit.read_entries(Query(events=(Event.TRIAL,), since=since or 0)):
        if not entry.record.detail.get("check"):  # nothing was going to run
            by_rule.setdefault((entry.record.tier, entry.record.rule), []).append(entry.record)
    if not by_rule and not as_json:
        click.echo("No rule is on trial. Give one `enforce = false`.")
    for (tier, rule), records in sorted(by_rule.items(), key=lambda item: -len(item[1])):
        report = {"tier": tier, "rule": rule, **_summary(records)}
        click.echo(json.dumps(report) if as_json else _text(report, show_all))


def _summary(records: list[Record]) -> dict[str, Any]:
    commands = Counter(record.command for record in records).most_common()
    return {
        "refused": sum(record.verdict == Decision.DENY for record in records),
        "asked": sum(record.verdict == Decision.ASK for record in records),
        "stopped_anyway": sum(record.detail.get("actual") == Decision.DENY for record in records),
        "workspaces": sorted({record.workspace for record in records}),
        "commands": [{"command": command, "count": count} for command, count in commands],
    }


def _text(report: dict[str, Any], show_all: bool) -> str:
    name, commands = one_line(f"{report['tier']} rule {report['rule']}"), report["commands"]
    if not commands:
        return f"{name}: would have stopped nothing"
    heading = f"{name}: would have refused {report['refused']} and asked about {report['asked']}"
    if report["stopped_anyway"]:
        heading += f"; {report['stopped_anyway']} were refused anyway"
    shown = commands if show_all else commands[:_EXAMPLES_SHOWN]
    lines = [f"  {each['count']:>5}  {one_line(each['command'], 110)}" for each in shown]
    if len(commands) > len(shown):
        lines.append(f"         and {len(commands) - len(shown)} others")
    return "\n".join([heading, *lines])
