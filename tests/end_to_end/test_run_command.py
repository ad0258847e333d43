"""`ecluse run`, as a person or a script uses it."""

import os
import select
import signal
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from ecluse.client import Mode
from tests.support.calls import ban, is_running
from tests.support.daemon import ECLUSE, Daemon, eventually


@contextmanager
def on_a_terminal(daemon, *arguments):
    """Yields the process, and a function that awaits some words and types a line."""
    ours, theirs = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen(
        # A test run that was started in the background ignores Ctrl-C, and would hand that down.
        ["env", "--default-signal=INT", *ECLUSE, "run", *arguments],
        env=daemon.environment,
        cwd=daemon.workspace,
        **streams,
    )

    def converse(words, line=""):
        shown = b""
        while words.encode() not in shown:
            assert select.select([ours], [], [], 30)[0], shown
            shown += os.read(ours, 4096)
        os.write(ours, line.encode())
        return shown.decode()

    try:
        yield process, converse
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_it_starts_a_daemon_that_other_clients_do_not_depend_on(tmp_path):
    machine = Daemon(tmp_path)
    machine.organisation(ban("ls"))
    try:
        assert machine.cli("run", "--mode", "auto", "ls").returncode == 126
        del machine.environment["ECLUSE_ORG_POLICY"]
        assert machine.cli("run", "--mode", "skip", "--disposable", "ls").returncode == 0
    finally:
        assert machine.cli("stop").stdout == "Stopped.\n"
    assert machine.cli("status").returncode == 3


def test_it_passes_on_input_output_and_status(daemon):
    done = daemon.cli("run", "--mode", "auto", "cat > a.txt && cat a.txt; exit 3", input="hi\n")
    assert (done.stdout, done.returncode) == ("hi\n", 3)
    assert "created a.txt" in done.stderr
    assert (daemon.workspace / "a.txt").read_text() == "hi\n"


def test_after_two_dashes_the_words_are_a_programs_arguments(daemon):
    daemon.approver.set_default_mode(Mode.AUTO)
    for options in ([], ["--timeout", "20"]):
        assert daemon.cli("run", *options, "--", "echo", "-n", "a  $b;").stdout == "a  $b;"
    for unquoted in (["ls", "-la"], ["echo", "hi"]):
        done = daemon.cli("run", *unquoted)
        assert (done.returncode, "Quote the command" in done.stderr) == (125, True)


def test_each_run_has_its_own_session_and_an_empty_tmp_in_a_warm_sandbox(daemon):
    def sandbox_of(command):
        done = daemon.cli("run", f"{command}; python3 which.py")
        assert (done.returncode, daemon.approver.list_sessions()) == (0, ()), done.stderr
        return done.stdout

    (daemon.workspace / "which.py").write_text("import os; print(os.stat('/tmp').st_ino)")
    daemon.approver.set_default_mode(Mode.CONTAINED)
    left = f"/tmp/{uuid.uuid4().hex}"
    first = sandbox_of("true")
    assert sandbox_of("touch a") == sandbox_of(f"touch {left}") == first
    assert sandbox_of(f"test -e {left} && exit 1") != first
    daemon.approver.set_default_mode(Mode.PLAN)
    assert daemon.cli("run", "touch b").returncode == 126


def test_a_further_folder_can_be_changed(daemon, tmp_path):
    (tmp_path / "lib").mkdir()
    daemon.cli("run", "--mode", "auto", "--add-dir", "../lib", "touch ../lib/a")
    assert (tmp_path / "lib/a").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--mode", "auto", "git push"], 126, "no approver is attached"),
        (["--mode", "auto", "echo 'a"], 126, "unparsed"),
        (["--mode", "skip", "true"], 126, "--disposable"),
        (["--mode", "auto", "--timeout", "0.1", "sleep 20"], 124, "time"),
        (["--memory", "lots", "true"], 125, "not a size"),
        (["--workspace", "absent", "true"], 125, "does not exist"),
        (["--grant", "all", "true"], 125, "all"),
        (["--mode", "bold", "true"], 125, "bold"),
    ],
)
def test_its_own_statuses(daemon, arguments, status, words):
    done = daemon.cli("run", *arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr


def test_closed_streams_are_empty_and_scratch_files_are_placed(daemon):
    path = f"/tmp/{uuid.uuid4().hex}"
    command = f"cat; echo hi | tee {path}"
    done = daemon.cli("run", "--mode", "auto", command, preexec_fn=lambda: os.closerange(0, 2))
    assert done.returncode == 0
    [line] = [line for line in done.stderr.splitlines() if "really" in line]
    assert Path(line.rpartition("really ")[2]).read_text() == "hi\n"


def test_without_a_terminal_an_attached_approver_answers(daemon):
    with daemon.answering():
        assert daemon.cli("run", "echo hi").stdout == "hi\n"


def test_it_asks_on_the_terminal_which_is_then_the_commands_input(daemon):
    with on_a_terminal(daemon, "head -n 1 > a.txt") as (process, converse):
        assert "a.txt" in converse("Run it?", "d\n")
        assert "Programs" in converse("Run it?", "y\ntyped\n")
        assert process.wait(30) == 0
    assert (daemon.workspace / "a.txt").read_text() == "typed\n"


def test_enter_alone_rejects(daemon):
    with on_a_terminal(daemon, "touch a.txt") as (process, converse):
        converse("Run it?", "\n")
        assert process.wait(30) == 126
    assert not (daemon.workspace / "a.txt").exists()


def test_ctrl_c_withdraws_a_question(daemon):
    with on_a_terminal(daemon, "true") as (process, converse):
        converse("Run it?")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert daemon.approver.list_requests() == ()


def test_ctrl_c_reaches_the_command_and_a_second_one_kills_it(daemon):
    command = "trap 'echo caught' INT; echo ready; while :; do sleep 93.1; done"
    with on_a_terminal(daemon, "--mode", "contained", command) as (process, converse):
        converse("ready")
        eventually(lambda: is_running("93.1"))
        process.send_signal(signal.SIGINT)
        converse("caught")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 137
    assert not is_running("93.1")


def test_a_change_to_the_repository_is_told_in_one_word(daemon):
    subprocess.run(["git", "init", "-q"], cwd=daemon.workspace, check=True)
    done = daemon.cli("run", "--mode", "skip", "--disposable", "echo a > a && git add a")
    assert "It created a; changed .git. " in done.stderr


def test_a_deep_preview_is_shown_before_what_is_allowed(daemon):
    done = daemon.cli("run", "--mode", "auto", "--deep", "touch made")
    assert done.stderr.index("Started") < done.stderr.index("It created made")


def test_a_command_that_is_not_utf_8_is_named(daemon):
    done = daemon.cli("run", "--mode", "auto", b"touch \xe9")
    assert (done.returncode, "not UTF-8" in done.stderr) == (125, True)
