"""Export to receivers that the tests start themselves."""

import json
import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ecluse import audit
from ecluse.api.verdict import PolicySource, Tier
from ecluse.audit import AuditError, AuditTrail, Event, Record
from ecluse.audit import trail as writing
from ecluse.audit.export import progress
from ecluse.audit.export.sending import catch_up
from ecluse.policy.installation import Installation
from ecluse.policy.loading.schema import ExportEntry
from ecluse.policy.model import Policy
from tests.support.daemon import Daemon, eventually
from tests.support.policy import rule
from tests.support.receivers import OtlpReceiver, attributes

HOSTILE = "echo é\nPRIORITY=0\n<1>forged"


@pytest.fixture
def trail(tmp_path):
    with closing(AuditTrail(str(tmp_path / "audit.db"))) as made:
        made.append(Record(event=Event.DECISION, verdict="deny", command=HOSTILE, flags=("a",)))
        made.append(Record(event=Event.DECISION, verdict="allow", command="x " * 300_000))
        yield made


@pytest.fixture
def datagrams(tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        monkeypatch.chdir(tmp_path)  # a socket's path must be short
        server.bind("log")
        server.settimeout(10)
        yield server, "/proc/self/cwd/log"


def journal_fields(server):
    message, descriptors, _, _ = socket.recv_fds(server, 1 << 20, 1)
    for descriptor in descriptors:
        message = os.pread(descriptor, 1 << 21, 0)
        os.close(descriptor)
    fields = {}
    while message:
        name, _, message = message.partition(b"\n")
        (size,) = struct.unpack_from("<Q", message)
        fields[name.decode()], message = message[8 : 8 + size].decode(), message[9 + size :]
    return fields


def test_journald_gets_whole_entries_as_fields(trail, datagrams):
    server, path = datagrams
    assert catch_up(ExportEntry("journald", path), trail.path) == 2
    first, second = journal_fields(server), journal_fields(server)
    assert (first["ECLUSE_COMMAND"], first["PRIORITY"], first["ECLUSE_NUMBER"]) == (
        HOSTILE,
        "4",
        "1",
    )
    assert first["MESSAGE"] == r"deny: echo é\nPRIORITY=0\n<1>forged  (a)"
    assert len(second["ECLUSE_COMMAND"]) == 600_000
    assert catch_up(ExportEntry("journald", path), trail.path) == 0


def test_a_local_syslog_gets_one_line_of_json_for_each(trail, datagrams):
    server, path = datagrams
    catch_up(ExportEntry("syslog", path), trail.path)
    (tag, first), (_, second) = (server.recv(1 << 20).split(b" ", 1) for _ in range(2))
    assert (tag, json.loads(first)["command"], b"\n" in first) == (b"<84>ecluse:", HOSTILE, False)
    assert (json.loads(second)["number"], json.loads(second)["shortened"]) == (2, True)


def test_what_a_syslog_server_did_not_read_is_sent_again(trail):
    def serve(reads):
        with server.accept()[0] as connection, connection.makefile("rb") as stream:
            return stream.read() if reads else connection.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        destination = ExportEntry("syslog", f"tcp://127.0.0.1:{server.getsockname()[1]}")
        pool.submit(serve, False)
        with pytest.raises(AuditError):
            catch_up(destination, trail.path)
        assert len(list(progress.problems([destination], trail.path))) == 1
        received = pool.submit(serve, True)
        assert catch_up(destination, trail.path) == 2
    size, _, rest = received.result().partition(b" ")
    words = rest[: int(size)].decode().split(" ", 7)
    assert [words[0], *words[3:7]] == ["<84>1", "ecluse", "-", "decision", "-"]
    assert json.loads(words[7])["command"] == HOSTILE
    assert int(rest[int(size) :].partition(b" ")[0]) < 8096
    assert not list(progress.problems([destination], trail.path))


def test_otlp_records(trail):
    source = PolicySource("/p.toml", Tier.USER, "ab", "7")
    policy = Policy(Installation.with_home("/home/kim"), program_files=[source])
    trail.append(Record(event=Event.CLOSED), policy)
    with OtlpReceiver() as receiver:
        destination = ExportEntry("otlp", receiver.address, {"authorization": "Bearer x"})
        receiver.status = 401
        with pytest.raises(AuditError, match="401"):
            catch_up(destination, trail.path)
        receiver.status = 200
        assert catch_up(destination, trail.path) == 4
    path, headers = receiver.requests[-1]
    assert (path, headers["authorization"]) == ("/v1/logs", "Bearer x")
    first, large, _, last = receiver.records
    assert (first.severity_text, first.event_name) == ("WARN", "ecluse.decision")
    assert len(attributes(large)["ecluse.command"].string_value) == 600_000
    [file] = attributes(last)["ecluse.policy"].array_value.values
    assert {each.key: each.value.string_value for each in file.kvlist_value.values}[
        "revision"
    ] == "7"


def test_a_trail_that_starts_afresh_is_sent_from_its_start(trail, tmp_path):
    with OtlpReceiver() as receiver:
        catch_up(destination := ExportEntry("otlp", receiver.address), trail.path)
        trail.close()
        for name in ("audit.db", "audit.db.head"):
            (tmp_path / name).unlink()
        with closing(AuditTrail(trail.path)) as new:
            for _ in range(3):
                new.append(Record(event=Event.CLOSED))
        catch_up(destination, trail.path)
    assert receiver.numbers == [1, 2, 1, 2, 3]


def test_retention_waits_for_the_export(trail, monkeypatch):
    now, day = writing._now(), 86_400_000_000
    monkeypatch.setattr(writing, "_now", lambda: now + 10 * day)
    trail.append(Record(event=Event.CLOSED))
    monkeypatch.setattr(writing, "_now", lambda: now + 12 * day)
    with OtlpReceiver() as receiver:
        trail.retain(3, [destination := ExportEntry("otlp", receiver.address)])
        assert audit.verify(trail.path).entries == 3
        catch_up(destination, trail.path)
        trail.retain(3, [destination])
        catch_up(destination, trail.path)
    assert [entry.number for entry in audit.read_entries(path=trail.path)] == [3, 4]
    assert receiver.numbers == [1, 2, 3, 4]


def test_nothing_is_lost_across_a_restart_of_each_side(tmp_path):
    def work():
        session = daemon.open()
        for number in range(5):
            daemon.agent.check(session_id=session, command=f"echo {number}")

    def has_all():
        last = audit.verify(str(daemon.state / "audit.db")).last.number
        return set(receiver.numbers) == set(range(1, last + 1))

    daemon, receiver = Daemon(tmp_path), OtlpReceiver()
    with receiver:
        daemon.organisation("version = 1\n" + rule("export", to="otlp", address=receiver.address))
        daemon.start()
    try:
        with receiver:
            work()
            eventually(has_all)
        work()  # while the receiver is down
        daemon.process.kill()
        daemon.stop()
        daemon.start()
        work()
        with receiver:
            eventually(has_all)
            work()
            daemon.stop()
    finally:
        daemon.process.kill()
    assert has_all() and len(receiver.numbers) >= 25
    assert receiver.numbers.count(1) == 1
