"""Listing operations, seeing both sides of their changes, and undoing some of them."""

import pytest

from ecluse.client import ClientError, Reason, Write
from tests.support.calls import fails, records, run


def files(daemon):
    return {path.name: path.read_text() for path in daemon.workspace.iterdir() if path.is_file()}


def paths(result):
    return [change.path for change in result.changes.paths]


def test_operations_are_listed_by_folder_and_by_session_newest_first(daemon):
    (daemon.workspace / "part").mkdir()
    parent, other = daemon.open("auto"), daemon.open("auto", workspace=f"{daemon.workspace}/part")
    child = daemon.agent.open_session(parent_id=parent).id
    for session, command in [(parent, "touch a"), (child, "touch b"), (other, "touch c")]:
        run(daemon, session, command)
        run(daemon, session, "ls")
    daemon.agent.close_session(other)

    def listed(*folders, **options):
        found = daemon.approver.list_operations(tuple(map(str, folders)), **options)
        return "".join(each.summary[-1] for each in found)

    assert listed(daemon.workspace) == listed(daemon.workspace / "part") == "cba"
    assert listed(daemon.workspace, limit=1) == "c"
    assert listed(f"{daemon.workspace}-2") == ""
    assert [listed(session_id=each) for each in (parent, child, other)] == ["ba", "b", "c"]
    [operation] = daemon.approver.list_operations(session_id=child)
    assert (operation.session_id, operation.ancestor_ids) == (child, (parent,))


def test_a_file_has_its_exact_bytes_before_and_after(daemon):
    (daemon.workspace / "a").write_bytes(b"\0one\r\n")
    session = daemon.open("auto")
    first = run(daemon, session, "echo two > a; echo new > b").operation_id
    second = run(daemon, session, "rm a").operation_id

    def sides(path, **chosen):
        versions = daemon.approver.get_file_versions(path, session_id=session, **chosen)
        return versions.before, versions.after

    assert sides("a", operation_id=first) == (b"\0one\r\n", b"two\n")
    assert sides("a", operation_id=second) == (b"two\n", None)
    assert (sides("a"), sides("b")) == ((b"\0one\r\n", None), (None, b"new\n"))
    with fails("NOT_FOUND", "no change"):
        sides("b", operation_id=second)
    with fails("PERMISSION_DENIED"):
        daemon.agent.get_file_versions("a", session_id=session)


def test_a_link_does_not_pass_for_an_absent_file(daemon):
    (daemon.workspace / "a").write_text("one\n")
    session = daemon.open("contained")
    run(daemon, session, "ln -sf b a; ln -s b c; mkdir d")
    for path in "acd":
        versions = daemon.approver.get_file_versions(path, session_id=session)
        assert versions.unavailable == "It is, or was, a link or a folder."


def test_a_sessions_diff_leaves_out_what_is_undone(daemon):
    session = daemon.open("auto")
    operation = run(daemon, session, "echo one > a; echo two > b").operation_id
    assert paths(daemon.approver.undo(session, operation, paths=("a",))) == ["a"]
    assert files(daemon) == {"b": "two\n"}
    difference = daemon.agent.get_diff(session)
    assert (paths(difference), "+one" in difference.diff) == (["b"], False)
    daemon.approver.undo(session)
    assert daemon.agent.get_diff(session).diff == ""


def test_a_file_that_was_saved_by_rename_leaves_the_diff_once_it_is_undone(daemon):
    (daemon.workspace / "a").write_text("one\n")
    session = daemon.open("contained")
    run(daemon, session, "sed -i s/one/two/ a; touch b")
    daemon.approver.undo(session, paths=("a",))
    assert paths(daemon.agent.get_diff(session)) == ["b"]


def test_a_name_that_is_not_utf8_is_shown_and_undone_as_it_was_listed(daemon):
    session = daemon.open("contained")
    command = r"echo 1 > $'caf\xe9'; echo 2 > 'plain\xe9'; mkdir $'\xff'; touch $'\xff'/a kept"
    operation = run(daemon, session, command).operation_id
    for name, text in [(r"caf\xe9", b"1\n"), (r"plain\xe9", b"2\n")]:
        versions = daemon.approver.get_file_versions(name, session_id=session)
        assert (versions.path, versions.before, versions.after) == (name, None, text)
        assert paths(daemon.approver.undo(session, operation, paths=(name,))) == [name]
    daemon.approver.undo(session, paths=(rf"{daemon.workspace}/\xff",))
    assert paths(daemon.agent.get_diff(session)) == ["kept"]


