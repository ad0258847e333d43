"""A closer look at a waiting request, and the choice of a mode after a plan."""

import pytest

from ecluse.client import Answer, Delete, Mode, Move, Plan, Question, SkipAnswers, Write
from tests.support.calls import TOKEN, fails, meanwhile, run


@pytest.mark.parametrize(
    ("asked", "path", "sides"),
    [
        (Write("a", "new\n"), "a", (b"old\n", b"new\n")),
        (Write("folder/b", ""), "folder/b", (None, b"")),
        (Delete("a"), "a", (b"old\n", None)),
        (Move("other", "a", overwrite=True), "a", (b"old\n", b"other\n")),
        ("echo more >> a", "a", (b"old\n", b"old\nmore\n")),
        (Write("a", "é\n".encode("utf-16")), "a", (b"old\n", "é\n".encode())),
        (Write("a", b"\0"), "a", (None, None)),
    ],
)
def test_a_request_has_both_sides_of_each_file_that_it_shows(daemon, asked, path, sides):
    (daemon.workspace / "a").write_text("old\n")
    (daemon.workspace / "other").write_text("other\n")
    if isinstance(asked, str):
        meanwhile(run, daemon, daemon.open(), asked)
    else:
        meanwhile(daemon.agent.access_file, daemon.open(), asked)
    request = daemon.request()
    assert [diff.path for diff in request.diffs] == [path]
    versions = daemon.approver.get_file_versions(path, request.id)
    assert (versions.before, versions.after) == sides
    assert bool(versions.unavailable) == (sides == (None, None))
    with fails("NOT_FOUND", "shows no change"):
        daemon.approver.get_file_versions("other", request.id)


def test_a_replaced_secret_is_masked_and_still_shows_as_a_change(daemon):
    other = TOKEN[:-4] + "k7Rw"
    (daemon.workspace / "a").write_text(f"kept = {TOKEN}\nkey = {TOKEN}\n")
    meanwhile(
        daemon.agent.access_file, daemon.open(), Write("a", f"kept = {TOKEN}\nkey = {other}\n")
    )
    versions = daemon.approver.get_file_versions("a", daemon.request().id)
    before, after = versions.before.splitlines(), versions.after.splitlines()
    assert (before[0] == after[0], before[1] == after[1]) == (True, False)
    assert TOKEN[4:12].encode() not in versions.before + versions.after


def test_a_deep_preview_runs_the_real_command_on_a_copy_and_leaves_it_waiting(daemon):
    command = f"printf %s {TOKEN} | wc -c > length"
    running = meanwhile(run, daemon, daemon.open(), command)
    request = daemon.request()
    preview = daemon.approver.preview_request(request.id)
    assert [change.path for change in preview.changes] == ["length"]
    assert f"+{len(TOKEN)}\n" in preview.diff  # the mask has more bytes
    assert not (daemon.workspace / "length").exists()
    daemon.approver.answer_request(request.id, True)
    assert running.result().outcome.status == 0


def test_only_a_command_has_a_preview_and_only_a_plan_takes_a_mode(daemon):
    session = daemon.open()
    meanwhile(daemon.agent.ask_question, session, Question("Which?"))
    request = daemon.request()
    with fails("INVALID_ARGUMENT", "deep preview"):
        daemon.approver.preview_request(request.id)
    with fails("INVALID_ARGUMENT", "plan"):
        daemon.approver.answer_request(request.id, True, mode=Mode.AUTO)
    assert daemon.agent.get_session(session).mode is Mode.MANUAL


def test_approving_a_plan_chooses_the_mode_and_a_refused_one_leaves_it_waiting(daemon):
    daemon.policy('version = 1\nmodes = ["plan", "manual", "auto", "skip"]\n')
    session = daemon.open("plan")
    reply = meanwhile(daemon.agent.submit_plan, session, Plan("Add a parser"))
    request, answer = daemon.request(), daemon.approver.answer_request
    assert request.next_mode is Mode.MANUAL
    with fails("PERMISSION_DENIED", "forbids"):
        answer(request.id, True, mode=Mode.CONTAINED)
    with fails("PERMISSION_DENIED", "important code"):
        answer(request.id, True, mode=Mode.SKIP, skip_answers=SkipAnswers(True, True, True))
    with fails("INVALID_ARGUMENT"):
        answer(request.id, False, mode=Mode.AUTO)
    assert daemon.agent.get_session(session).mode is Mode.PLAN
    answer(request.id, True, mode=Mode.AUTO)
    assert reply.result().answer is Answer.ACCEPTED
    assert daemon.agent.get_session(session).mode is Mode.AUTO
