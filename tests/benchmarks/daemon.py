"""The daemon over gRPC, each figure beside its baseline: `python -m tests.benchmarks.daemon`."""

import statistics
import subprocess
import tempfile
import threading
import time

import grpc
import psutil

from ecluse.client import Chunk, Client, Write
from ecluse.v1.agent_service_pb2 import CheckRequest
from tests.support.daemon import Daemon

COMMANDS = [
    "git status --short",
    "ls -la src | head -20",
    "grep -n 'def main' src/app.py",
    "cd src && python -m pytest -q 2>&1 | tail -5",
    "git add -A && git commit -m 'Fix the parser'",
]


def medians(rounds, *calls):
    """In milliseconds, interleaved."""
    times = [[] for _ in calls]
    for number in range(rounds):
        for call, taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            call(number)
            taken.append((time.perf_counter() - start) * 1000)
    return [statistics.median(taken) for taken in times]


def compare(name, ours, baseline, against):
    print(f"{name}: {ours:.3f} ms, {ours / baseline:.2f} times {against} ({baseline:.3f} ms)")


def checks(daemon, session):
    with grpc.insecure_channel(f"unix:{daemon.agent_socket}") as channel:
        empty = channel.unary_unary("/grpc.health.v1.Health/Check")
        check = channel.unary_unary("/ecluse.v1.AgentService/Check")
        requests = [CheckRequest(session_id=session, command=command) for command in COMMANDS]
        baseline, plain, typed = medians(
            2000,
            lambda _: empty(b""),
            lambda number: check(requests[number % len(COMMANDS)].SerializeToString()),
            lambda number: daemon.agent.check(session, COMMANDS[number % len(COMMANDS)]),
        )
    compare("Check", plain, baseline, "an empty call")
    compare("Check, with the typed client", typed, baseline, "an empty call")


def many_clients(daemon, session, clients=16, each=300):
    def work():
        with Client(daemon.agent_socket) as client:
            for number in range(each):
                client.check(session, COMMANDS[number % len(COMMANDS)])

    threads = [threading.Thread(target=work) for _ in range(clients)]
    start = time.perf_counter()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print(f"Check from {clients} clients: {clients * each / (time.perf_counter() - start):.0f}/s")


def check_beside_large_commands(daemon, session):
    done = threading.Event()

    def flood():
        while not done.is_set():
            daemon.agent.check(session, "echo word;" * 100_000)

    thread = threading.Thread(target=flood)
    thread.start()
    time.sleep(0.2)
    [taken] = medians(100, lambda _: daemon.approver.check(session, COMMANDS[0]))
    done.set()
    thread.join()
    print(f"Check while another client sends 1 MB commands: {taken:.1f} ms")


def operations(daemon, session):
    bare, sandboxed, written = medians(
        300,
        lambda _: subprocess.run(["bash", "-c", "true"], check=True),
        lambda _: list(daemon.agent.execute(session, "true")),
        lambda number: daemon.agent.access_file(session, Write("src/a.txt", f"{number}\n")),
    )
    compare("Execute `true`", sandboxed, bare, "bare bash")
    print(f"Write a small file, with its checkpoint: {written:.2f} ms")


def streaming(daemon, session, process):
    before, most, total = process.memory_info().rss, 0, 0
    start = time.perf_counter()
    for number, event in enumerate(daemon.agent.execute(session, "head -c 1000000000 /dev/zero")):
        total += len(event.data) if isinstance(event, Chunk) else 0
        most = most if number % 100 else max(most, process.memory_info().rss)
    speed = total / 1e6 / (time.perf_counter() - start)
    print(f"Streaming {total / 1e9:g} GB: {speed:.0f} MB/s, memory {(most - before) / 1e6:+.0f} MB")


def idle(process, seconds=3):
    time.sleep(2)
    before = sum(process.cpu_times()[:2])
    time.sleep(seconds)
    share = (sum(process.cpu_times()[:2]) - before) / seconds
    print(f"Idle: {process.memory_info().rss / 1e6:.0f} MB, {share:.1%} of a core")


def main():
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(folder)
        (daemon.workspace / "src").mkdir()
        start = time.perf_counter()
        with daemon:
            print(f"Ready in {time.perf_counter() - start:.2f} s")
            process, session = psutil.Process(daemon.process.pid), daemon.open("auto")
            checks(daemon, session)
            many_clients(daemon, session)
            operations(daemon, session)
            streaming(daemon, session, process)
            idle(process)
            check_beside_large_commands(daemon, session)


if __name__ == "__main__":
    main()
