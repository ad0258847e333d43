"""The TypeScript client against the real daemon."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.daemon import daemon  # noqa: F401

CLIENT = Path(__file__).parents[2] / "examples/typescript/dist/client.js"


@pytest.mark.skipif(not CLIENT.exists(), reason="run `npm ci && npm run build` in its folder")
def test_it_shows_a_request_answers_it_and_streams_the_command(daemon):  # noqa: F811
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])

    def client(command, typed):
        return subprocess.run(
            ["node", CLIENT, command],
            input=typed,
            env=daemon.environment | {"PATH": path},
            cwd=daemon.workspace,
            capture_output=True,
            text=True,
        )

    accepted = client("touch yes; echo out; echo err >&2; exit 3", "y\n")
    assert (accepted.returncode, accepted.stdout) == (3, "out\n"), accepted.stderr
    assert accepted.stderr.startswith("Request: touch yes")
    assert accepted.stderr.endswith("err\n")
    rejected = client("touch no # \x1b[2J", "n\n")
    assert rejected.returncode == 126
    assert "\x1b" not in rejected.stderr
    assert os.listdir(daemon.workspace) == ["yes"]
