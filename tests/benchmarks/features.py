"""Every other feature, on a small and a large input, through each way of reaching it."""

import itertools
import json
import subprocess
from contextlib import contextmanager

from ecluse.client import ListFolder, Patch, Read, Replacement, Search, Write
from tests.benchmarks.inputs import fill_trail, rules
from tests.benchmarks.installation import ECLUSE, HOOK
from tests.benchmarks.measuring import duration, ecluse, medians, timed
from tests.benchmarks.sandbox import execute
from tests.benchmarks.startup import ask_hook
from tests.support.policy import rule

HEADER = ("What", "Through", "Small", "Large")
_SMALL_FILES, _ROUNDS = 200, 3
_MODE = ("--mode", "contained")
_OPAQUE = 'python3 -S -c \'import time; print(time.time(), file=open("out.txt", "w"))\''

_versions = itertools.count()


def rows(inputs):
    small = list(_measure(inputs, inputs.workspace(_SMALL_FILES), _SMALL_FILES))
    large = _measure(inputs, inputs.large_workspace, inputs.files)
    for (what, way, first), (_, _, second) in zip(small, large, strict=True):
        yield what, way, duration(first), duration(second)


def _measure(inputs, workspace, size):
    """`size` is the files in the workspace. Every other input is in proportion."""
    daemon = inputs.daemon(workspace)
    daemon.policy("version = 1\n" + rule("ban", path="*.kdbx") + rule("ban", command="git push"))
    (workspace / "long.txt").write_text(_text(size))
    yield from _without_daemon(daemon, size)
    with daemon:
        session = daemon.open("contained")
        yield "First command of a session", "gRPC", timed(execute, daemon, session, "ls")
        yield "First opaque command", "gRPC", timed(execute, daemon, session, _OPAQUE)
        yield from _each("gRPC", _over_grpc(daemon, session, size))
        with _mcp(daemon) as tool:
            yield "Start, and a first command", "MCP", timed(tool, "run", {"command": "ls"})
            yield from _each("MCP", _over_mcp(tool, size))
        yield from _each("command line", _over_command_line(daemon))


def _each(way, calls):
    for what, call in calls.items():
        yield what, way, *medians(_ROUNDS, lambda _, call=call: call())


def _text(lines):
    return f"version {next(_versions)}\n" + "".join(f"line {n}\n" for n in range(lines))


def _without_daemon(daemon, size):
    fill_trail(daemon, 5 * size)
    suite, history, policy = (daemon.folder / name for name in ("suite.toml", "history", "p.toml"))
    policy.write_text(rules(size // 200))
    case = '[[case]]\ncommand = "cat file{}"\nexpect = "allow"\n'
    suite.write_text('mode = "auto"\n' + "".join(map(case.format, range(size // 20))))
    history.write_text("".join(f"git push remote{number}\n" for number in range(size // 20)))
    commands = {
        "`log`, the last 50 rows": ("log", "-n", "50"),
        "`log --grep`": ("log", "--grep", "name77 "),
        "`log --json`, all rows": ("log", "--json"),
        "`policy check`": ("policy", "check", policy),
        "`policy test`": ("policy", "test", suite),
        "`policy replay`": ("policy", "replay", "--user", policy, history),
    }
    calls = {what: lambda argv=argv: ecluse(daemon, *argv) for what, argv in commands.items()}
    yield from _each("command line", calls)
    try:
        yield (
            "`run`, starting the daemon",
            "command line",
            timed(ecluse, daemon, "run", *_MODE, "ls"),
        )
    finally:
        ecluse(daemon, "stop")


def _over_grpc(daemon, session, size):
    agent = daemon.agent

    def access(request):
        assert agent.access_file(session, request).permit.granted

    def new_session():
        opened = daemon.open("contained")
        execute(daemon, opened, "ls")
        agent.close_session(opened)

    def preview():
        assert not agent.check(session, _OPAQUE, deep=True).preview.unavailable

    return {
        "Another session: open, command, close": new_session,
        "Command that reads": lambda: execute(daemon, session, "ls"),
        "Opaque command": lambda: execute(daemon, session, _OPAQUE),
        "Read": lambda: access(Read("long.txt")),
        "List, recursively": lambda: access(ListFolder(recursive=True)),
        "Search": lambda: access(Search("nowhere")),
        "Write": lambda: access(Write("long.txt", _text(size))),
        "Patch": lambda: access(Patch("long.txt", (Replacement("version ", "version 1"),))),
        "The session's diff": lambda: agent.get_diff(session),
        "Write, and undo": lambda: daemon.approver.undo(
            session, agent.access_file(session, Write("long.txt", _text(size))).permit.operation_id
        ),
        "Deep preview": preview,
    }


def _over_mcp(tool, size):
    return {
        "Check": lambda: tool("check", {"command": "git status"}),
        "Command that reads": lambda: tool("run", {"command": "ls"}),
        "Read": lambda: tool("read_file", {"path": "long.txt"}),
        "Search": lambda: tool("search_files", {"pattern": "nowhere"}),
        "Write": lambda: tool("write_file", {"path": "long.txt", "content": _text(size)}),
        "The session's diff": lambda: tool("get_diff", {}),
    }


def _over_command_line(daemon):
    return {
        "`run`, a command that reads": lambda: ecluse(daemon, "run", *_MODE, "ls"),
        "`run`, an opaque command": lambda: ecluse(daemon, "run", *_MODE, _OPAQUE),
        "`undo`": lambda: ecluse(daemon, "undo", "--yes"),
        "`check --deep`": lambda: ecluse(daemon, "check", "--deep", *_MODE, _OPAQUE),
        "`status`": lambda: ecluse(daemon, "status"),
        "The hook, on `grep -r`": lambda: ask_hook(daemon, "grep -r value .", HOOK, "claude"),
    }


@contextmanager
def _mcp(daemon):
    """Yields a function that calls a tool. It speaks JSON-RPC itself, to time only the server."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    argv, numbers = [ECLUSE, "mcp", *_MODE], itertools.count()
    with subprocess.Popen(argv, cwd=daemon.workspace, env=daemon.environment, **pipes) as server:

        def send(method, **fields):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **fields}), file=server.stdin)
            server.stdin.flush()
            return json.loads(server.stdout.readline())["result"] if "id" in fields else None

        def tool(name, arguments):
            if not (number := next(numbers)):
                client = {"clientInfo": {"name": "benchmark", "version": "1"}, "capabilities": {}}
                send("initialize", id="first", params={"protocolVersion": "2025-06-18", **client})
                send("notifications/initialized")
            result = send("tools/call", id=number, params={"name": name, "arguments": arguments})
            assert not result.get("isError"), result

        yield tool
