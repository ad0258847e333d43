"""Calls the hook as its agent would. The only command that runs is an `echo`."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress

from ecluse.agents.hooks.formats import protocols
from ecluse.agents.install.edits import InstallError

_DENIED = "reboot"
_PROBE = "echo ecluse"


def self_test(agent: str, hook: str, wraps: bool) -> Iterator[str]:
    """Yields each thing that holds, and raises at the first that does not."""
    form = protocols().formats[agent]
    environment = {name: value for name, value in os.environ.items() if name != form.project}
    with tempfile.TemporaryDirectory(prefix="ecluse-self-test-") as folder:

        def run(command: str, given: str = "") -> subprocess.CompletedProcess[str]:
            argv = ["/bin/sh", "-c", command]
            return subprocess.run(
                argv, input=given, cwd=folder, env=environment, capture_output=True, text=True
            )

        def call(tool: str, **arguments: str) -> subprocess.CompletedProcess[str]:
            payload = {"cwd": folder, "tool_name": tool, "tool_input": arguments}
            return run(hook, json.dumps({form.marker: tool} | payload))

        try:
            done = call("Read", file_path="README.md")
            yield _holds("reading a project's file is allowed", '"deny"' not in done.stdout, done)
            done = call("Bash", command=_DENIED)
            yield _holds(f"`{_DENIED}` is denied", '"deny"' in done.stdout, done)
            if wraps and form.rewrite:
                done = call(form.rewrite.tools[0], command=_PROBE)
                # In a mode that asks about it, the person's answer is not ours to give.
                if found := re.search(
                    r'"command":("(?:[^"\\]|\\.)*? run (?:[^"\\]|\\.)*")', done.stdout
                ):
                    done = run(json.loads(found[1]))
                    yield _holds(
                        "a command runs through the daemon", done.stdout == "ecluse\n", done
                    )
        finally:
            _close_session(os.path.realpath(folder))


def _holds(claim: str, is_true: bool, done: subprocess.CompletedProcess[str]) -> str:
    if done.returncode or not is_true:
        said = (done.stderr or done.stdout).strip()
        raise InstallError(f"the self-test failed. Expected: {claim}. Got: {said}")
    return claim


def _close_session(workspace: str) -> None:
    from ecluse.client import Client, ClientError

    with suppress(ClientError), Client(approver=True) as client:
        for session in client.list_sessions():
            if session.workspace == workspace:
                client.close_session(session.id)
