"""Random changes to random trees are undone exactly, also after a kill at any moment."""

import itertools
import multiprocessing
import os
import signal
import sys
from random import Random

import pytest

from tests.support.checkpoints import actions, difference
from tests.support.random_trees import scramble

SEEDS = int(os.environ.get("ECLUSE_TEST_SEEDS", "12"))

# The calls into the kernel and SQLite after which the disk may be in another state.
MOMENTS = {"chmod", "fchmod", "mkdir", "rmdir", "unlink", "replace", "symlink", "mkfifo", "open"}
MOMENTS |= {"writelines", "commit", "executescript", "execute"}


def is_killed(project, work, fatal):
    """Does the work in a process that gets SIGKILL at its `fatal` moment, if it has that many.

    A timer would mostly miss the short moments that matter.
    """
    moments = itertools.count()

    def count(frame, event, function):
        if event == "c_return" and function.__name__ in MOMENTS and next(moments) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def victim():
        sys.setprofile(count)
        work()

    project.restart()
    process = multiprocessing.get_context("fork").Process(target=victim)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_changes_are_listed_undone_and_redone(project, seed):
    random = Random(seed)
    scramble(project.root, random, 30)
    pictures, operations = [project.picture()], []
    for _ in range(3):
        if random.random() < 0.3:
            project.restart()
        checkpoint = project.begin()
        scramble(project.root, random, 10)
        changes = actions(checkpoint.finish().changes)
        pictures.append(project.picture())
        assert changes == difference(*pictures[-2:])
        operations.append(project.last)

    assert (project.undo(session="one"), project.picture()) == ({}, pictures[0])
    assert (project.undo(), project.picture()) == ({}, pictures[-1])
    for operation, picture in reversed(list(zip(operations, pictures, strict=False))):
        assert (project.undo(operation), project.picture()) == ({}, picture)


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_a_killed_checkpoint_leaves_a_store_that_works(project, seed):
    random = Random(seed)
    scramble(project.root, random, 30)
    before = project.picture()
    fatal = 0
    while is_killed(project, lambda: project.begin().finish(), fatal):
        fatal += random.randrange(1, 20 + fatal)
    checkpoint = project.begin()
    scramble(project.root, random, 10)
    checkpoint.finish()
    assert (project.undo(), project.picture()) == ({}, before)


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_a_killed_undo_is_carried_on(project, seed):
    random = Random(seed)
    scramble(project.root, random, 30)
    before = project.picture()
    checkpoint = project.begin()
    scramble(project.root, random, 20)
    checkpoint.finish()
    operation, fatal = project.last, 0

    while is_killed(project, lambda: project.undo(operation), fatal):
        fatal += random.randrange(1, 200)
    assert project.picture() == before


def test_a_plain_undo_carries_on_one_that_was_killed(project):
    project.sh("echo 1 | tee {1..9}")
    before = project.picture()
    project.run("rm *")
    project.run("touch later")
    first = project.history.operations()[-1].operation.id
    fatal = 0
    while len(os.listdir(project.root)) < 3:
        fatal += 30
        assert is_killed(project, lambda: project.undo(first), fatal)
    assert project.undo() == {}
    assert project.picture().keys() == before.keys() | {"later"}
