"""`ecluse policy`."""

import sys
from typing import Any

import click

from ecluse import audit, settings
from ecluse.cli.explain import styled
from ecluse.cli.policy.checking import check, schema
from ecluse.cli.policy.importing import import_
from ecluse.cli.policy.past import replay, suggest
from ecluse.cli.policy.starting import init
from ecluse.cli.policy.suites import test
from ecluse.cli.policy.trials import trials
from ecluse.policy.loading.documents import DocumentError
from ecluse.text.terminal import one_line
from ecluse.workspace.root import WorkspaceError


class _Group(click.Group):
    """Turns bad input to any subcommand into a message and exit status 1."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DocumentError as error:
            for problem in error.problems:
                click.echo(f"{styled('error', 'red')}: {one_line(str(problem))}", err=True)
            sys.exit(1)
        except (WorkspaceError, settings.SettingsError, audit.AuditError) as error:
            raise click.ClickException(one_line(str(error))) from None


@click.group(cls=_Group, commands=[init, check, schema, test, trials, replay, suggest, import_])
def command() -> None:
    """Start, check, test and try out policy files."""
