import os
import time

import pytest

from ecluse.api.jobs import Level, Obstacle
from tests.support.calls import run
from tests.support.daemon import Daemon, eventually


def test_what_was_planted_before_the_kill_is_set_aside_by_the_next_daemon(tmp_path):
    with Daemon(tmp_path) as daemon:
        if daemon.agent.get_status().level is not Level.FULL:
            pytest.skip("this machine does not allow the full sandbox")
        older, planted, later = (
            daemon.workspace / name / ".mcp.json" for name in (os.fsdecode(b"\xff"), ".", "later")
        )
        older.parent.mkdir()
        older.touch()
        script = "import time; open('nosj.pcm.'[::-1], 'w'); time.sleep(30)"
        run(daemon, daemon.open("contained"), f'python3 -c "{script}"', detach_after=0)
        eventually(planted.exists)
        daemon.process.kill()
    time.sleep(1.1)  # until then, a path could be the command's
    later.parent.mkdir()
    later.touch()
    with daemon:
        session = daemon.open("contained")
        (blocked,) = run(daemon, session, "touch a").outcome.blocked
        assert (blocked.obstacle, blocked.target) == (Obstacle.SET_ASIDE, str(planted))
        assert run(daemon, session, "touch b").outcome.blocked == ()
    assert (older.exists(), planted.exists(), later.exists()) == (True, False, True)
