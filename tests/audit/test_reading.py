from contextlib import closing
from itertools import islice

import pytest
from msgspec.structs import replace

from ecluse.audit import (
    Answer,
    AuditTrail,
    Event,
    Query,
    Record,
    follow_entries,
    read_decisions,
    read_entries,
)

RECORDS = [
    Record(event=Event.OPENED, session="aa1", workspace="/w"),
    Record(event=Event.DECISION, session="aa1", operation="1", workspace="/w", verdict="allow"),
    Record(
        event=Event.DECISION,
        session="bb2",
        operation="2",
        workspace="/work/sub",
        command="git push",
        verdict="ask",
        rule="pushes",
        flags=("git-push",),
    ),
    Record(event=Event.ANSWER, session="bb2", operation="2", answer=Answer.ACCEPTED),
]


@pytest.fixture
def trail(tmp_path):
    with closing(AuditTrail(str(tmp_path / "audit.db"))) as trail:
        for record in RECORDS:
            trail.append(record)
        yield trail


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        (Query(), [1, 2, 3, 4]),
        (Query(events=("opened", "answer")), [1, 4]),
        (Query(verdicts=("ask",)), [3]),
        (Query(session="aa"), [1, 2]),
        (Query(operation="2"), [3, 4]),
        (Query(workspace="/w"), [1, 2]),
        (Query(workspace="/work"), [3]),
        (Query(flag="git-push", rule="pushes", text="PUSH"), [3]),
        (Query(text="%"), []),
        (Query(until=1), []),
        (Query(since=1e12), []),
    ],
)
def test_queries(trail, query, numbers):
    assert [entry.number for entry in read_entries(query, trail.path)] == numbers


def test_long_trails_from_either_end(trail):
    for _ in range(1200):
        trail.append(RECORDS[0])
    assert [entry.number for entry in read_entries(path=trail.path)] == list(range(1, 1205))
    last = read_entries(Query(events=("decision", "answer")), trail.path, last=2)
    assert [replace(entry.record, user="", host="") for entry in last] == RECORDS[2:]


def test_decisions_come_with_their_answers(trail):
    assert [record.answer for record in read_decisions(path=trail.path)] == [None, Answer.ACCEPTED]


def test_following(trail):
    entries = follow_entries(Query(session="bb"), trail.path, last=1)
    assert next(entries).number == 4
    for record in RECORDS:
        trail.append(record)
    assert [entry.number for entry in islice(entries, 2)] == [7, 8]
    entries.close()
