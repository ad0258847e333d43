"""Calls the hook as its agent would. No command is run: the hook only judges."""

import json
import subprocess
import tempfile
from collections.abc import Iterator

from ecluse.agents.hooks.formats import Format, protocols
from ecluse.agents.install.edits import InstallError

_PROBES = (
    ("reading a project's file is allowed", "Read", {"file_path": "README.md"}, False),
    ("`reboot` is denied", "Bash", {"command": "reboot"}, True),
)


def self_test(agent: str, hook: str) -> Iterator[str]:
    """Yields each thing that holds, and raises at the first that does not."""
    form = protocols().format_of(agent, {})
    with tempfile.TemporaryDirectory(prefix="ecluse-self-test-") as folder:
        for claim, tool, arguments, is_denied in _PROBES:
            payload = {"session_id": folder, "tool_name": tool, "tool_input": arguments}
            done = _call(hook, form, folder, payload | {"cwd": folder})
            if done.returncode or ('"deny"' in done.stdout) != is_denied:
                said = (done.stderr or done.stdout).strip()
                raise InstallError(f"the self-test failed. Expected: {claim}. Got: {said}")
            yield claim


def _call(
    hook: str, form: Format, folder: str, payload: object
) -> subprocess.CompletedProcess[str]:
    command = f"unset {form.project}; {hook}" if form.project else hook
    text = json.dumps(payload)
    return subprocess.run(
        command, shell=True, cwd=folder, input=text, text=True, capture_output=True
    )
