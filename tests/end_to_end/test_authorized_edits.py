"""What a client does itself after Authorize is in the trail, and its edits in diff and undo."""

import json

from ecluse.client import Write


def events(daemon, operation):
    entries = map(json.loads, daemon.cli("log", "--json").stdout.splitlines())
    return [(e["event"], e.get("answer")) for e in entries if e.get("operation") == operation]


def test_an_edit_is_in_the_diff_and_is_undone_whether_or_not_it_is_reported(daemon):
    session, path = daemon.open("auto"), daemon.workspace / "a"
    path.write_text("old\n")
    for will_report in (True, False):
        permit = daemon.agent.authorize(session, file=Write("a", "new\n"), will_report=will_report)
        path.write_text("new\n")
        if will_report:
            changes = daemon.agent.report(session, permit.operation_id)
            assert [change.path for change in changes.paths] == ["a"]
        assert "-old\n+new" in daemon.agent.get_diff(session, permit.operation_id).diff
        daemon.approver.undo(session, permit.operation_id)
        assert path.read_text() == "old\n"


def test_the_trail_has_the_answer_and_outcome_of_a_question_that_the_client_asked(daemon):
    session = daemon.open("manual")

    def asked(**ending):
        permit = daemon.agent.authorize(session, "git push", client_asks=True, will_report=True)
        daemon.agent.report(session, permit.operation_id, **ending)
        return events(daemon, permit.operation_id)[1:]

    assert asked() == [("answer", "accepted"), ("outcome", None)]
    assert asked(rejected=True) == [("answer", "rejected")]
