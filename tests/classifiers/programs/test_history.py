"""A verdict follows from the command alone, whatever was judged before it."""

import random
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
