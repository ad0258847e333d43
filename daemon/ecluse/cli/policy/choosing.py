"""Which policy and which workspace a subcommand works on."""

import click

from ecluse.cli.options import locate
from ecluse.policy.loading.documents import DocumentError
from ecluse.policy.model import Policy
from ecluse.workspace.root import WorkspaceError

organisation_option = click.option(
    "--organisation",
    "--org",
    multiple=True,
    type=click.Path(),
    help="A file to use in place of this machine's organisation policy. Repeatable.",
)
user_option = click.option(
    "--user",
    "--policy",
    "user",
    multiple=True,
    type=click.Path(),
    help="A file to use in place of your own policy. Repeatable.",
)


def workspace_if_any(workspace: str | None) -> str:
    """The workspace, if there is one: policy can be checked from the home folder too."""
    try:
        return locate(workspace)[0]
    except WorkspaceError:
        if workspace:
            raise
        return ""


def sound(policy: Policy) -> Policy:
    if policy.broken:
        raise DocumentError(*policy.broken)
    return policy
