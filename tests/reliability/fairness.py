"""While one client does its worst, another's checks and the approver are still served."""

import asyncio
import multiprocessing
import statistics
import time
from contextlib import contextmanager, suppress

from ecluse.client import AsyncClient, ClientError, Write
from tests.support.daemon import Daemon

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
}
LESSER_GREED = {
    "200 kB of commands": ("echo word;" * 20_000, 2),
    "short commands with deep loops": (LOOPS, 2),
    "a flood of checks": ("ls", 800),
}
HEREDOC = "cat > notes.txt <<'END'\n" + "A line of notes.\n" * 500 + "END"
#: In one queue for all, others would wait as long as the greedy client itself.
MOST_SHARE_OF_ITS_WAIT = 1 / 3


async def call(client, session, request):
    with suppress(ClientError):
        await (client.check if isinstance(request, str) else client.access_file)(session, request)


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
    processes, session = multiprocessing.get_context("spawn"), daemon.open("auto")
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


def fairness(folder, short):
    rounds, shares = 5 if short else 100, []
    yield "median/longest wait in ms"
    with Daemon(folder) as daemon:
        session = daemon.open("auto")
        calls = {
            "check": lambda: daemon.agent.check(session, "git status"),
            "8 kB check": lambda: daemon.agent.check(session, HEREDOC),
            "approver": daemon.approver.list_requests,
        }
        for name, greed in (LESSER_GREED if short else GREED).items():
            waits = {each: [] for each in calls}
            with greedy_client(daemon, *greed) as its_wait:
                while len(waits["check"]) < rounds or not its_wait.value:
                    for each in calls:
                        waits[each].append(timed(calls[each]))
            medians = {each: statistics.median(waits[each]) for each in calls}
            shown = (f"{n} {medians[n] * 1000:.0f}/{max(waits[n]) * 1000:.0f}" for n in calls)
            yield f"beside {name} (its own: {its_wait.value * 1000:.0f}): {', '.join(shown)}"
            shares.append(max(medians.values()) / its_wait.value)
    assert max(shares) <= MOST_SHARE_OF_ITS_WAIT


def timed(work):
    time.sleep(0.005)
    started = time.monotonic()
    work()
    return time.monotonic() - started
