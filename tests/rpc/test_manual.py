"""The examples in the manual run as they are written, and print what they say."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def blocks(language):
    return [
        pytest.param(code, id=f"{page}-{number}")
        for page in ("api.md", "files.md")
        for number, code in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.S | re.M)
        )
    ]


def printed(daemon, *argv):
    place = {"env": daemon.environment, "cwd": daemon.workspace}
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60, **place)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("code", blocks("python"))
def test_each_print_gives_what_its_comment_says(daemon, code):
    promised = re.findall(r"print\(.*\)  # (.*)", code)
    lines = printed(daemon, sys.executable, "-c", code).splitlines()
    assert promised
    assert [line for line in lines if line] == promised


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl")
@pytest.mark.parametrize("code", blocks("console"))
def test_each_command_prints_the_lines_that_follow_it(daemon, code):
    for step in re.split(r"^\$ ", code.replace("\\\n", ""), flags=re.M)[1:]:
        command, *promised = step.splitlines()
        assert set(promised) <= set(printed(daemon, "bash", "-c", command).splitlines())
