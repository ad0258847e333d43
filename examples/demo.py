"""Starts a daemon in a scratch home, and shows one command run, one asked about and one banned.

Every command is aimed at the scratch folder, so none could do harm even if Ecluse let it through.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from ecluse.cli.explain import explain
from ecluse.client import Chunk, Client, Decided, Finished, Mode, Permit, Waiting, ensure_daemon
from ecluse.sandbox.mounts.scratch import remove_tree

POLICY = """\
version = 1

[[ban]]
id = "no-push"
command = "git push"
reason = "Releases go through CI."
instead = "Open a pull request."
"""


def show(title: str, command: str, session_id: str) -> None:
    """The agent sends the command, and the approver answers if it is asked."""
    click.secho(f"\n{title}", bold=True)
    with Client() as agent, Client(approver=True) as approver:
        for event in agent.execute(session_id, command):
            match event:
                case Decided():
                    click.echo(explain(command, event.verdict))
                case Waiting():
                    [request] = approver.list_requests()
                    click.echo(f"The approver is asked: {request.summary}")
                    click.echo(f"If accepted: {' '.join(request.grants)}")
                    click.echo("The demo accepts for you.")
                    approver.answer_request(request.id, accept=True)
                case Chunk():
                    click.echo(event.data, nl=False)
                case Finished():
                    changes = [f"{change.action} {change.path}" for change in event.changes.paths]
                    click.echo(f"Exit status {event.outcome.status}; {', '.join(changes)}.")
                case Permit(granted=False):
                    click.echo("Nothing ran.")


def main() -> None:
    scratch = Path(tempfile.mkdtemp(prefix="ecluse-demo-"))
    workspace, config = scratch / "project", scratch / "home/.config/ecluse"
    for folder in (workspace / "drafts", config):
        folder.mkdir(parents=True)
    (workspace / "drafts/old.txt").write_text("An old draft.\n")
    (config / "policy.toml").write_text(POLICY)
    path = os.environ.get("PATH", os.defpath)
    os.environ.clear()
    os.environ.update(PATH=path, HOME=str(scratch / "home"), GIT_CEILING_DIRECTORIES=str(scratch))
    try:
        ensure_daemon()
        with Client(approver=True) as approver:
            session = approver.open_session(str(workspace), Mode.AUTO, client="demo")
            level = approver.get_status().level
        click.echo(f"A session in the auto mode, in {workspace} (sandbox: {level}).")
        show("1. An edit inside the workspace runs.", "echo hi > a.txt && cat a.txt", session.id)
        show("2. A recursive delete is asked about.", "rm -rf drafts", session.id)
        show("3. A banned command is refused, in any spelling.", "env git -C . push", session.id)
    finally:
        click.echo("\nThe daemon: ", nl=False)
        subprocess.run([sys.executable, "-m", "ecluse", "stop"], check=False)
        remove_tree(str(scratch))


if __name__ == "__main__":
    main()
