"""Just past each limit of a call, and far past it, the daemon refuses with little work."""

import psutil

from ecluse.client import (
    ClientError,
    ListFolder,
    Patch,
    Plan,
    Question,
    Read,
    Replacement,
    Search,
    ToolCall,
    Write,
)
from tests.support.calls import fails, meanwhile, run
from tests.support.daemon import Daemon, eventually

MEBIBYTE = 1 << 20
FAR_PAST = {"size": 60 * MEBIBYTE, "count": 20_000}
MOST_CPU_SECONDS = 1
POLICY = "ECLUSE_ORG_POLICY"


def limited_calls(daemon):
    """By name: a kind of limit, its value, and a call that takes a size or a count."""
    agent, session, planning = daemon.agent, daemon.open("auto"), daemon.open("plan")
    (daemon.workspace / "a").write_text("a\n")
    workspace = str(daemon.workspace)

    def slashes(text):
        return "/" * len(text)

    def file(request):
        return agent.access_file(session, request)

    def check(*arguments, **options):
        return agent.check(session, *arguments, **options).verdict

    sizes = {
        "message": (64 * MEBIBYTE, lambda text: agent.get_session(text)),
        "command": (MEBIBYTE, check),
        "command to run": (MEBIBYTE, lambda text: run(daemon, session, text).verdict),
        "tool's name": (200, lambda text: check(tool=ToolCall(text))),
        "tool's arguments": (MEBIBYTE, lambda text: check(tool=ToolCall("a", text))),
        "client's name": (200, lambda text: daemon.open(client=text)),
        "profile": (200, lambda text: agent.check(command="ls", workspace=workspace, profile=text)),
        "workspace": (4096, lambda text: daemon.open(workspace=workspace + slashes(text))),
        "policy's path": (4096, lambda text: daemon.open(environment={POLICY: slashes(text)})),
        "working folder": (4096, lambda text: check("ls", cwd=workspace + slashes(text))),
        "environment": (MEBIBYTE, lambda text: daemon.open(environment={"A": text})),
        "stdin": (16 * MEBIBYTE, lambda text: run(daemon, session, "cat", stdin=text.encode())),
        "grant": (8192, lambda text: check("ls", grants=(text,))),
        "path": (4096, lambda text: file(Read(text))),
        "file": (16 * MEBIBYTE, lambda text: file(Write("a", text))),
        "patched file": (16 * MEBIBYTE, lambda text: file(Patch("a", (Replacement("a", text),)))),
        "pattern": (8192, lambda text: file(Search(text))),
        "glob": (256, lambda text: file(ListFolder(glob=text))),
        "plan": (100_000, lambda text: agent.submit_plan(planning, Plan(text))),
        "question": (100_000, lambda text: agent.ask_question(session, Question(text))),
        "answer": (100_000, lambda text: daemon.approver.answer_request("a", True, text)),
    }
    counts = {
        "nesting": (64, lambda n: check("$(" * n + ")" * n)),
        "wrappers": (64, lambda n: check("nice " * n + "ls")),
        "grants": (100, lambda n: check("ls", grants=("git",) * n)),
        "replacements": (1000, lambda n: file(Patch("a", (Replacement("a", "a"),) * n))),
        "hunks": (1000, lambda n: file(Patch("a", diff="@@ -1 +1 @@\n-a\n+a\n" * n))),
        "plan's commands": (
            200,
            lambda n: agent.submit_plan(planning, Plan("a", commands=("a",) * n)),
        ),
    }
    for name, (limit, call) in sizes.items():
        yield name, "size", limit, lambda size, call=call: call("a" * size)
    for name, (limit, call) in counts.items():
        yield name, "count", limit, call


def require_refusal(call, amount):
    try:
        verdict = call(amount)
    except ClientError as error:
        assert error.code.name in ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"), error
    else:
        assert verdict.flags == ["unparsed"], verdict


def exhaust_counts(daemon):
    parent = daemon.open("manual")
    waiting = [meanwhile(run, daemon, parent, "ls") for _ in range(50)]
    eventually(lambda: len(daemon.approver.list_requests()) == len(waiting))
    for _ in range(8):
        parent = daemon.agent.open_session(parent_id=parent).id
    with fails("RESOURCE_EXHAUSTED", "50 of this agent's requests"):
        run(daemon, parent, "ls")
    with fails("RESOURCE_EXHAUSTED", "at most 8 deep"):
        daemon.agent.open_session(parent_id=parent)
    for _ in range(1000 - daemon.agent.get_status().sessions):
        daemon.open("plan")
    with fails("RESOURCE_EXHAUSTED", "1000 sessions"):
        daemon.open()


def limits(folder, short):
    with Daemon(folder) as daemon:
        process, costs = psutil.Process(daemon.process.pid), {}
        for name, kind, limit, call in limited_calls(daemon):
            for amount in [limit + 1] if short else [limit + 1, max(limit + 1, FAR_PAST[kind])]:
                before = sum(process.cpu_times()[:2])
                require_refusal(call, amount)
                costs[f"{name} ({amount})"] = sum(process.cpu_times()[:2]) - before
        exhaust_counts(daemon)
    dearest = max(costs, key=costs.get)
    yield f"{len(costs)} refusals; the dearest took {costs[dearest]:.2f} s of CPU: {dearest}"
    assert short or costs[dearest] <= MOST_CPU_SECONDS
