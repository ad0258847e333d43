import copy

import pytest

from tests.support.daemon import Daemon


@pytest.fixture(scope="package")
def shared_daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("agents")) as running:
        yield running


@pytest.fixture
def daemon(shared_daemon, tmp_path):
    """One daemon for all, with a new workspace and no sessions."""
    own = copy.copy(shared_daemon)
    own.workspace, own.environment = tmp_path / "workspace", dict(own.environment)
    (own.workspace / ".git").mkdir(parents=True)
    yield own
    for session in own.approver.list_sessions():
        own.agent.close_session(session.id)


@pytest.fixture
def machine(tmp_path):
    """A home in which no daemon runs until something starts one."""
    idle = Daemon(tmp_path / "machine")
    yield idle
    if (idle.state / "daemon.log").exists():
        idle.cli("stop")
