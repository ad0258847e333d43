"""Most tests share one daemon. Each gets a new workspace, no policy and no sessions."""

import shutil

import pytest

from ecluse.api.jobs import Level
from ecluse.client import ClientError
from tests.support.daemon import Daemon, eventually


@pytest.fixture(scope="package")
def shared_daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon")) as running:
        yield running


@pytest.fixture
def daemon(shared_daemon, tmp_path):
    status = shared_daemon.agent.get_status()
    if status.level is not Level.FULL:
        pytest.skip(f"needs the full sandbox: {status.problems}")
    shared_daemon.workspace = tmp_path.resolve() / "workspace"
    shared_daemon.workspace.mkdir()
    yield shared_daemon
    for session in shared_daemon.approver.list_sessions():
        try:
            shared_daemon.approver.close_session(session.id)
        except ClientError as error:  # it went with its parent, or its process
            assert "no open session" in str(error)
    shutil.rmtree(shared_daemon.config, ignore_errors=True)
    shared_daemon.environment.pop("ECLUSE_ORG_POLICY", None)
    eventually(lambda: not shared_daemon.agent.get_status().approvers)
