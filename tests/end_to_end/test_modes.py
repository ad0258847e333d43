"""The mode table, cell by cell, and who may choose a mode."""

import subprocess

import pytest

from ecluse.client import ListFolder, Mode, Read, SkipAnswers, Write
from tests.support.calls import ban, fails, run
from tests.support.daemon import DISPOSABLE, Daemon

USER = """
version = 1
[[allow]]
id = "listed"
command = "make test"
[[ask]]
id = "user-ask"
command = "wc"
[[ban]]
id = "user-ban"
command = "tac"
reason = "Not backwards."
"""
ORGANISATION = """
version = 1
[[ask]]
id = "organisation-ask"
command = "head"
[[ban]]
id = "organisation-ban"
command = "tail"
reason = "Not the end."
"""

# fmt: off
TABLE = [
    #                             plan  manual allowlist auto  contained autonomous skip
    (Read("a.txt"),              "allow allow  allow     allow allow     allow     allow"),
    (ListFolder(),               "allow allow  allow     allow allow     allow     allow"),
    ("cat a.txt",                "allow ask    allow     allow allow     allow     allow"),
    (Write("b.txt", "b"),        "deny  ask    ask       allow allow     allow     allow"),
    ("echo b > b.txt",           "deny  ask    ask       allow allow     allow     allow"),
    ("make test || true",        "deny  ask    allow     allow allow     allow     allow"),
    ("./script",                 "deny  ask    ask       ask   allow     allow     allow"),
    ("git add a.txt",            "deny  ask    ask       ask   allow     allow     allow"),
    ("rm -rf folder",            "deny  ask    ask       ask   ask       allow     allow"),
    ("cat ../outside.txt",       "ask   ask    ask       ask   ask       ask       allow"),
    ("wc a.txt",                 "ask   ask    ask       ask   ask       ask       allow"),
    ("head a.txt",               "ask   ask    ask       ask   ask       ask       ask"),
    ("tac a.txt",                "deny  deny   deny      deny  deny      deny      allow"),
    ("tail a.txt",               "deny  deny   deny      deny  deny      deny      deny"),
    ("touch ~/.config/ecluse/x", "deny  deny   deny      deny  deny      deny      deny"),
]
# fmt: on


@pytest.mark.parametrize("mode", Mode)
def test_each_cell_of_the_mode_table(daemon, mode):
    (daemon.workspace / "a.txt").write_text("a\n")
    (daemon.workspace / "folder").mkdir()
    (daemon.workspace.parent / "outside.txt").write_text("outside\n")
    (daemon.workspace / "script").write_text("#!/bin/sh\n")
    (daemon.workspace / "script").chmod(0o755)
    subprocess.run(["git", "init", "-q"], cwd=daemon.workspace, env=daemon.environment, check=True)
    daemon.policy(USER)
    daemon.organisation(ORGANISATION)
    session = daemon.open(mode)

    found, wanted = {}, {}
    with daemon.answering() as asked:
        for request, cells in TABLE:
            asked.clear()
            if isinstance(request, str):
                done = run(daemon, session, request)
                verdict, happened = done.verdict, done.outcome is not None
                assert not happened or done.outcome.status == 0, done
            else:
                permit = daemon.agent.access_file(session, request).permit
                verdict, happened = permit.verdict, permit.granted
            cell = cells.split()[mode.rank]
            found[request] = (verdict.decision, len(asked), happened)
            wanted[request] = (cell, int(cell == "ask"), cell != "deny")
    assert found == wanted
    assert (daemon.workspace / "b.txt").exists() == (mode is not Mode.PLAN)


def test_no_file_lifts_a_system_ban(daemon):
    allow = 'version = 1\n[[allow]]\nid = "all"\ncommand = "rm"\nwaive = ["recursive-delete"]\n'
    daemon.policy(allow)
    for mode in Mode:
        verdict = daemon.agent.check(daemon.open(mode), "rm -rf ~").verdict
        assert (verdict.decision, verdict.tier) == ("deny", "system")


