"""Commands as agents use them: streams, input, terminals, signals and the background."""

import asyncio
import os
import signal

import pytest

from ecluse.api.jobs import Stream
from ecluse.grants.model import WIDE
from ecluse.limits import Limits
from ecluse.sandbox.model import SandboxError, TooManyCommandsError
from tests.support.sandbox import EDIT, Sleeper, finish, python, until


async def test_streams_status_and_use(either):
    result = await either.run("echo out; echo err >&2; echo kept > file; exit 3")
    assert (result.out, result.err, result.status) == ("out\n", "err\n", 3)
    assert (either.workspace / "file").read_text() == "kept\n"
    assert result.peak_memory > 0 and result.wall_time > 0
    assert not (result.limit or result.blocked or result.left_running)


async def test_bytes_pass_unchanged(either):
    data = bytes(range(256)) * 2000
    assert (await either.run("cat", stdin=data)).bytes() == data


async def test_a_shell_has_only_its_three_streams_and_default_signals(either):
    assert (await either.run("ls /proc/$$/fd; cat")).out.split() == ["0", "1", "2"]
    assert (await either.run("yes | head -1; echo ${PIPESTATUS[0]}")).out == "y\n141\n"
    result = await either.run("kill -INT $$; sleep 1")
    assert (result.status, result.signal) == (130, signal.SIGINT)


async def test_a_command_longer_than_an_argument_may_be(either):
    result = await either.run(f"cd /usr; wc -c <<'EOF'\n{'x' * 900_000}\nEOF\nexit 4")
    assert (result.out, result.status, result.cwd) == ("900001\n", 4, "/usr")


async def test_cwd(either):
    sub = either.write("a b/file").parent
    assert (await either.run("pwd", cwd=str(sub))).out == f"{sub}\n"
    result = await either.run("cd 'a b'; (cd /); false")
    assert (result.cwd, result.status) == (str(sub), 1)
    assert (await either.run("cd nowhere")).cwd == either.cwd
    with pytest.raises(SandboxError, match="nowhere"):
        await either.run("true", cwd=f"{either.cwd}/nowhere")
    assert (await either.run("true")).status == 0


async def test_a_nul_byte_is_refused(box):
    with pytest.raises(SandboxError, match="NUL"):
        await box.run("echo \0")


async def test_input_to_a_running_job(either):
    job = await either.start("read a; echo got $a; cat", interactive=True)
    await job.write(b"one\n")
    assert (await anext(job.output())).data == b"got one\n"
    await job.write(b"two")
    job.close_input()
    assert (await finish(job)).out == "two"
    with pytest.raises(SandboxError, match="closed"):
        await job.write(b"late")


async def test_terminal(either):
    job = await either.start("tty; read a; echo $(stty size </dev/tty); read b", terminal=(24, 80))
    seen = b""
    job.resize(30, 100)
    await job.write(b"\n")
    async for chunk in job.output():
        seen += chunk.data
        if seen.endswith(b"30 100\r\n"):
            await job.write(b"\x03")
    assert b"/dev/pts/" in seen
    assert (await job.wait()).status == 130


async def test_signal_and_kill(either):
    job = await either.start("trap 'echo heard' USR1; echo up; while :; do sleep 0.05; done")
    output = job.output()
    await anext(output)
    job.signal(signal.SIGUSR1)
    while b"heard" not in (await anext(output)).data:
        pass
    await job.kill()
    assert (await job.wait()).signal == signal.SIGKILL


async def test_a_server_stays_for_the_next_command_which_can_stop_it(box):
    box.write("page", "hello")
    fetch = "curl -s --retry 50 --retry-connrefused --retry-delay 0 localhost:8123/page"
    wait = "until (: </dev/tcp/127.0.0.1/8123) 2>/dev/null; do sleep 0.02; done"
    job = await box.start(f"python3 -m http.server 8123 & echo $! > pid; {wait}; {fetch}")
    first = await finish(job)
    assert (first.out, first.left_running) == ("hello", True)
    assert (await box.run(fetch)).out == "hello"
    await until(lambda: any(b"GET /page" in chunk.data for chunk in job.read()))
    assert (await box.run("kill $(cat pid)")).status == 0
    await until(lambda: not job.alive)


async def test_killing_one_job_spares_the_others(either):
    first, second = Sleeper(), Sleeper()
    doomed = await either.start(f"(setsid {first} &); {first}")
    await either.start(str(second))
    await until(lambda: (first.count(), second.count()) == (2, 1))
    await doomed.kill()
    assert (first.count(), second.count()) == (0, 1)


async def test_concurrent_output_is_not_crossed(box):
    results = await asyncio.gather(*(box.run(f"echo {n}; sleep 0.05; echo {n}") for n in range(12)))
    assert [result.out for result in results] == [f"{n}\n{n}\n" for n in range(12)]


async def test_a_slow_reader_holds_the_command_back_and_loses_nothing(box):
    job = await box.start("head -c 20000000 /dev/zero; touch done")
    await asyncio.sleep(0.3)
    assert not (box.workspace / "done").exists()
    result = await finish(job)
    assert len(result.bytes()) == 20_000_000
    assert not any(chunk.skipped for chunk in result.chunks)


async def test_without_a_reader_head_and_tail_are_kept(box):
    job = await box.start("seq 1000000")
    job.detach()
    assert not (await job.wait()).limit
    chunks = job.read()
    kept = b"".join(chunk.data for chunk in chunks)
    assert kept.startswith(b"1\n2\n") and kept.endswith(b"\n1000000\n") and len(kept) == 1 << 20
    assert len(kept) + sum(chunk.skipped for chunk in chunks) == len(box.host("seq 1000000"))


async def test_output_of_a_process_substitution_is_not_lost(box):
    assert (await box.run("echo late > >(cat)")).out == "late\n"


async def test_concurrent_commands_limit(box):
    box.new_session(limits=Limits(concurrent_commands=1))
    job = await box.start("cat", interactive=True)
    with pytest.raises(TooManyCommandsError, match="concurrent_commands"):
        await box.start("true")
    await job.kill()
    await job.wait()
    assert (await box.run("true")).status == 0


async def test_a_caller_that_leaves_early_leaves_nothing_running(box):
    sleeper = Sleeper()
    for delay in (0, 0.01, 0.05, 0.15):
        starting = asyncio.create_task(box.start(str(sleeper)))
        await asyncio.sleep(delay)
        if not starting.cancel():
            await starting.result().kill()
    await box.run("true")
    await until(lambda: not sleeper.count())


async def test_nothing_leaks(box):
    async def one_session():
        sandbox = box.new_session()
        await box.run("cd /; cat", stdin=b"x")
        await box.run("true", terminal=(24, 80))
        await box.run("sleep 30 &")
        await sandbox.close()
        return len(os.listdir("/proc/self/fd")), len(asyncio.all_tasks())

    assert await one_session() == await one_session()


@pytest.mark.parametrize("grants", [EDIT, WIDE])
async def test_there_is_a_place_for_temporary_files(either, grants):
    result = await either.run('file=$(mktemp) && rm "$file" && echo "$file"', grants)
    assert result.status == 0 and str(either.state) not in result.out


async def test_python_multiprocessing_and_asyncio(either):
    code = "import asyncio, multiprocessing as m; asyncio.run(asyncio.sleep(0))\n"
    result = await either.run(python(code + "print(m.Pool(2).map(abs, [-1, -2]))"))
    assert (result.out, result.bytes(Stream.STDERR)) == ("[1, 2]\n", b"")
