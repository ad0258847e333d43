import json
import os
import pty
import subprocess
import sys

import pytest

from ecluse.audit import Event, Query, read_entries
from tests.support.checkpoints import project  # noqa: F401


@pytest.fixture
def ecluse_undo(project):  # noqa: F811
    def run(*arguments, stdin=subprocess.DEVNULL):
        environment = {"HOME": project.folder / "home", "XDG_STATE_HOME": project.state.parent}
        program = [sys.executable, "-c", "from ecluse.cli.main import main; main()", "undo"]
        done = subprocess.run(
            [*program, *arguments],
            cwd=project.root,
            env=environment,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return done.returncode, done.stdout

    project.sh("echo 1 | tee a b")
    project.run("rm a; echo 2 > b; touch $'c\\e[2J'")
    run.project = project
    return run


def test_lists_undoes_and_records(ecluse_undo):
    status, output = ecluse_undo("--yes")
    assert status == 0
    assert output.splitlines()[1:4] == ["  restore  a", "  revert   b", "  remove   c\\x1b[2J"]
    assert ecluse_undo.project.sh("cat *") == "1\n1\n"
    (entry,) = read_entries(Query(), str(ecluse_undo.project.state / "audit.db"))
    assert (entry.record.event, entry.record.operation) == (Event.UNDO, output.split()[-1])
    assert ecluse_undo("--yes", output.split()[-1])[0] == 0
    assert ecluse_undo.project.sh("cat *") == "2\n"


def test_names_what_it_refuses(ecluse_undo):
    ecluse_undo.project.sh("echo mine > b")
    status, output = ecluse_undo("--yes", "--session", "one")
    assert status == 1
    assert "refused  b: edited since" in output
    assert "Undone" not in output and ecluse_undo.project.sh("cat *") == "mine\n"
    status, output = ecluse_undo("--yes", "--json", "--path", "a")
    told = json.loads(output)
    assert (status, told["undone"], [each["path"] for each in told["changes"]]) == (0, True, ["a"])
    assert ecluse_undo.project.sh("cat *") == "1\nmine\n"
    listed = json.loads(ecluse_undo("--list", "--json")[1])["operations"]
    assert [each["id"] for each in listed] == [told["id"], told["operations"][0]["id"]]


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        ([], 1, "Add --yes"),
        (["--dry-run", "--yes"], 0, "restore  a"),
        (["--list"], 0, "session one  a test"),
        (["nonsense", "--yes"], 1, "No operation 'nonsense'"),
        (["", "--yes"], 2, "empty"),
    ],
)
def test_changes_nothing(ecluse_undo, arguments, status, text):
    before = ecluse_undo.project.picture()
    got, output = ecluse_undo(*arguments)
    assert (got, text in output) == (status, True), output
    assert ecluse_undo.project.picture() == before


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"\n", 1)])
def test_asks_on_a_terminal(ecluse_undo, answer, status):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    assert ecluse_undo(stdin=terminal)[0] == status
    os.close(keyboard)
    os.close(terminal)
    assert (ecluse_undo.project.root / "a").exists() == (status == 0)
