"""Who did it, where, and under which policy."""

import getpass
import hashlib
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from subprocess import PIPE, Popen

import grpc
import pytest

from ecluse import audit, settings
from ecluse.api.verdict import Mode
from ecluse.audit import AuditTrail, Event, Record
from ecluse.v1 import approver_service_pb2, approver_service_pb2_grpc
from tests.support.daemon import Daemon
from tests.support.policy import rule


def test_an_entry_names_its_user_host_policy_and_approver(tmp_path):
    daemon = Daemon(tmp_path)
    daemon.organisation(text := 'version = 1\nrevision = "2031-03"\n')
    with daemon, ThreadPoolExecutor() as pool:
        pool.submit(daemon.agent.authorize, daemon.open(), command="touch a")
        options = [("grpc.primary_user_agent", "some-editor/2.1")]
        with grpc.insecure_channel(f"unix:{daemon.approver_socket}", options) as channel:
            answer = approver_service_pb2.AnswerRequestRequest(request_id=daemon.request().id)
            approver_service_pb2_grpc.ApproverServiceStub(channel).AnswerRequest(answer)
        status = json.loads(daemon.cli("status", "--json").stdout)
        assert "revision 2031-03" in daemon.cli("status").stdout
    entries = [json.loads(line) for line in daemon.cli("log", "--json").stdout.splitlines()]
    digest = hashlib.sha256(text.encode()).hexdigest()
    assert [(each["hash"], each["revision"]) for each in status["policy"]] == [(digest, "2031-03")]
    assert [each["event"] for each in entries] == "policy opened decision answer closed".split()
    for entry in entries:
        assert (entry["user"], entry["host"]) == (getpass.getuser(), socket.gethostname())
        assert entry["policy"] == status["policy"]
    assert (entries[3]["approver"], entries[3]["approver_user"]) == (
        "some-editor/2.1",
        getpass.getuser(),
    )


def test_each_change_of_policy_is_an_event_once_even_across_restarts(desk):
    def changes(workspace=desk.workspace):
        with closing(AuditTrail()) as trail:
            start = trail.append(Record(event=Event.CLOSED))
            trail.append(Record(event=Event.CLOSED), desk.store.policy(str(workspace)))
        entries = audit.read_entries(audit.Query(events=(Event.POLICY,), after=start))
        return [entry.record.detail["change"] for entry in entries]

    assert changes() == []
    desk.user(rule("ban", command="a"))
    desk.local(rule("ban", command="b"))
    assert (changes(), changes(), changes(desk.folder / "other")) == (["loaded"] * 2, [], [])
    desk.write(desk.user_file, "version = 1\n[[ban]")
    assert (changes(), changes()) == (["broken"], [])
    desk.write(desk.user_file, "version = 1\n")
    assert changes() == ["changed"]
    desk.write(desk.user_file.parent / "programs.d/a.toml", "version = 1\n[frob]\n")
    (desk.workspace / ".ecluse.toml").unlink()
    assert changes() == ["loaded", "removed"]
    assert audit.verify().problems == ()


@pytest.mark.parametrize(
    ("organisation", "own", "local", "expected"),
    [
        (("contained", 30), None, None, (Mode.CONTAINED, 30)),
        (("contained", 30), ("manual", 0), None, (Mode.MANUAL, 0)),
        (("allowlist", 400), ("auto", 1), None, (Mode.ALLOWLIST, 400)),
        (None, None, ("contained", 1), (Mode.MANUAL, 90)),
    ],
)
def test_an_organisation_sets_the_default_mode_and_retention(
    desk,
    organisation,
    own,
    local,
    expected,
):
    def text(values):
        return 'default_mode = "{}"\naudit_retention_days = {}\n'.format(*values) if values else ""

    desk.write(settings.path(), "version = 1\n" + text(own))
    desk.organisation(text(organisation))
    desk.local(text(local) + rule("export", to="syslog"))
    chosen = settings.load(desk.policy)
    assert (chosen.default_mode, chosen.audit_retention_days) == expected
    assert desk.policy.exports == []


def test_following_with_a_filter_drops_nothing(desk):
    with closing(AuditTrail()) as trail:
        for _ in range(120):
            trail.append(Record(event=Event.CLOSED))
    arguments = [sys.executable, "-m", "ecluse", "log", "-f", "--json", "--since", "1d"]
    with Popen(arguments, stdout=PIPE) as follower:
        try:
            numbers = [json.loads(follower.stdout.readline())["number"] for _ in range(120)]
        finally:
            follower.terminate()
    assert numbers == list(range(1, 121))
