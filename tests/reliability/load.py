"""Many sessions at once: each gets its own verdicts and output, and nothing piles up."""

import asyncio
import random
import time
from collections import Counter

from ecluse.audit import verify
from ecluse.client import AsyncClient, Patch, Read, Replacement, Request, Search, Write, collect
from tests.reliability.usage import usage_of
from tests.support.calls import ban
from tests.support.daemon import Daemon

MODES = ("manual", "auto", "contained")
VERDICTS = {  # in each of those modes
    "cat {name}.txt | wc -l": ("ask", "allow", "allow"),
    "sed -i s/a/b/ {name}.txt": ("ask", "allow", "allow"),
    "python3 {name}.py": ("ask", "ask", "allow"),
    "git push origin {name}": ("ask", "ask", "ask"),
    "env A={name} shred {name}.txt": ("deny", "deny", "deny"),
    "echo {name}; if": ("deny", "deny", "deny"),
}
WEIGHTS = {"check": 75, "read": 12, "search": 3, "patch": 6, "execute": 4}
ROUNDS = 10
# The allocator keeps some of its peak, and caches of recent workspaces hold descriptors.
SPARE_MEGABYTES, SPARE_DESCRIPTORS = 15, 8


class Agent:
    """Its file holds its name and a count, so that it can tell any answer that is another's."""

    def __init__(self, daemon, client, number):
        self.name, self.client, self.random = f"agent{number}", client, random.Random(number)
        self.path, self.edits, self.mode = f"{self.name}.txt", 0, number % len(MODES)
        self.workspace = daemon.workspace / (self.name if number % 2 else "shared")
        self.workspace.mkdir(exist_ok=True)
        self.session = daemon.open(MODES[self.mode], workspace=str(self.workspace))

    @property
    def line(self):
        return f"{self.name} {self.edits}\n"

    async def work(self, count):
        kinds = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=count)
        for kind in kinds:
            await getattr(self, kind)()
        return Counter(kinds)

    async def create(self):
        await self.client.access_file(self.session, Write(self.path, self.line))

    async def check(self):
        command, expected = self.random.choice(list(VERDICTS.items()))
        checked = await self.client.check(self.session, command.format(name=self.name))
        assert checked.verdict.decision == expected[self.mode], (command, checked)

    async def read(self):
        result = await self.client.access_file(self.session, Read(self.path))
        assert result.content.text == self.line, result

    async def search(self):
        result = await self.client.access_file(self.session, Search(f"^{self.name} ", self.path))
        assert [match.text for match in result.matches.matches] == [self.line.strip()], result

    async def patch(self):
        old, self.edits = self.line, self.edits + 1
        patch = Patch(self.path, (Replacement(old, self.line),))
        result = await self.client.access_file(self.session, patch)
        assert (result.permit.answer is None) == (MODES[self.mode] != "manual"), result
        assert (self.workspace / self.path).read_text() == self.line, result

    async def execute(self):
        also = self.random.choice(["", f"; echo {self.edits} > {self.name}.out"])
        command = f"cat {self.path}; echo {self.name} >&2{also}; exit {self.edits % 100}"
        done = collect([event async for event in self.client.execute(self.session, command)])
        expected = self.line.encode(), f"{self.name}\n".encode(), self.edits % 100
        assert (done.stdout, done.stderr, done.outcome.status) == expected, done


async def accept_all(person):
    async for event in person.watch_requests():
        if isinstance(event, Request):
            await person.answer_request(event.id, True)


async def generation(daemon, numbers, rounds, each):
    """Opens sessions, works and closes them. Gives the work done, and the usage by round."""
    done, usages = Counter(), []
    async with AsyncClient(daemon.agent_socket) as client:
        async with AsyncClient(daemon.approver_socket) as person, asyncio.TaskGroup() as tasks:
            accepting = tasks.create_task(accept_all(person))
            agents = [Agent(daemon, client, number) for number in numbers]
            await asyncio.gather(*(agent.create() for agent in agents))
            for _ in range(rounds):
                done = sum(await asyncio.gather(*(agent.work(each) for agent in agents)), done)
                usages.append(usage_of(daemon))
            accepting.cancel()
        await asyncio.gather(*(client.close_session(agent.session) for agent in agents))
    return done, usages


def load(folder, short):
    sessions, operations = (6, 600) if short else (100, 100_000)
    each = operations // sessions // ROUNDS
    first = 0 if short else sessions  # new workspaces, if the warm-up has filled the caches
    with Daemon(folder) as daemon:
        daemon.policy(ban("shred"))
        asyncio.run(generation(daemon, range(sessions), 2, each))
        before, started = usage_of(daemon), time.monotonic()
        done, usages = asyncio.run(generation(daemon, range(first, first + sessions), ROUNDS, each))
        after, seconds = usage_of(daemon), time.monotonic() - started
    yield f"{sessions} sessions, {done.total()} operations in {seconds:.0f} s: {dict(done)}"
    yield f"warmed up, no session open: {before}"
    yield f"halfway: {usages[ROUNDS // 2 - 1]}"
    yield f"at the end: {usages[-1]}"
    yield f"all closed: {after}"
    assert after.megabytes <= before.megabytes + SPARE_MEGABYTES
    assert after.descriptors <= before.descriptors + SPARE_DESCRIPTORS
    assert (after.processes, after.mounts) == (0, before.mounts)
    assert not verify(str(daemon.state / "audit.db")).problems
