import os
import signal
import sqlite3
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from ecluse.audit import AuditError, AuditTrail, Event, Record, read_entries, verify
from ecluse.audit import trail as trail_module


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "state #1?" / "audit.db")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(day=20_000)
    monkeypatch.setattr(trail_module, "_now", lambda: clock.day * 86_400 * 10**6)
    monkeypatch.setattr(trail_module, "_PRUNE_EVERY_SECONDS", 0)
    return clock


def decision(command, **fields):
    return Record(event=Event.DECISION, command=command, **fields)


def write(path, *commands, retention_days=0):
    with closing(AuditTrail(path, retention_days)) as trail:
        return [trail.append(decision(command)) for command in commands]


def commands(path):
    return [entry.record.command for entry in read_entries(path=path) if entry.record.command]


def tamper(path, sql):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(sql)


def test_the_chain_goes_on_after_a_restart(path):
    assert write(path, "a", "b") + write(path, "c") == [1, 2, 3]
    assert commands(path) == ["a", "b", "c"]
    assert (verify(path).entries, verify(path).problems) == (3, ())


def test_no_trail_is_an_empty_one(path):
    assert (commands(path), verify(path).problems) == ([], ())


def test_files_are_private_and_hold_no_secret(path):
    record = decision(
        "login --password hunter2",
        message="hunter2?",
        targets=("hunter2",),
        detail={"a": "hunter2"},
    )
    with closing(AuditTrail(path)) as trail:
        trail.append(record)
        files = list(os.scandir(os.path.dirname(path)))
        assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
        stored = subprocess.check_output(["cat", *files])
    assert b"login --password" in stored
    assert b"hunter2" not in stored


def test_a_name_that_is_not_utf8_is_recorded(path):
    write(path, "cat caf\udce9 \0")
    assert commands(path) == ["cat caf? \0"]
    assert not verify(path).problems


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("UPDATE entries SET record = replace(record, 'two', 'x')", "Entry 2 was altered"),
        ("UPDATE entries SET time = time + 1 WHERE number = 3", "Entry 3 was altered"),
        ("UPDATE entries SET hash = 'x' WHERE number = 4", "Entry 4 was altered"),
        ("UPDATE entries SET record = x'ff', time = 'x' WHERE number = 1", "Entry 1 was altered"),
        ("INSERT INTO entries SELECT 5, time, record, hash FROM entries LIMIT 1", "Entry 5"),
        ("DELETE FROM entries WHERE number = 2", "entry 2 is missing"),
        ("DELETE FROM entries WHERE number <= 2", "entries 1 to 2 are missing"),
        ("DELETE FROM entries WHERE number >= 3", "entries 3 to 4 are missing"),
        ("DELETE FROM entries", "entries 1 to 4 are missing"),
    ],
)
def test_tampering_shows_even_after_more_is_written(path, sql, problem):
    write(path, "one", "two", "three", "four")
    tamper(path, sql)
    assert problem in verify(path).problems[0]
    write(path, "five")
    assert problem in verify(path).problems[0]


def test_a_lost_head_shows(path):
    write(path, "a")
    os.remove(f"{path}.head")
    assert "cannot be checked" in verify(path).problems[0]


def test_a_trail_deleted_in_use_starts_again_and_shows_the_loss(path):
    with closing(AuditTrail(path)) as trail:
        trail.append(decision("a"))
        os.remove(path)
        assert "entry 1 is missing" in verify(path).problems[0]
        trail.append(decision("b"))
        assert commands(path) == ["b"]
    assert "entry 1 is missing" in verify(path).problems[0]


def test_an_unknown_version_is_refused(path):
    write(path, "a")
    tamper(path, "PRAGMA user_version = 2")
    for use in (AuditTrail, verify, commands):
        with pytest.raises(AuditError, match="format version 2"):
            use(path)


def test_a_file_that_is_no_database_is_refused(tmp_path):
    (tmp_path / "audit.db").write_text("nonsense" * 100)
    for use in (AuditTrail, verify, commands):
        with pytest.raises(AuditError, match="not a database"):
            use(str(tmp_path / "audit.db"))


FULL_DISK = """
import resource, sys
from ecluse.audit import *
trail, record = AuditTrail(sys.argv[1]), Record(event=Event.DECISION, command="x" * 5000)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, -1))
try:
    for _ in range(1000):
        written = trail.append(record)
except AuditError:
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    print(written, trail.append(record))
"""


def test_a_full_disk_raises_and_the_trail_recovers(path):
    written, after = map(
        int, subprocess.check_output([sys.executable, "-c", FULL_DISK, path]).split()
    )
    assert after == written + 1 == verify(path).entries
    assert not verify(path).problems


WRITER = """
import os, sys
from ecluse.audit import *
trail = AuditTrail(sys.argv[1])
for _ in range(20_000):
    os.write(1, b"%d\\n" % trail.append(Record(event=Event.DECISION, command="x")))
"""


def test_nothing_acknowledged_is_lost_to_a_kill(path):
    for delay in (0, 0.003, 0.01, 0.03):
        with subprocess.Popen(
            [sys.executable, "-c", WRITER, path], stdout=subprocess.PIPE
        ) as writer:
            first = writer.stdout.readline()
            time.sleep(delay)
            writer.send_signal(signal.SIGKILL)
            acknowledged = int((first + writer.stdout.read()).split()[-1])
        assert verify(path).last.number >= acknowledged
        assert not verify(path).problems


def test_threads_and_writers_share_one_chain(path):
    with closing(AuditTrail(path)) as one, closing(AuditTrail(path)) as two:
        with ThreadPoolExecutor(4) as pool:
            numbers = list(pool.map(lambda trail: trail.append(decision("x")), [one, two] * 100))
        assert sorted(numbers) == list(range(1, 201))
        assert not verify(path).problems


def test_retention_keeps_the_chain_verifiable(path, clock, monkeypatch):
    monkeypatch.setattr(trail_module, "_PRUNE_BATCH", 2)
    with closing(AuditTrail(path, retention_days=3)) as trail:
        for day in range(10):
            for _ in range(4):
                trail.append(decision(f"day {day}"))
            clock.day += 1
            assert not verify(path).problems
    assert set(commands(path)) == {"day 6", "day 7", "day 8", "day 9"}
    tamper(path, "DELETE FROM entries WHERE number = (SELECT min(number) FROM entries)")
    assert "missing" in verify(path).problems[0]


def test_retention_applies_at_start(path, clock):
    write(path, "old")
    clock.day += 10
    write(path, "new")
    clock.day += 1
    write(path, retention_days=3)
    assert commands(path) == ["new"]


@pytest.mark.parametrize("days", [-5000, 5000])
def test_a_moved_clock_loses_nothing(path, clock, days):
    with closing(AuditTrail(path, retention_days=3)) as trail:
        trail.append(decision("before"))
        clock.day += days
        trail.append(decision("moved"))
    write(path, "restarted", retention_days=3)
    assert commands(path) == ["before", "moved", "restarted"]
    assert not verify(path).problems


def test_an_entry_from_the_future_does_not_stop_retention(path, clock):
    clock.day += 5000
    write(path, "future")
    clock.day -= 5000
    with closing(AuditTrail(path, retention_days=3)) as trail:
        trail.append(decision("old"))
        clock.day += 10
        trail.append(decision("new"))
        clock.day += 1
        trail.append(decision("newer"))
    assert commands(path) == ["new", "newer"]
