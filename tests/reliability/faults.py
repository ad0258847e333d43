"""Things go wrong around the daemon. Each gives a clear error, and service goes on."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from ecluse.audit import Answer, Query, read_entries, verify
from ecluse.client import Chunk, Read, Started, Write
from tests.support.calls import ban, fails, is_running, meanwhile, run
from tests.support.daemon import ECLUSE, Daemon, eventually

YEAR = 365 * 86_400
MOUNT_AND_RUN = 'mount -t tmpfs -o size=8m,nr_inodes=500 tmpfs "$0" && exec "$@" "$0"'


def require_service(daemon, session):
    daemon.agent.access_file(session, Write("alive.txt", "alive\n"))
    done = run(daemon, session, "cp alive.txt copy.txt && cat copy.txt")
    assert done.stdout == b"alive\n", done
    assert not verify(str(daemon.state / "audit.db")).problems


def full_disk(folder, _short):
    """The disk is a small tmpfs, which only a process in a new mount namespace sees."""
    (folder / "disk").mkdir()
    namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT_AND_RUN]
    inside = [folder / "disk", sys.executable, "-m", __name__]
    yield subprocess.check_output([*namespace, *inside], text=True, timeout=100).strip()


def fill(disk):
    with suppress(OSError), open(disk / "filler", "wb", buffering=0) as file:
        for _ in range(4096):
            file.write(bytes(4096))
    assert shutil.disk_usage(disk).free == 0


def leave_one_inode(folder):
    folder.mkdir()
    with suppress(OSError):
        for number in range(1000):
            (folder / str(number)).touch()
    (folder / "0").unlink()


def on_a_small_disk(disk):
    daemon = Daemon(disk.parent, XDG_STATE_HOME=str(disk))
    daemon.state = disk / "ecluse"
    (small := disk / "workspace").mkdir()
    with daemon:
        session = daemon.open("auto")
        require_service(daemon, session)
        fill(disk)
        with fails("UNAVAILABLE", "disk is full"):
            for _ in range(1000):  # the trail first uses up the room in its own files
                daemon.agent.check(session, "ls")
        with fails("UNAVAILABLE", "disk is full"):
            run(daemon, session, "touch unrecorded")
        with fails("UNAVAILABLE", "disk is full"):
            daemon.agent.access_file(session, Write("unrecorded", ""))
        assert not (daemon.workspace / "unrecorded").exists()
        (disk / "filler").unlink()
        require_service(daemon, session)

        session = daemon.open("auto")
        leave_one_inode(disk / "crowd")
        with fails("FAILED_PRECONDITION", "No space left"):
            daemon.agent.access_file(session, Read("alive.txt"))
        with fails("FAILED_PRECONDITION", "No space left"):
            run(daemon, session, "ls")
        shutil.rmtree(disk / "crowd")
        require_service(daemon, session)

    with Daemon(disk.parent) as daemon:
        session = daemon.open("auto", workspace=str(small))
        require_service(daemon, session)
        fill(disk)
        with fails("FAILED_PRECONDITION", "No space left"):
            daemon.agent.access_file(session, Write("alive.txt", "x" * 100_000))
        assert b"No space left" in run(daemon, session, "echo a > new.txt").stderr
        assert daemon.agent.access_file(session, Read("alive.txt")).content.text == "alive\n"
        assert sorted(os.listdir(small)) == ["alive.txt", "copy.txt"]  # no draft, and no empty file
        (disk / "filler").unlink()
        require_service(daemon, session)
    print("under the state folder, and under the workspace")


def lost_workspace(folder, _short):
    losses = {"deleted": shutil.rmtree, "renamed": lambda path: path.rename(folder / "renamed")}
    with Daemon(folder) as daemon:
        for name, lose in losses.items():
            session = daemon.open("auto")
            require_service(daemon, session)
            job = run(daemon, session, "cat > late.txt", interactive=True, detach_after=0)
            waiting = meanwhile(run, daemon, session, "git init -q; git commit")
            request = daemon.request()
            eventually((daemon.workspace / "late.txt").exists)
            lose(daemon.workspace)
            daemon.approver.answer_request(request.id, True)
            daemon.agent.write_job(session, job.operation_id, close=True)
            assert daemon.agent.read_job(
                session, job.operation_id, wait=20, until_end=True
            ).finished
            with fails("INVALID_ARGUMENT", "does not exist"):
                waiting.result()
            with fails("INVALID_ARGUMENT", "does not exist"):
                run(daemon, session, "ls")
            with fails("INVALID_ARGUMENT", "does not exist"):
                daemon.agent.access_file(session, Write("a.txt", ""))
            assert not daemon.workspace.exists()
            daemon.workspace.mkdir()
            require_service(daemon, session)
            assert sorted(os.listdir(daemon.workspace)) == ["alive.txt", "copy.txt"]
            yield f"{name}, with a job running and a request waiting"


def lost_client(folder, _short):
    marker = f"endless-{os.getpid()}"
    with Daemon(folder) as daemon:
        session = daemon.open("contained")
        with closing(daemon.agent.execute(session, f"yes {marker}")) as events:
            next(event for event in events if isinstance(event, Chunk))
        eventually(lambda: not is_running(marker))
        yield "a call cancelled while output streams"

        command = [*ECLUSE, "run", "--mode", "contained", f"yes {marker}"]
        options = {"env": daemon.environment, "cwd": daemon.workspace, "stdin": subprocess.DEVNULL}
        with subprocess.Popen(command, stdout=-1, stderr=subprocess.DEVNULL, **options) as client:
            assert client.stdout.readline() == f"{marker}\n".encode()
            client.kill()
        eventually(lambda: not is_running(marker) and daemon.agent.get_status().sessions == 1)
        yield "a client killed while it is too slow to read"
        require_service(daemon, session)


def half_written_policy(folder, _short):
    policy = ban("tac") + '\n[[ban]]\nid = "other"\ncommand = "rev"\n'
    with Daemon(folder) as daemon:
        session = daemon.open("auto")
        daemon.policy(policy)
        assert daemon.agent.check(session, "tac a").verdict.rule == "the-rule"
        # Whole lines can be a valid policy, which nobody can tell from a finished one.
        cuts = [0, *(n for n in range(1, len(policy)) if "\n" not in policy[n - 1 : n + 1])]
        for length in cuts:
            daemon.policy(policy[:length])
            for command in ("tac a", "rev a"):
                verdict = daemon.agent.check(session, command).verdict
                assert verdict.decision == "deny", (policy[:length], command, verdict)
        daemon.policy(policy[:-3])
        assert "policy.toml:9" in daemon.agent.get_status().problems[0]
        require_service(daemon, session)
    yield f"cut at each of {len(cuts)} places"


def moved_clock(folder, _short):
    """Only the daemon's own process sees the clock move."""
    clock = folder / "clock"

    def move(seconds):
        (folder / "next").write_text(f"{seconds:+}")
        (folder / "next").replace(clock)

    move(0)
    faking = Path(__file__).with_name("moved_clock")
    daemon = Daemon(folder, PYTHONPATH=str(faking), CLOCK_OFFSET=str(clock))
    trail = str(daemon.state / "audit.db")
    with daemon:
        plain = {"environment": {"PATH": os.environ["PATH"], "HOME": str(daemon.home)}}
        session = daemon.open("auto", lifetime=600, **plain)
        hasty = daemon.open("manual", approval_timeout=0.2, **plain)
        for leap in (YEAR, -YEAR, 0):
            job = daemon.agent.execute(session, "cat", interactive=True)
            started = next(event for event in job if isinstance(event, Started))
            waiting = meanwhile(run, daemon, session, "git push")
            request, expiring = daemon.request(), meanwhile(run, daemon, hasty, "ls")
            move(leap)
            assert expiring.result(20).permit.answer is Answer.EXPIRED
            daemon.approver.answer_request(request.id, False)
            assert waiting.result().permit.answer is Answer.REJECTED
            daemon.agent.write_job(session, started.job_id, close=True)
            assert list(job)[-1].outcome.status == 0
            require_service(daemon, session)
            entries = list(read_entries(Query(), trail))
            assert abs(entries[-1].time - time.time() - leap) < 600
            assert entries[0].number == 1
    yield "a year ahead and a year back, with a job running and requests waiting"


if __name__ == "__main__":
    on_a_small_disk(Path(sys.argv[1]))
