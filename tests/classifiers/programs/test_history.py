"""A verdict follows from the command alone, whatever was judged before it."""

import json
import os
import random
import subprocess
import sys
import tomllib

import pytest
from msgspec import structs

from ecluse_classifiers import analyse
from ecluse_classifiers.context import Context
from ecluse_classifiers.programs.catalogue import Catalogue, built_in_entries

EXAMPLES = [
    command
    for _, text in built_in_entries()
    for commands in tomllib.loads(text).get("examples", {}).values()
    for command in commands
]


def unused_catalogue(index=Catalogue()._index):  # noqa: B008
    """As in a new process. Only the index of the files' text is shared, to save time."""
    catalogue = Catalogue()
    catalogue._index = index
    return catalogue


@pytest.mark.parametrize(
    "command", ["npm ls; npm pkg set version=2.0.0", "git shortlog -n --output=../x"]
)
def test_a_reader_does_not_lend_its_verdict(command, shared_project):
    assert shared_project.labels(command) != {"read"}


def test_an_entrys_own_option_beats_an_inherited_one_under_any_key():
    text = """version = 1
        [_base]
        values = "-a"
        switches = "-b"
        options.-c = { value = "write" }
        [mine]
        like = "_base"
        switches = "-a -c"
        values = "-b"
    """
    options = Catalogue().extended([("mine.toml", text)]).entry("mine").options
    assert [options[name].roles for name in ("-a", "-b", "-c")] == [(), ("text",), ()]


def test_every_example_is_judged_alike_first_and_after_all_others(shared_project):
    context: Context = shared_project.policy.context(shared_project.situation("plan"))

    def judged(command, catalogue):
        return analyse(command, structs.replace(context, programs=catalogue))

    first = {command: judged(command, unused_catalogue()) for command in EXAMPLES}
    shuffled = random.Random(0).sample(EXAMPLES, len(EXAMPLES))
    for order in (shuffled, shuffled[::-1]):  # so each pair comes in both orders
        catalogue = unused_catalogue()
        assert [text for text in order if judged(text, catalogue) != first[text]] == []


#: Prints a digest of each command's analysis. With "first", each is judged in a process of its own,
#: forked from one that has judged nothing.
JUDGE = """
import hashlib, json, os, sys
from ecluse_classifiers import analyse
from ecluse_classifiers.context import Context
from ecluse_classifiers.evaluate import interpreter
from ecluse_classifiers.places import Places
from ecluse_classifiers.programs.catalogue import COMPLETE

context = Context(workspace="/srv/app", cwd="/srv/app", places=Places(home="/home/dev"))
COMPLETE.names()

def report(command):
    found = analyse(command, context)
    facts = sorted(map(repr, (*found.findings, *found.paths, *found.uses)))
    os.write(1, hashlib.sha1(repr(facts).encode()).hexdigest().encode() + b" ")

for command in json.load(sys.stdin):
    if sys.argv[1] != "first":
        report(command)
    elif child := os.fork():
        os.waitpid(child, 0)
    else:
        report(command)
        os._exit(0)
"""


def test_examples_are_judged_alike_in_a_new_process_and_after_all_others():
    """Caches outside the catalogue count too. `ECLUSE_EXAMPLES=all` takes every example."""

    def digests(when, commands):
        argv = [sys.executable, "-c", JUDGE, when]
        output = subprocess.check_output(argv, input=json.dumps(commands), text=True)
        return dict(zip(commands, output.split(), strict=True))

    chosen = EXAMPLES if os.environ.get("ECLUSE_EXAMPLES") == "all" else sorted(EXAMPLES)[::25]
    later = digests("later", EXAMPLES + chosen)
    assert [text for text, got in digests("first", chosen).items() if got != later[text]] == []
