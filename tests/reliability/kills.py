"""The daemon or one of its helpers is killed at random moments, in the middle of work."""

import itertools
import random
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil

from ecluse.audit import Answer, Event, Query, read_entries, verify
from ecluse.client import ClientError, Waiting, Write
from tests.reliability.usage import orphans
from tests.support.calls import fails, run
from tests.support.daemon import ECLUSE, Daemon, eventually

FILE_BYTES = 1 << 20
AGAIN = "echo again > again.txt"


class Work:
    """What one life of the daemon is given to do. Each command logs a number of its own."""

    def __init__(self, daemon, numbers):
        self.daemon, self.numbers, self.requests = daemon, numbers, []
        self.unasked = daemon.open("contained")
        self.asked = daemon.open("manual")
        self.covered = daemon.open("manual", progressive_approval=True)
        self.accept(self.covered, AGAIN)

    def accept(self, session, command):
        for event in self.daemon.agent.execute(session, command):
            if isinstance(event, Waiting):
                self.requests.append(event.request_id)
                self.daemon.approver.answer_request(event.request_id, True)

    def command(self):
        return f"echo {next(self.numbers)} >> ran.log; sleep 0.01"

    def write(self):
        letter = random.choice([b"a", b"b", b"c"])
        self.daemon.agent.access_file(self.unasked, Write("whole.txt", letter * FILE_BYTES))

    @contextmanager
    def going_on(self):
        run(self.daemon, self.unasked, "setsid sleep 100 & (sleep 100 &)")
        steps = [
            lambda: run(self.daemon, self.unasked, self.command()),
            lambda: self.accept(self.asked, self.command()),
            lambda: run(self.daemon, self.daemon.open("auto", lifetime=1), self.command()),
            self.write,
        ]
        stop = threading.Event()
        with ThreadPoolExecutor(len(steps)) as pool:
            workers = [pool.submit(repeat, step, stop) for step in steps]
            try:
                yield
            finally:
                stop.set()
            for worker in workers:
                worker.result(60)

    def require_forgotten(self):
        """For the daemon's next life."""
        with fails("NOT_FOUND"):
            run(self.daemon, self.covered, AGAIN)
        with fails("NOT_FOUND"):
            self.daemon.approver.answer_request(self.requests[-1], True)
        session = self.daemon.open("manual", progressive_approval=True, only_if_attended=True)
        assert run(self.daemon, session, AGAIN).permit.answer is Answer.UNATTENDED


def repeat(step, stop):
    while not stop.is_set():
        try:
            step()
        except ClientError as error:
            assert error.code.name not in ("INTERNAL", "UNKNOWN"), error
            time.sleep(0.01)


def kill_a_helper(daemon):
    """Any process of the sandbox's own, and not of a command. Tells whether there was one."""
    with suppress(psutil.NoSuchProcess, IndexError):
        family = psutil.Process(daemon.process.pid).children(recursive=True)
        random.choice([each for each in family if each.name().startswith(("bwrap", "py"))]).kill()
        return True
    return False


def kill_while_starting(daemon):
    with open(daemon.log, "ab") as log:
        process = subprocess.Popen([*ECLUSE, "serve"], env=daemon.environment, stderr=log)
    time.sleep(random.uniform(0.1, 0.6))
    process.kill()
    process.wait()


def one_life(daemon, work, killed):
    with work.going_on():
        for _ in range(random.randrange(3)):
            time.sleep(random.uniform(0, 0.3))
            killed["helper"] += kill_a_helper(daemon)
        time.sleep(random.uniform(0, 0.3))
        eventually(lambda: run(daemon, work.unasked, "echo alive").stdout == b"alive\n")
        time.sleep(random.uniform(0, 0.1))
        daemon.process.kill()
        daemon.process.wait()
        killed["daemon"] += 1


def require_whole_files(workspace):
    """A draft that was about to take the file's place may be left, but only when it is whole."""
    for path in workspace.iterdir():
        if path.name not in ("ran.log", "again.txt"):
            data = path.read_bytes()
            assert data and data == data[:1] * FILE_BYTES, f"{path} has {len(data)} bytes"


def permitted_numbers(trail):
    for entry in read_entries(Query(), trail):
        record = entry.record
        is_allowed = record.event is Event.DECISION and record.verdict == "allow"
        if "ran.log" in record.command and (is_allowed or record.answer is Answer.ACCEPTED):
            yield record.command.split()[1]


def kills(folder, short):
    daemon, numbers, killed, work = Daemon(folder), itertools.count(), Counter(), None
    trail, bystanders = str(daemon.state / "audit.db"), orphans()
    while killed.total() < (6 if short else 200) or killed["daemon"] < 2:
        if random.random() < 0.1:
            kill_while_starting(daemon)
            killed["starting daemon"] += 1
        with daemon:
            if work:
                work.require_forgotten()
            one_life(daemon, work := Work(daemon, numbers), killed)
        eventually(lambda: orphans() <= bystanders)
        require_whole_files(daemon.workspace)
        verified = verify(trail)
        assert not verified.problems, verified
    ran = (daemon.workspace / "ran.log").read_text().split()
    yield f"{killed.total()} kills {dict(killed)}; {len(ran)} commands ran"
    yield f"a chain of {verified.entries} entries verifies"
    assert len(ran) == len(set(ran)), "a command ran twice"
    assert set(ran) <= set(permitted_numbers(trail)), "a command ran without its record"
