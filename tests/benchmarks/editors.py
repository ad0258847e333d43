"""What an editor's plugin waits for, and what its watching costs an agent."""

import json
import subprocess
import sys
from contextlib import closing

from ecluse.client import Request, Write
from tests.benchmarks import installation
from tests.benchmarks.inputs import fill_trail
from tests.benchmarks.measuring import COMPARISON, compared, medians, within
from tests.support.calls import meanwhile, run

HEADER = COMPARISON
_UNNOTICED = 0.1  # seconds
_LINE = "value = (1, 2)\n"
# In a process of its own, as a plugin is, or it would share the interpreter's lock with the agent.
_WATCHER = """
import sys
from ecluse.client import Client
events = Client(sys.argv[1]).watch_sessions()
print(next(events).id, flush=True)
list(events)
"""


def rows(inputs):
    with inputs.daemon(inputs.workspace(200)) as daemon:
        yield _watched_commands(daemon)
        yield _over_grpc(daemon)
        yield _over_json_lines(daemon)
        yield from _review(daemon)
    for entries in (1000, 100_000):
        yield from _trail(inputs.daemon(), entries)


def _watched_commands(daemon):
    session = daemon.open("contained")
    [alone] = medians(200, lambda _: run(daemon, session, "true"))
    argv = [sys.executable, "-c", _WATCHER, daemon.approver_socket]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as plugin:
        plugin.stdout.readline()
        [watched] = medians(200, lambda _: run(daemon, session, "true"))
        plugin.kill()
    return compared("A command while a plugin watches", watched, "unwatched", alone, 1.1)


def _over_grpc(daemon):
    session = daemon.open("manual")
    meanwhile(run, daemon, session, "true")  # so that the stream has something to start with
    with closing(daemon.approver.watch_requests(session)) as events:
        next(events)

        def ask(_):
            running = meanwhile(run, daemon, session, "true")
            request = next(event for event in events if isinstance(event, Request))
            daemon.approver.answer_request(request.id, False)
            running.result()

        return within("A request shown and answered, over gRPC", *medians(50, ask), _UNNOTICED)


def _over_json_lines(daemon):
    session = daemon.open("manual")
    argv = [installation.ECLUSE, "approve", "--json", "--session", session]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, env=daemon.environment, **pipes) as plugin:

        def ask(_):
            running = meanwhile(run, daemon, session, "true")
            request = next(e for e in map(json.loads, plugin.stdout) if e["event"] == "request")
            answer = {"request_id": request["id"], "accept": False}
            print(json.dumps(answer), file=plugin.stdin, flush=True)
            running.result()

        [seconds] = medians(50, ask)
        plugin.communicate()
    return within("The same, through `approve --json`", seconds, _UNNOTICED)


def _review(daemon):
    session, person, folders = daemon.open("auto"), daemon.approver, (str(daemon.workspace),)

    def write(path, text):
        return daemon.agent.access_file(session, Write(path, text)).permit.operation_id

    for lines in (100, 100_000):
        write("file.py", _LINE * lines)
        chosen = {"session_id": session, "operation_id": write("file.py", _LINE * (lines + 1))}
        [seconds] = medians(5, lambda _, c=chosen: person.get_file_versions("file.py", **c))
        yield within(f"Both sides of a file of {lines:,} lines", seconds, _UNNOTICED)
    for total, more in ((10, 6), (2000, 1990)):
        for number in range(more):
            write("count", f"{total} {number}")
        [seconds] = medians(5, lambda _: person.list_operations(folders, limit=200))
        yield within(f"Listing the newest of {total:,} operations", seconds, _UNNOTICED)


def _trail(daemon, entries):
    fill_trail(daemon, entries)
    with daemon:
        read = daemon.approver.read_trail
        newest, oldest = medians(5, lambda _: read(), lambda _: read(session_id="0" * 24))
    yield within(f"The newest 100 of {entries:,} trail entries", newest, _UNNOTICED)
    yield within(f"The oldest session's, of {entries:,}", oldest, _UNNOTICED)
