"""`ecluse doctor`."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path

import click

from ecluse.api.jobs import Level
from ecluse.api.sockets import running_pid
from ecluse.sandbox.levels import NO_BUBBLEWRAP, VARIABLE, detect_level
from ecluse.sandbox.process.cgroups import is_managed_by
from ecluse.sandbox.trials import try_protections
from ecluse.text.terminal import one_line

_MEANING = {
    Level.FULL: "bubblewrap and seccomp",
    Level.LANDLOCK: "Landlock and seccomp; weaker, so `contained` asks as `auto` does",
    Level.NONE: "a command runs only if you accept that it runs unconfined",
}
_COLOURS = {"yes": "green", "no": "yellow", "FAILED": "red"}
_INSTALL = "Install bubblewrap: `sudo apt install bubblewrap`, or the same with dnf or pacman."
_APPARMOR = """AppArmor keeps bubblewrap from user namespaces. Load its profile:
  sudo apt install apparmor-profiles
  sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"""
_CONTAINER = """This is a container. For the full sandbox, start it with
  --security-opt seccomp=unconfined --security-opt apparmor=unconfined \\
  --security-opt systempaths=unconfined
which weakens the container's own confinement."""
#: Kernel settings that turn user namespaces off when they are 0, with a value that turns them on.
_SWITCHES = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}


@click.command()
def command() -> None:
    """Try each of the sandbox's protections, and say how to fix what is missing.

    Exits 1 if there is no sandbox, or if a protection that its level promises fails.
    """
    level, problem = detect_level()
    click.echo(f"Sandbox level: {click.style(level, bold=True)} ({_MEANING[level]})")
    if problem:
        click.echo(f"Cause: {one_line(problem)}")
    if sys.platform != "linux":
        sys.exit(1)
    click.echo()
    is_sound = asyncio.run(_show_trials(level, problem))
    click.echo(f"\n{_limits_note()}")
    if advice := problem and fix_for(problem, Path("/")):
        click.echo(f"\nFix: {advice}\nThen restart the daemon: `ecluse stop`.")
    sys.exit(0 if is_sound and level is not Level.NONE else 1)


def fix_for(problem: str, root: Path) -> str:
    def setting(name: str) -> str:
        with suppress(OSError):
            return (root / "proc/sys" / name.replace(".", "/")).read_text().strip()
        return ""

    if problem.startswith(VARIABLE):
        return f"Unset {VARIABLE}."
    if problem.startswith(NO_BUBBLEWRAP):
        return _INSTALL
    if not problem.startswith("bubblewrap"):
        return ""
    if any((root / sign).exists() for sign in (".dockerenv", "run/.containerenv")):
        return _CONTAINER
    if setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        return _APPARMOR
    for name, value in _SWITCHES.items():
        if setting(name) == "0":
            return f"Turn user namespaces on: `sudo sysctl {name}={value}`."
    return "Allow this user to make user namespaces; `unshare -Urpfn --mount-proc true` tests that."


async def _show_trials(level: Level, problem: str) -> bool:
    is_sound = True
    async for finding in try_protections(level, problem):
        failed = finding.promised and not finding.holds
        word = "yes" if finding.holds else "FAILED" if failed else "no"
        mark = click.style(f"{word:<7}", fg=_COLOURS[word])
        cause = f" ({one_line(finding.error)})" if finding.error else ""
        click.echo(f"  {mark}{finding.claim}{cause}")
        is_sound &= not failed
    return is_sound


def _limits_note() -> str:
    with suppress(OSError):
        if (daemon := running_pid()) and is_managed_by(daemon):
            return "Limits: the running daemon gives each command a cgroup."
    return (
        "Limits: memory and processes are watched, so a command can overshoot for a moment.\n"
        "For hard limits, run the daemon under systemd: `ecluse install systemd`."
    )