def test_an_undo_of_what_is_not_on_record_says_which_part_is_unknown(daemon):
    session = daemon.open("auto")
    operation = run(daemon, session, "touch a").operation_id
    for chosen, reason in [
        ({"operation_id": "f" * 12}, Reason.OPERATION_NOT_FOUND),
        ({"operation_id": operation, "paths": ("b",)}, Reason.FILE_NOT_FOUND),
    ]:
        with pytest.raises(ClientError) as raised:
            daemon.approver.undo(session, **chosen)
        assert (raised.value.code.name, raised.value.reason) == ("NOT_FOUND", reason)


def test_all_since_an_operation_is_undone_but_not_another_agents_work(daemon):
    session, other = daemon.open("auto"), daemon.open("auto")
    ids = [run(daemon, session, f"echo {word} >> a").operation_id for word in "123"]
    run(daemon, other, "echo theirs > b")
    assert daemon.agent.get_diff(session, since_id=ids[1]).diff.endswith(" 1\n+2\n+3\n")
    undo = daemon.approver.undo(session, since_id=ids[1]).operation_id
    assert files(daemon) == {"a": "1\n", "b": "theirs\n"}
    newest, *rest = daemon.approver.list_operations((str(daemon.workspace),))
    assert (newest.id, set(newest.undoes)) == (undo, set(ids[1:]))
    assert [each.undone for each in rest] == [False, True, True, False]


def test_a_person_reviews_and_undoes_a_closed_session_and_an_agent_cannot(daemon):
    (daemon.workspace / "part").mkdir()
    parent = daemon.open("auto")
    child = daemon.agent.open_session("part", parent_id=parent).id
    run(daemon, child, "echo one > a")
    daemon.agent.close_session(parent)

    assert "+one" in daemon.approver.get_diff(child).diff
    listing = daemon.approver.get_diff(parent, names_only=True)
    assert (paths(listing), listing.diff) == (["part/a"], "")
    for call in (lambda: daemon.agent.get_diff(child), lambda: daemon.approver.undo("never")):
        with pytest.raises(ClientError) as caught:
            call()
        assert caught.value.reason == Reason.SESSION_NOT_FOUND
    daemon.approver.undo(child)
    assert not (daemon.workspace / "part/a").exists()
    assert records(daemon, child)[-1].event == "undo"


def test_an_agent_sees_no_other_sessions_operation(daemon):
    session = daemon.open("auto")
    theirs = run(daemon, daemon.open("auto"), "echo theirs > a").operation_id
    for chosen in ({"operation_id": theirs}, {"operation_id": theirs[:4]}, {"since_id": theirs}):
        with fails("NOT_FOUND", "no operation"):
            daemon.agent.get_diff(session, **chosen)
    with fails("NOT_FOUND", "no open session"):
        daemon.agent.get_diff("", theirs, workspace=str(daemon.workspace))
    assert paths(daemon.approver.get_diff("", theirs, workspace=str(daemon.workspace))) == ["a"]


@pytest.mark.parametrize("chosen", [{}, {"operation_id": "a", "since_id": "b"}])
def test_an_undo_says_exactly_what_it_means(daemon, chosen):
    with fails("INVALID_ARGUMENT", "give a session_id"):
        daemon.approver.undo(workspace=str(daemon.workspace), **chosen)


def test_an_edit_that_the_client_makes_after_authorize_is_in_the_diff_and_the_undo(daemon):
    session = daemon.open("auto")
    permit = daemon.agent.authorize(session, file=Write("a", "one\n"))
    (daemon.workspace / "a").write_text("one\n")
    daemon.agent.report(session, permit.operation_id)
    assert "+one" in daemon.agent.get_diff(session).diff
    daemon.approver.undo(session, permit.operation_id)
    assert files(daemon) == {}
