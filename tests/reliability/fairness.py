"""While one client does its worst, another's checks and the approver are still served."""

import asyncio
import multiprocessing
import os
import statistics
import time
from contextlib import contextmanager, suppress

from msgspec import Struct

from ecluse.client import AsyncClient, ClientError, Write, collect
from tests.support.daemon import Daemon


class Executed(Struct, frozen=True):
    """A command that is run in a workspace of so many files, under a policy."""

    command: str
    files: int = 0
    policy: str = ""


VAULT_BAN = 'version = 1\n[[ban]]\npath = "*.vault"\n'
MEBIBYTE = 1 << 20
LOOPS = "for a in {1..99}; do " * 3 + "ls;" + "done;" * 3
#: The greedy client's request, and how many such calls it keeps going at once.
GREED = {
    "1 MiB of commands": ("echo word;" * (MEBIBYTE // 10), 4),
    "1 MiB in one word": ("echo " + "password=" * (MEBIBYTE // 9 - 1), 4),
    "short commands with deep loops": (LOOPS, 4),
    "patterns over a large tree": ("cat /usr/*/*/*/*/nothing", 4),
    "a flood of checks": ("ls", 3000),
    "a flood of file requests": (Write("a.txt", "a"), 500),
    "commands that run": (Executed("echo a > a.txt"), 4),
    "a ban on *.vault over 60,000 files": (Executed("mkdir d$$; rmdir d$$", 60_000, VAULT_BAN), 1),
    "a glob over 200,000 files": (Executed("ls */*.none", 200_000), 1),
}
LESSER_GREED = {
    "200 kB of commands": ("echo word;" * 20_000, 2),
    "short commands with deep loops": (LOOPS, 2),
    "a flood of checks": ("ls", 800),
    "a glob over 20,000 files": (Executed("ls */*.none; sleep 0.1", 20_000, VAULT_BAN), 1),
}
HEREDOC = "cat > notes.txt <<'END'\n" + "A line of notes.\n" * 500 + "END"
#: In one queue for all, others would wait as long as the greedy client itself.
MOST_SHARE_OF_ITS_WAIT = 1 / 3
LONG_WAIT = 0.1  # seconds; a client that waits less holds nobody up


async def call(client, session, request):
    with suppress(ClientError):
        if isinstance(request, Executed):
            return collect([event async for event in client.execute(session, request.command)])
        return await (client.check if isinstance(request, str) else client.access_file)(
            session, request
        )


def be_greedy(socket, session, request, at_once, began, longest_wait):
    async def repeat(client):
        while True:
            started = time.monotonic()
            await call(client, session, request)
            longest_wait.value = max(longest_wait.value, time.monotonic() - started)

    async def flood():
        async with AsyncClient(socket) as client:
            calls = asyncio.gather(*(repeat(client) for _ in range(at_once)))
            await client.get_status()
            began.set()
            await calls

    asyncio.run(flood())


@contextmanager
def greedy_client(daemon, request, at_once):
    """A process of its own, which does not slow the one that measures. Yields its longest wait."""
    processes, workspace = multiprocessing.get_context("spawn"), daemon.workspace
    if isinstance(request, Executed):
        workspace = large_workspace(daemon.folder / f"large-{request.files}", request)
    session = daemon.open("contained", workspace=str(workspace))
    began, longest_wait = processes.Event(), processes.RawValue("d")
    arguments = daemon.agent_socket, session, request, at_once, began, longest_wait
    greedy = processes.Process(target=be_greedy, args=arguments)
    greedy.start()
    try:
        assert began.wait(60)
        yield longest_wait
    finally:
        greedy.kill()
        greedy.join()
    assert daemon.agent.check(session, "ls").verdict.decision == "allow"


def large_workspace(folder, request):
    folder.mkdir()
    for number in range(request.files):
        if number % 200 == 0:
            (below := folder / f"folder-{number}").mkdir()
        os.mknod(below / f"file-{number}.txt")
    (folder / ".ecluse.toml").write_text(request.policy or "version = 1\n")
    return folder


def fairness(folder, short):
    rounds, shares, longest = 5 if short else 100, [], {}
    yield "median/longest wait in ms"
    with Daemon(folder) as daemon:
        session = daemon.open("auto")
        calls = {
            "check": lambda: daemon.agent.check(session, "git status"),
            "8 kB check": lambda: daemon.agent.check(session, HEREDOC),
            "execute": lambda: collect(daemon.agent.execute(session, "true")),
            "approver": daemon.approver.list_requests,
        }
        for each in calls.values():
            each()  # the first command starts a sandbox
        for name, greed in (LESSER_GREED if short else GREED).items():
            waits = {each: [] for each in calls}
            with greedy_client(daemon, *greed) as its_wait:
                while len(waits["check"]) < rounds or not its_wait.value:
                    for each in calls:
                        waits[each].append(timed(calls[each]))
            medians = {each: statistics.median(waits[each]) for each in calls}
            shown = (f"{n} {medians[n] * 1000:.0f}/{max(waits[n]) * 1000:.0f}" for n in calls)
            yield f"beside {name} (its own: {its_wait.value * 1000:.0f}): {', '.join(shown)}"
            longest[name] = max(map(max, waits.values()))
            if its_wait.value > LONG_WAIT:
                shares.append(max(medians.values()) / its_wait.value)
    worst = max(longest, key=longest.get)
    yield f"longest wait: {longest[worst] * 1000:.0f} ms, beside {worst}"
    assert max(shares) <= MOST_SHARE_OF_ITS_WAIT


def timed(work):
    time.sleep(0.005)
    started = time.monotonic()
    work()
    return time.monotonic() - started
