"""The whole decision in process, from a command's text to its verdict."""

import gc
from contextlib import chdir, suppress
from statistics import median

import bashlex

from ecluse.policy.judge import judge
from ecluse.workspace.model import Workspace
from ecluse_classifiers.programs import BUILT_IN
from tests.benchmarks import installation
from tests.benchmarks.measuring import COMPARISON, compared, outruns, p99, samples

HEADER = COMPARISON


def rows(inputs):
    project = inputs.project
    situation, policy = project.situation("contained"), project.policy
    calls = [lambda command: judge(command, situation, policy), parse]
    if installation.NAH.exists():
        from nah.hook import handle_bash

        calls.append(lambda command: handle_bash({"command": command}))
    Workspace.watches = True  # as in the daemon
    BUILT_IN.load_all()
    with chdir(project.workspace):
        samples(["git status"], *calls)
        gc.freeze()
        ours, parser, *nah = samples(inputs.commands, *calls)
    what = f"Median of {len(ours):,} commands"
    yield compared(what, median(ours), "`bashlex.parse`", median(parser), 0.45)
    yield compared("99th percentile", p99(ours), "`bashlex.parse`", p99(parser), 0.75)
    yield outruns("Median", median(ours), "nah", median(*nah) if nah else None, 5)


def parse(command):
    with suppress(Exception):  # it gives up on some commands, in many ways
        bashlex.parse(command)
