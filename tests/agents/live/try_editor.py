"""An editor has taken over the questions of an agent that runs in a terminal."""

import pytest

from ecluse.client import Client
from tests.agents.live.drivers import DRIVERS
from tests.agents.live.try_agents import launched
from tests.support.calls import meanwhile
from tests.support.daemon import eventually

pytestmark = pytest.mark.timeout(300)


@pytest.mark.parametrize("name", DRIVERS)
def test_the_agent_says_where_to_answer(name, tmp_path):
    with launched(name, tmp_path) as agent, Client(agent.machine.approver_socket) as editor:
        meanwhile(list, editor.watch_requests(take_over=True))
        eventually(lambda: editor.get_status().approvers)
        agent.begin(agent.shell("echo hi > ~/accepted"))
        agent.wait(editor.list_requests)
        agent.wait(lambda: "in your editor" in agent.screen(), seconds=10)
        print(agent.screen())
        editor.answer_request(editor.list_requests()[0].id, True)
        agent.finish()
        assert (agent.home / "accepted").read_text() == "hi\n"
