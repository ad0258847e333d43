"""The daemon: starting, checking over gRPC, and doing nothing."""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from statistics import median

import grpc
import psutil

from ecluse.client import Client
from ecluse.sandbox.process.pool import IDLE_SECONDS
from ecluse.v1.agent_service_pb2 import CheckRequest, CheckResponse
from tests.benchmarks.measuring import (
    COMPARISON,
    compared,
    duration,
    figure,
    medians,
    samples,
    timed,
    within,
)

HEADER = COMPARISON
_CLIENTS, _CHECKS_EACH, _LEAST_RATE = 16, 300, 1500
_IDLE_SAMPLE_SECONDS = 5


def rows(inputs):
    yield within("Ready, median of 5 starts", median(_start(inputs) for _ in range(5)), 0.5)
    with inputs.daemon() as daemon:
        session = daemon.open("contained")
        list(daemon.agent.execute(session, "true"))
        last_command = time.monotonic()
        yield from _checks(daemon, session, inputs.commands)
        yield from _many_clients(daemon, inputs.commands)
        yield from _idle(psutil.Process(daemon.process.pid), last_command)
        yield _check_beside_large_commands(daemon, session)


def _start(inputs):
    daemon = inputs.daemon()
    seconds = timed(daemon.start)
    daemon.stop()
    return seconds


def _checks(daemon, session, commands):
    with grpc.insecure_channel(f"unix:{daemon.agent_socket}") as channel:
        empty = channel.unary_unary("/grpc.health.v1.Health/Check")
        check = channel.unary_unary(
            "/ecluse.v1.AgentService/Check",
            CheckRequest.SerializeToString,
            CheckResponse.FromString,
        )
        calls = (
            lambda _: empty(b""),
            lambda command: check(CheckRequest(session_id=session, command=command)),
            lambda command: daemon.agent.check(session, command),
        )
        baseline, plain, typed = map(median, samples(commands[::2], *calls))
    yield compared("Check, generated stub", plain, "empty call", baseline, 2)
    yield compared("Check, typed client", typed, "empty call", baseline, 2)


def _many_clients(daemon, commands):
    varied = [commands[number::_CLIENTS][:_CHECKS_EACH] for number in range(_CLIENTS)]
    plain = [[f"git log --oneline -{number}" for number in range(_CHECKS_EACH)]] * _CLIENTS
    spawning = multiprocessing.get_context("spawn")
    with spawning.Manager() as manager:
        for kind, pool, shares in (
            ("processes", ProcessPoolExecutor(_CLIENTS, spawning), varied),
            ("threads", ThreadPoolExecutor(_CLIENTS), varied),
            ("threads, each a plain `git log`", ThreadPoolExecutor(_CLIENTS), plain),
        ):
            ready = manager.Barrier(_CLIENTS)
            with pool:
                clients = [
                    pool.submit(_client, daemon.agent_socket, daemon.open("contained"), each, ready)
                    for each in shares
                ]
            starts, ends = zip(*(client.result() for client in clients), strict=True)
            rate = sum(map(len, shares)) / (max(ends) - min(starts))
            what, target = f"Check from {_CLIENTS} {kind}", f"at least {_LEAST_RATE:,}"
            yield figure(what, f"{rate:,.0f} a second", target, rate >= _LEAST_RATE)


def _client(socket, session, commands, ready):
    with Client(socket) as client:
        client.get_session(session)
        ready.wait()
        start = time.monotonic()
        for command in commands:
            client.check(session, command)
        end = time.monotonic()
        ready.wait()
        return start, end


def _idle(process, last_command):
    time.sleep(max(last_command + IDLE_SECONDS + 1 - time.monotonic() - _IDLE_SAMPLE_SECONDS, 1))
    before = sum(process.cpu_times()[:2])
    time.sleep(_IDLE_SAMPLE_SECONDS)
    share = (sum(process.cpu_times()[:2]) - before) / _IDLE_SAMPLE_SECONDS
    megabytes, left = process.memory_info().rss / 1e6, len(process.children(recursive=True))
    yield figure("Memory, idle after that", f"{megabytes:.0f} MB", "at most 80 MB", megabytes <= 80)
    yield figure("CPU, idle", f"{share:.1%}", "none", share < 0.005)
    yield figure("Sandbox processes, a minute after a command", str(left), "none", not left)


def _check_beside_large_commands(daemon, session):
    done = threading.Event()

    def flood():
        while not done.is_set():
            daemon.agent.check(session, "echo word;" * 100_000)

    with ThreadPoolExecutor() as pool:
        pool.submit(flood)
        time.sleep(0.2)
        [taken] = medians(100, lambda _: daemon.approver.check(session, "git status"))
        done.set()
    return figure("Check while another client sends 1 MB commands", duration(taken))
