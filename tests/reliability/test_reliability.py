import subprocess
import sys
from pathlib import Path

import pytest

from ecluse.api.jobs import Level
from ecluse.sandbox.levels import detect_level
from tests.reliability.__main__ import SCENARIOS


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_short_form(scenario):
    level, problem = detect_level()
    if level is not Level.FULL:
        pytest.skip(f"needs the full sandbox: {problem}")
    # In a process of its own, since it adopts orphans.
    script = [sys.executable, "-m", "tests.reliability", "--short", scenario]
    done = subprocess.run(script, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
