"""Calls the hook as its agent would. No command is run: the hook only judges."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress

from ecluse.agents.hooks.formats import protocols
from ecluse.agents.install.edits import InstallError

_PROBES = (
    ("reading a project's file is allowed", "Read", {"file_path": "README.md"}, False),
    ("`reboot` is denied", "Bash", {"command": "reboot"}, True),
)


def self_test(agent: str, hook: str) -> Iterator[str]:
    """Yields each thing that holds, and raises at the first that does not."""
    project = protocols().format_of(agent, {}).project
    environment = {name: value for name, value in os.environ.items() if name != project}
    with tempfile.TemporaryDirectory(prefix="ecluse-self-test-") as folder:
        for claim, tool, arguments, is_denied in _PROBES:
            done = subprocess.run(
                ["/bin/sh", "-c", hook],
                input=json.dumps({"cwd": folder, "tool_name": tool, "tool_input": arguments}),
                cwd=folder,
                env=environment,
                capture_output=True,
                text=True,
            )
            if done.returncode or ('"deny"' in done.stdout) != is_denied:
                said = (done.stderr or done.stdout).strip()
                raise InstallError(f"the self-test failed. Expected: {claim}. Got: {said}")
            yield claim
        _close_session(os.path.realpath(folder))


def _close_session(workspace: str) -> None:
    from ecluse.client import Client, ClientError

    with suppress(ClientError), Client(approver=True) as client:
        for session in client.list_sessions():
            if session.workspace == workspace:
                client.close_session(session.id)
