"""Files as version 1 of each format has them. A change of format never edits these samples."""

import hashlib
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from msgspec import msgpack

from ecluse import audit, settings
from ecluse.api.verdict import Mode
from ecluse.checkpoints import undo
from ecluse.checkpoints.model import Caps, OperationFilter
from ecluse.checkpoints.store import Store
from ecluse.policy.harness.runner import run_suite, unreached
from ecluse.policy.harness.suite import Suite
from ecluse.policy.installation import Installation
from ecluse.policy.loading.store import PolicyStore
from ecluse.workspace.model import Workspace
from ecluse_classifiers.places import Places
from tests.support.checkpoints import actions, shell

SAMPLES = Path(__file__).parent / "version_1"


def restore(dump, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.executescript((SAMPLES / dump).read_text())


def test_a_policy_with_its_programs_and_suite():
    report = run_suite(Suite(str(SAMPLES / "cases.toml")))
    assert [result.failures for result in report.results] == [()] * 7
    assert unreached([report]) == []


def test_settings(monkeypatch):
    monkeypatch.setattr(settings, "path", lambda: str(SAMPLES / "settings.toml"))
    caps = Caps(1 << 20, 2 << 20, 3 << 20, 2 * 24 * 3600)
    assert settings.load() == settings.Settings(Mode.AUTO, 30, caps)


def test_an_audit_trail_is_read_and_carried_on(tmp_path):
    restore("audit.sql", tmp_path / "audit.db")
    shutil.copyfile(SAMPLES / "audit.db.head", tmp_path / "audit.db.head")
    path = str(tmp_path / "audit.db")
    [decision] = audit.read_decisions(path=path)
    assert (decision.command, decision.verdict, decision.answer) == ("git push", "ask", "accepted")
    with closing(audit.AuditTrail(path)) as trail:
        assert trail.append(audit.Record(event=audit.Event.CLOSED)) == 4
        policy = PolicyStore(Installation.with_home(str(tmp_path)), [str(SAMPLES / "policy.toml")])
        assert trail.append(audit.Record(event=audit.Event.CLOSED), policy.policy()) > 5
    assert audit.verify(path).problems == ()


def test_checkpoints(tmp_path):
    folder = hashlib.sha256(b"/workspace").hexdigest()[:32]
    restore("checkpoints.sql", tmp_path / "checkpoints" / folder / "checkpoints.db")
    with closing(Store(str(tmp_path))) as store:
        history = store.history(Workspace("/workspace", Places(str(tmp_path))))
        [past] = history.operations()
        changes = actions(history.changes(OperationFilter(past.operation.id)))
        assert changes == {"a.txt": "changed", "link": "deleted", "made": "created"}
        assert "-old\n+new\n" in history.diff(OperationFilter(session="one"))


def test_checkpoints_still_undo(tmp_path):
    (root := tmp_path.resolve() / "workspace").mkdir()
    folder = hashlib.sha256(bytes(root)).hexdigest()[:32]
    restore("checkpoints.sql", path := tmp_path / "checkpoints" / folder / "checkpoints.db")

    def owned(packed):
        state = msgpack.decode(packed)
        return msgpack.encode(state and [state[0], [os.getuid(), os.getgid()], *state[2:]])

    with closing(sqlite3.connect(path)) as database, database:
        database.create_function("owned", 1, owned)
        moved = "path = CAST(? || substr(CAST(path AS TEXT), 11) AS BLOB)"
        statement = f"UPDATE steps SET {moved}, before = owned(before), after = owned(after)"
        database.execute(statement, [str(root)])
    shell("umask 022; echo new > a.txt; mkdir made", root, tmp_path)
    with closing(Store(str(tmp_path))) as store:
        history = store.history(Workspace(str(root), Places(str(tmp_path))))
        assert undo.apply(history, undo.plan(history)).refused == ()
    assert shell("ls; cat link", root, tmp_path) == "a.txt\nlink\nold\n"
