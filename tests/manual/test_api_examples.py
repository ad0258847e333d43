"""The API's examples run as they are written, and print what they say."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support import manual


def blocks(language):
    return [code for _, code in manual.blocks("api", language)]


def printed(daemon, *argv):
    place = {"env": daemon.environment, "cwd": daemon.workspace}
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60, **place)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("code", blocks("python"), ids=len)
def test_each_print_gives_what_its_comment_says(daemon, code):
    promised = re.findall(r"print\(.*\)  # (.*)", code)
    lines = printed(daemon, sys.executable, "-c", code).splitlines()
    assert promised
    assert [line for line in lines if line] == promised


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl")
@pytest.mark.parametrize("code", blocks("console"), ids=len)
def test_each_command_prints_the_lines_that_follow_it(daemon, code):
    for command, promised in manual.steps(code):
        lines = printed(daemon, "bash", "-c", command).splitlines()
        assert set(promised.splitlines()) <= set(lines)
