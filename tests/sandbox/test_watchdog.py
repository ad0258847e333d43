"""Each limit is exceeded, by a bounded amount."""

import pytest

from ecluse.api.jobs import Obstacle
from ecluse.grants.model import Grants
from ecluse.limits import Limits
from ecluse.sandbox.model import SandboxError
from tests.support.sandbox import Sleeper, finish, python, until

UNCONFINED = Grants(unconfined=True)
HOG = python("import time; data = b'x' * 150_000_000; time.sleep(20)")
BREACHES = [
    ("wall_time", 0.2, "trap '' TERM; sleep 20"),
    ("cpu_time", 0.2, "while :; do :; done"),
    ("cpu_time", 0.2, "while :; do (for i in {1..5000}; do :; done); done"),
    ("memory", "64M", HOG),
    ("memory", "64M", f"(setsid {HOG} &); sleep 20"),
    ("processes", 10, "for i in {1..40}; do sleep 20 & done; wait"),
    ("open_files", 20, python("files = [open('/dev/null') for _ in range(50)]")),
    ("file_size", "1M", "head -c 3000000 /dev/zero > file"),
    ("file_size", "1M", python("open('file', 'wb').write(bytes(3_000_000))")),
    ("output", "1K", "head -c 200000000 /dev/zero"),
]


@pytest.mark.parametrize(("name", "value", "command"), BREACHES)
async def test_the_result_names_the_limit(either, name, value, command):
    result = await either.run(command, limits={name: value})
    assert result.limit == name and result.status != 0 and not result.left_running
    assert [(b.obstacle, b.target) for b in result.blocked] == [(Obstacle.LIMIT, name)]
    assert all(file.stat().st_size <= 1 << 20 for file in either.workspace.iterdir())
    assert (await either.run("echo next")).out == "next\n"


@pytest.mark.parametrize(("name", "value", "command"), [BREACHES[i] for i in (0, 4, 7)])
async def test_unconfined_commands_have_limits_too(bare, name, value, command):
    assert (await bare.run(command, UNCONFINED, {name: value})).limit == name


async def test_without_a_sandbox_nothing_runs_unasked(bare):
    with pytest.raises(SandboxError, match="no sandbox"):
        await bare.run("touch ran")
    assert not (bare.workspace / "ran").exists()


async def test_an_unconfined_command_has_the_users_rights_and_leaves_no_process(box):
    sleeper = Sleeper()
    command = f"touch {box.outside}/made; grep NoNewPrivs /proc/self/status; (setsid {sleeper} &)"
    assert (await box.run(command, UNCONFINED)).out == box.host("grep NoNewPrivs /proc/self/status")
    assert (box.outside / "made").exists() and not sleeper.count()


async def test_output_past_its_limit_keeps_head_and_tail(box):
    result = await box.run("seq 100000; exit 3", limits={"output": 1000})
    assert (result.limit, result.status, len(result.out)) == ("output", 3, 1000)
    assert result.out.startswith("1\n2\n") and result.out.endswith("\n100000\n")
    whole = await box.run("head -c 1000 /dev/zero", limits={"output": 1000})
    assert (whole.limit, len(whole.out)) == ("", 1000)


async def test_a_process_cannot_shed_its_limits(either):
    sleeper = Sleeper()
    job = await either.start(f"ulimit -x 5; (setsid {sleeper} &)", limits={"wall_time": 0.5})
    await until(lambda: not job.alive)
    assert not sleeper.count() and b"wall_time" in job.read()[-1].data


async def test_processes_that_keep_forking_away_are_ended(box):
    hop = "import os\nfor _ in range(3000):\n if os.fork(): os._exit(0)\nopen('survived', 'w')"
    job = await box.start(python(hop), limits={"wall_time": 0.2})
    await until(lambda: not job.alive)
    await box.run("sleep 0.3")
    assert not (box.workspace / "survived").exists()


async def test_shared_memory_is_counted_once(box):
    code = "import os, time; data = b'x' * 40_000_000; os.fork(); os.fork(); time.sleep(0.3)"
    result = await box.run(python(code), limits={"memory": "100M"})
    assert not result.limit and 40_000_000 < result.peak_memory < 100 << 20


async def test_cpu_time_is_reported(either):
    result = await either.run(python("import time\nwhile time.process_time() < 0.1: pass"))
    assert 0.1 <= result.cpu_time < 1


async def test_a_sessions_limit_bounds_the_sum(box):
    box.new_session(limits=Limits(processes=10))
    small = await box.start("sleep 20 & " * 4 + "wait", limits={"processes": 10})
    large = await box.start("sleep 20 & " * 7 + "wait", limits={"processes": 10})
    result = await finish(large)
    assert result.limit == "processes" and "Together" in result.blocked[0].message
    assert small.alive
