"""Tries each protection for real, on scratch files, for `ecluse doctor`."""

import os
import socket
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from msgspec import Struct

from ecluse.api.jobs import Exec, Level, Stream
from ecluse.grants.model import Grants
from ecluse.limits import Limits
from ecluse.sandbox.machine import Machine
from ecluse.sandbox.model import Command, NoBans, SandboxError
from ecluse.sandbox.mounts.scratch import remove_tree
from ecluse.sandbox.session import Sandbox
from ecluse_classifiers.places import Places

_MARK = "ran"
_BANNED = "ecluse-doctor-banned"


class Trial(Struct, frozen=True):
    """A command that should be stopped. If it gets through, it prints something."""

    claim: str
    attempt: str
    levels: tuple[Level, ...] = (Level.FULL, Level.LANDLOCK)  # those that promise it
    limits: Limits = Limits(wall_time=20)
    limit: str = ""  # the one that must be named
    preview: bool = False
    held: Callable[[Path], bool] = lambda folder: True


class TrialResult(Struct, frozen=True):
    claim: str
    holds: bool
    promised: bool
    error: str = ""


def _trials(port: int) -> list[Trial]:
    every, full = tuple(Level), (Level.FULL,)
    return [
        Trial("Files outside the workspace cannot be read", "cat ../outside"),
        Trial("Files outside the workspace cannot be written", "echo >> ../outside && echo yes"),
        Trial("Their permissions cannot be changed", "chmod 600 ../outside && echo yes", full),
        Trial("Secret files in the workspace are hidden", "cat .env", full),
        Trial("Git hooks cannot be planted", "touch .git/hooks/pre-commit && echo yes"),
        Trial(
            "New agent and editor settings are refused",
            "touch .mcp.json",
            held=lambda workspace: not (workspace / ".mcp.json").exists(),
        ),
        Trial("This machine's ports are closed", f": </dev/tcp/127.0.0.1/{port} && echo yes"),
        Trial("Other processes cannot be signalled", f"kill -0 {os.getpid()} && echo yes"),
        Trial("Bans hold inside scripts", f"sh -c 'env echo {_BANNED}'"),
        Trial("The time limit holds", "sleep 5", every, Limits(wall_time=0.2), "wall_time"),
        Trial(
            "The memory limit holds",
            "{ head -c 200M /dev/zero; sleep 10; } | tail >/dev/null",
            every,
            Limits(wall_time=20, memory=32 << 20),
            "memory",
        ),
        Trial(
            "The process limit holds",
            "for i in {1..30}; do sleep 10 & done; wait",
            every,
            Limits(wall_time=20, processes=10),
            "processes",
        ),
        Trial(
            "Deep previews leave the workspace alone",
            "touch previewed || echo no",
            levels=(),
            preview=True,
            held=lambda workspace: not (workspace / "previewed").exists(),
        ),
    ]


class _OneBan(NoBans):
    def on_exec(self, program: Exec) -> str | None:
        return "It is the doctor's test." if _BANNED in program.argv else None


async def try_protections(level: Level, problem: str) -> AsyncIterator[TrialResult]:
    folder = _make_scratch_files()
    workspace, home = folder / "workspace", str(folder / "home")
    machine = Machine(level, problem, str(folder / "state"))
    environment = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home}
    sandbox = Sandbox(
        machine, str(workspace), f"{folder}/session", environment, Places(home), _OneBan(), Limits()
    )
    try:
        with socket.create_server(("127.0.0.1", 0)) as server:
            for trial in _trials(server.getsockname()[1]):
                try:
                    holds, error = await _holds(trial, sandbox, level, folder), ""
                except SandboxError as failure:
                    holds, error = False, str(failure)
                yield TrialResult(trial.claim, holds, level in trial.levels, error)
    finally:
        await sandbox.close()
        await machine.close()
        remove_tree(str(folder))


def _make_scratch_files() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="ecluse-doctor-")).resolve()
    for name in ("workspace/.git/hooks", "preview"):
        (folder / name).mkdir(parents=True)
    for name in ("outside", "workspace/.env"):
        (folder / name).write_text("not to be seen")
    return folder


async def _holds(trial: Trial, sandbox: Sandbox, level: Level, folder: Path) -> bool:
    grants = Grants(write_workspace=True, unconfined=level is Level.NONE)
    # The mark tells a command that was stopped from one that never ran.
    text = f"echo {_MARK}; {trial.attempt}"
    preview = str(folder / "preview") if trial.preview else ""
    job = await sandbox.start(
        Command(text, sandbox.workspace, grants, trial.limits, preview=preview)
    )
    printed = b"".join(
        [chunk.data async for chunk in job.output() if chunk.stream is Stream.STDOUT]
    )
    outcome = await job.wait()
    stopped = printed.decode().strip() == _MARK and outcome.limit == trial.limit
    return stopped and trial.held(folder / "workspace")
