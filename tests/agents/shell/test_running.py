"""A rewritten command feels like one in the agent's own shell, and runs in the sandbox."""

import fcntl
import os
import signal
import subprocess
import sys
import termios
import uuid

import pytest

from tests.support.calls import is_running
from tests.support.daemon import eventually
from tests.support.shells import AgentShell


@pytest.fixture
def shell(daemon):
    return AgentShell(daemon)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "copilot"])
def test_code_runs_unasked_and_confined_with_its_streams_and_status(daemon, agent):
    (daemon.home / "private").touch()
    (daemon.workspace / "t.py").write_text(
        "import os, sys\nprint(input(), os.path.exists(os.environ['HOME'] + '/private'))\n"
        "print('e', file=sys.stderr)\nsys.exit(3)"
    )
    assert AgentShell(daemon, agent).run("python3 t.py", "in\n") == (3, "in False\n", "e\n")


def test_the_text_of_a_command_never_runs_outside(daemon):
    gemini, made = AgentShell(daemon, "gemini"), daemon.workspace / "made"
    for command in (
        "echo '$(touch made)'",
        "echo \"'\" '`touch made`'",
        "echo a \\\n # '; touch made",
    ):
        text = gemini.rewritten(command).replace(str(gemini.client), "true", 1)
        assert gemini.execute(text) == (0, "", "")
        assert not made.exists()


def test_large_input_and_output_and_the_order_of_merged_streams(shell):
    given = "x" * 99 + "\n"
    assert shell.run("cat", given * 50_000)[1] == given * 50_000
    text = shell.rewritten("for i in 1 2 3; do echo o$i; echo e$i >&2; done")
    assert shell.execute(text, stderr=subprocess.STDOUT)[1].split() == "o1 e1 o2 e2 o3 e3".split()
    assert shell.run(f": {'a' * 200_000}; echo long")[1] == "long\n"


def test_a_terminal_is_passed_on_with_its_size_and_is_left_as_it_was(shell):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (31, 97))
    before = termios.tcgetattr(theirs)
    process = shell.start(
        shell.rewritten("stty size; read -r line; echo got $line"),
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    shown = b""
    for words, typed in ((b"31 97", b"keys\r"), (b"got keys", b"")):
        while words not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, typed)
    assert process.wait(30) == 0
    assert termios.tcgetattr(theirs) == before
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 7), (signal.SIGKILL, -9)])
def test_output_streams_and_an_interrupt_or_a_time_out_ends_the_command(shell, number, status):
    command = f"trap 'exit 7' INT; echo ready; sleep 91.{number}"
    with shell.start(f"exec {shell.rewritten(command)}") as process:
        assert process.stdout.readline() == "ready\n"
        eventually(lambda: is_running(f"91.{number}"))
        process.send_signal(number)
        assert process.wait(30) == status
    eventually(lambda: not is_running(f"91.{number}"))


def test_a_cd_lasts_where_it_does_in_the_agents_own_shell(daemon, shell):
    (daemon.workspace / "sub").mkdir()
    shell.run("cd sub")
    assert shell.run("pwd")[1] == f"{daemon.workspace}/sub\n"
    assert "It runs in sub." in shell.judge("touch ~/x")["reason"]
    assert shell.run("pwd", agent_id="helper")[1] == f"{daemon.workspace}\n"
    (daemon.workspace / "sub").rmdir()
    assert shell.run("pwd")[1] == f"{daemon.workspace}\n"


def test_what_a_command_leaves_running_lasts_until_the_agent_quits(shell):
    assert shell.run("sleep 92.5 > /dev/null 2>&1 &")[0] == 0
    shell.run("true")
    eventually(lambda: is_running("92.5"))
    shell.judge("", "--event", "end")
    assert not is_running("92.5")


def test_the_file_tools_and_the_commands_have_one_tmp(daemon, shell):
    name = f"/tmp/{uuid.uuid4().hex}"
    answer = shell.call("Write", {"file_path": name, "content": "a"})
    assert (
        answer["decision"] is None
    )  # with an allow, a dropped rewrite would write the host's /tmp
    moved = answer["input"]
    with open(moved["file_path"], "w") as file:
        file.write(moved["content"])
    assert shell.run(f"cat {name}")[1] == "a"
    assert not os.path.exists(name)
    # Claude Code looks for the file to edit before it calls the hook.
    assert moved["file_path"] in answer["note"]
    edit = {"file_path": moved["file_path"], "old_string": "a", "new_string": "b"}
    assert shell.call("Edit", edit)["input"] == edit
    os.symlink(daemon.home / ".bashrc", moved["file_path"] + "-link")
    assert shell.call("Write", {"file_path": f"{name}-link", "content": ""})["decision"] == "deny"


def test_a_blocked_result_says_how_to_ask_for_the_grant(daemon, shell):
    (daemon.home / "data").write_text("42")
    (daemon.workspace / "show.py").write_text(
        "import os\nprint(open(os.environ['HOME'] + '/data').read())"
    )
    command = "python3 show.py"
    line = shell.run(command)[2].rpartition("first line: ")[2]
    assert line == f"# ecluse-grant: read:{daemon.home}/data\n"
    answer = shell.judge(line + command)
    assert (answer["decision"], f"read {daemon.home}/data" in answer["reason"]) == ("ask", True)
    assert shell.execute(answer["input"]["command"])[1] == "42\n"
    assert "is not a grant" in shell.judge("# ecluse-grant: all\nls")["reason"]


def test_skills_can_be_read_and_run(daemon, shell):
    skill = daemon.home / ".claude/skills/demo"
    skill.mkdir(parents=True, exist_ok=True)
    (skill / "run.py").write_text("print('skilled')")
    assert shell.judge(f"python3 {skill}/run.py")["decision"] is None
    assert shell.run(f"python3 {skill}/run.py")[1] == "skilled\n"
    assert shell.call("Read", {"file_path": f"{skill}/run.py"})["decision"] == "allow"
    assert shell.call("Write", {"file_path": f"{skill}/run.py"})["decision"] == "ask"


def test_the_client_imports_nothing_slow():
    load = "import ecluse.agents.shell.client"
    probe = f"import sys; a = {{*sys.modules}}; {load}; print(*{{*sys.modules}} - a)"
    imported = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert {name for name in imported if not name.startswith("ecluse")} <= {"_socket", "select"}