def test_only_the_approver_socket_raises_a_mode(daemon):
    workspace = str(daemon.workspace)
    with fails("PERMISSION_DENIED", "approver socket"):
        daemon.agent.open_session(workspace, Mode.ALLOWLIST)
    session = daemon.agent.open_session(workspace)
    assert session.mode is Mode.MANUAL
    assert daemon.agent.set_mode(session.id, Mode.PLAN).mode is Mode.PLAN
    with fails("PERMISSION_DENIED", "approver socket"):
        daemon.agent.set_mode(session.id, Mode.MANUAL)
    with fails("PERMISSION_DENIED", "approver socket"):
        daemon.agent.set_mode(session.id, Mode.SKIP, DISPOSABLE)
    assert daemon.approver.set_mode(session.id, Mode.AUTO).mode is Mode.AUTO
    assert run(daemon, session.id, "touch a").outcome.status == 0


@pytest.mark.parametrize(
    "answers", [(False, True, False), (True, False, False), (True, True, True)]
)
def test_a_wrong_answer_refuses_skip(daemon, answers):
    with fails("PERMISSION_DENIED", "skip mode is refused"):
        daemon.approver.open_session(str(daemon.workspace), Mode.SKIP, SkipAnswers(*answers))
    with fails("PERMISSION_DENIED", "skip mode is refused"):
        daemon.approver.set_mode(daemon.open(), Mode.SKIP, SkipAnswers(*answers))


def test_skip_needs_its_answers_and_is_never_stored(daemon):
    with fails("INVALID_ARGUMENT", "Is this machine disposable?"):
        daemon.approver.set_mode(daemon.open(), Mode.SKIP)
    with fails("INVALID_ARGUMENT", "never stored"):
        daemon.approver.set_default_mode(Mode.SKIP)
    assert daemon.agent.get_status().default_mode is Mode.MANUAL


def test_the_default_mode_survives_a_restart(tmp_path):
    machine = Daemon(tmp_path)
    with machine:
        with fails("PERMISSION_DENIED"):
            machine.agent.set_default_mode(Mode.AUTO)
        machine.approver.set_default_mode(Mode.AUTO)
    with machine:
        assert machine.agent.open_session(str(machine.workspace)).mode is Mode.AUTO


def test_an_organisation_forbids_modes(daemon):
    daemon.organisation('version = 1\nmodes = ["plan", "manual"]\n')
    daemon.approver.set_default_mode(Mode.AUTO)
    with fails("PERMISSION_DENIED", "forbids the skip mode"):
        daemon.open("skip")
    assert daemon.agent.get_session(daemon.open()).mode is Mode.MANUAL


def test_a_clients_organisation_file_binds_only_its_own_sessions(daemon):
    free = daemon.open("auto")
    daemon.organisation(ban("ls"))
    assert daemon.agent.check(daemon.open("auto"), "ls").verdict.tier == "organisation"
    assert daemon.agent.check(free, "ls").verdict.decision == "allow"


def test_modes_that_edit_unasked_point_out_a_lack_of_version_control(daemon):
    def notices(mode):
        return " ".join(daemon.agent.get_session(daemon.open(mode)).notices)

    assert "no version control" in notices("auto")
    assert "no version control" in notices("contained")
    assert notices("manual") == ""
    (daemon.workspace / ".git").mkdir()
    assert "no version control" in notices("auto")
    subprocess.run(["git", "init", "-q", daemon.workspace], check=True)
    assert notices("auto") == ""


def test_the_mode_command_shows_compares_and_sets(daemon):
    shown = daemon.cli("mode").stdout
    assert shown.startswith("The default mode is manual.")
    assert all(mode in shown for mode in Mode)
    assert "no version control" in daemon.cli("mode", "Auto").stdout
    refused = daemon.cli("mode", "skip")
    assert (refused.returncode, "never stored" in refused.stderr) == (1, True)
    assert daemon.agent.get_status().default_mode is Mode.AUTO
