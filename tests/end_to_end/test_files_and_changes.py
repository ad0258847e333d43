"""File requests, change lists, diffs, undo and deep previews over gRPC."""

import os
import uuid

import pytest

from ecluse.client import Delete, ListFolder, Move, Patch, Read, Replacement, Search, Write
from tests.support.calls import fails, run
from tests.support.daemon import Daemon

WRECK = """#!/usr/bin/awk -f
BEGIN { system("rm -r src; echo new > made; : > data.db") }
"""


def listed(changes):
    return {change.path: change.action for change in changes.paths}


def add_wrecker(workspace):
    (workspace / "src").mkdir()
    (workspace / "src/a.py").write_text("a = 1\n")
    (workspace / "data.db").write_bytes(b"\0rows" * 1000)
    (workspace / "wreck").write_text(WRECK)
    (workspace / "wreck").chmod(0o755)


def test_each_kind_of_file_request(daemon):
    session = daemon.open("auto")

    def access(request):
        return daemon.agent.access_file(session, request)

    assert listed(access(Write("a.txt", b"one\r\n")).changes) == {"a.txt": "created"}
    access(Patch("a.txt", (Replacement("one", "two\nthree"),)))
    assert (daemon.workspace / "a.txt").read_bytes() == b"two\r\nthree\r\n"
    assert access(Read("a.txt", first_line=2)).content.text.strip() == "three"
    assert listed(access(Move("a.txt", "b.txt")).changes) == {
        "a.txt": "deleted",
        "b.txt": "created",
    }
    assert [item.path for item in access(ListFolder()).listing.items] == ["b.txt"]
    assert [match.line for match in access(Search("thr")).matches.matches] == [2]
    with fails("FAILED_PRECONDITION", "b.txt"):
        access(Patch("b.txt", (Replacement("absent", ""),)))
    assert listed(access(Delete("b.txt")).changes) == {"b.txt": "deleted"}
    with fails("NOT_FOUND", "b.txt"):
        access(Read("b.txt"))


def test_a_search_leaves_out_secret_and_banned_files(daemon):
    daemon.policy('version = 1\n[[ban]]\nid = "hr"\npath = "hr/**"\nreason = "Private."\n')
    (daemon.workspace / "hr").mkdir()
    for name in (".env", "hr/pay.txt", "open.txt"):
        (daemon.workspace / name).write_text("needle\n")
    session = daemon.open("plan")
    found = daemon.agent.access_file(session, Search("needle")).matches.matches
    assert [match.path for match in found] == ["open.txt"]
    refused = daemon.agent.access_file(session, Read("hr/pay.txt"))
    assert (refused.permit.verdict.rule, refused.content) == ("hr", None)


def test_a_name_that_is_not_utf8_is_spelt_out(daemon):
    (daemon.workspace / os.fsdecode(b"caf\xe9")).touch()
    items = daemon.agent.access_file(daemon.open(), ListFolder()).listing.items
    assert [item.path for item in items] == ["caf\\xe9"]


def test_commands_and_file_requests_share_the_sessions_tmp(daemon):
    session, folder = daemon.open("auto"), f"/tmp/{uuid.uuid4().hex}"
    written = daemon.agent.access_file(session, Write(f"{folder}/a", "scratch\n"))
    assert written.paths[0].startswith(daemon.agent.get_session(session).scratch)
    assert run(daemon, session, f"cat {folder}/a").stdout == b"scratch\n"
    assert daemon.agent.access_file(session, Search("scr", folder)).matches.matches
    assert not os.path.exists(folder)


def test_what_unasked_code_did_is_listed_shown_and_undone(daemon):
    add_wrecker(daemon.workspace)
    session = daemon.open("contained")
    done = run(daemon, session, "./wreck")
    assert listed(done.changes) == {
        "data.db": "changed",
        "made": "created",
        "src": "deleted",
        "src/a.py": "deleted",
    }
    assert "-a = 1\n" in daemon.agent.get_diff(session, done.operation_id).diff
    with fails("NOT_FOUND"):
        daemon.agent.get_diff(daemon.open(), done.operation_id)

    assert daemon.approver.undo(session, dry_run=True).changes.total == 4
    assert not (daemon.workspace / "src").exists()
    (daemon.workspace / "made").write_text("edited since\n")
    undone = daemon.approver.undo(session, done.operation_id)
    assert [line.partition(":")[0] for line in undone.refused] == ["made"]
    assert not (daemon.workspace / "src").exists()
    (daemon.workspace / "made").unlink()
    undone = daemon.approver.undo(session, done.operation_id)
    assert (daemon.workspace / "src/a.py").read_text() == "a = 1\n"
    daemon.approver.undo(session, undone.operation_id)
    assert not (daemon.workspace / "src").exists()


def test_a_secret_files_diff_goes_only_to_the_approver_socket(daemon):
    (daemon.workspace / ".env").write_text("COLOUR=mauve\n")
    session = daemon.open()
    with daemon.answering():
        daemon.agent.access_file(session, Write(".env", ""))
    assert "COLOUR" in daemon.approver.get_diff(session).diff
    for_agent = daemon.agent.get_diff(session)
    assert listed(for_agent.changes) == {".env": "changed"}
    assert "COLOUR" not in for_agent.diff


def test_a_subagents_work_is_its_parents_too_but_it_sees_only_its_folder(daemon):
    (daemon.workspace / "docs").mkdir()
    (daemon.workspace / "top.txt").write_text("not for the child\n")
    parent = daemon.open("auto")
    child = daemon.open(parent_id=parent, workspace="docs")
    with daemon.answering():
        daemon.agent.access_file(child, Write("../top.txt", ""))
    assert "-not for the child" in daemon.agent.get_diff(parent).diff
    assert "not for the child" not in daemon.agent.get_diff(child).diff


def test_a_deep_preview_shows_the_real_diff_and_changes_nothing(daemon):
    add_wrecker(daemon.workspace)
    session = daemon.open()
    preview = daemon.agent.check(session, "./wreck", deep=True).preview
    if "overlay" in preview.unavailable:
        pytest.skip(preview.unavailable)
    assert "-a = 1\n" in preview.diff
    assert any("rm" in program for program in preview.programs)
    with daemon.answering(accept=False) as asked:
        run(daemon, session, "./wreck", deep=True)
        run(daemon, session, "./wreck")
    assert [request.preview and request.preview.diff for request in asked] == [preview.diff, None]
    assert (daemon.workspace / "src/a.py").exists()
    assert daemon.agent.check(session, "touch ~/.config/ecluse/x", deep=True).preview is None


@pytest.mark.usefixtures("daemon")
def test_what_could_not_be_undone_is_held_or_asked_about(tmp_path):
    machine = Daemon(tmp_path / "machine")
    machine.config.mkdir(parents=True)
    (machine.config / "settings.toml").write_text('version = 1\ncheckpoint_file_size = "1K"\n')
    add_wrecker(machine.workspace)
    with machine, machine.answering(accept=False) as asked:
        session = machine.open("contained")
        assert "src" in listed(run(machine, session, "./wreck").changes)
        assert run(machine, session, "rm data.db").outcome is None
        assert "No copy of" in asked.pop().verdict.reason
        assert (machine.workspace / "data.db").stat().st_size == 5000

        (machine.folder / "other").mkdir()
        (machine.state / "checkpoints").rename(machine.state / "moved")
        (machine.state / "checkpoints").touch()
        session = machine.open("contained", workspace=str(machine.folder / "other"))
        assert run(machine, session, "./anything").outcome is None
        assert "No checkpoint can be taken" in asked.pop().verdict.reason
