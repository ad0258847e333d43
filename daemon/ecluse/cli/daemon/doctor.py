"""`ecluse doctor`."""

import asyncio
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import click
import msgspec

from ecluse import locations, settings
from ecluse.agents.hooks.formats import protocols
from ecluse.agents.install.status import statuses
from ecluse.api.jobs import Level
from ecluse.api.sockets import running_pid
from ecluse.audit import default_path
from ecluse.audit.export import progress
from ecluse.cli.explain import describe_source
from ecluse.disk.databases import is_on_network
from ecluse.policy.loading.store import PolicyStore
from ecluse.sandbox.levels import NO_BUBBLEWRAP, NO_LISTENER, VARIABLE, detect_level
from ecluse.sandbox.process.cgroups import is_managed_by
from ecluse.sandbox.trials import TrialResult, try_protections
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
_RUNNER = """This is a GitHub runner. Add this step before Ecluse starts:
  - run: |
      sudo apt-get install -y bubblewrap
      sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"""
_WSL = """WSL watches system calls itself for mirrored networking, and only one watcher is allowed.
Set `networkingMode=nat` under `[wsl2]` in %UserProfile%\\.wslconfig, and run `wsl --shutdown`."""
_NESTED = """Start the daemon outside the sandbox or container that watches its system calls,
as `ecluse install systemd` does."""
#: Kernel settings that turn user namespaces off when they are 0, with a value that turns them on.
_SWITCHES = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(as_json: bool) -> None:
    """Try each of the sandbox's protections, and say how to fix what is missing.

    Exits 1 if there is no sandbox, or if a protection that its level promises fails.
    """
    level, problem = detect_level()
    fix = problem and fix_for(problem, Path("/"), os.environ)
    trials = asyncio.run(_tried(level, problem)) if sys.platform == "linux" else []
    notes = [_limits_note()] if trials else []
    notes += [*_state_notes(), *_settings_notes()]
    notes += map(one_line, _agent_notes(level))
    policy = PolicyStore().policy()
    notes += [one_line(f"Everything is refused until this is mended: {p}") for p in policy.broken]
    notes += map(one_line, progress.problems(policy.exports, default_path()))
    if as_json:
        whole = {"level": level, "problem": problem, "fix": fix, "trials": trials, "notes": notes}
        click.echo(msgspec.json.encode(whole | {"policy": policy.sources}).decode())
    else:
        click.echo(f"Sandbox level: {click.style(level, bold=True)} ({_MEANING[level]})")
        if problem:
            click.echo(f"Cause: {one_line(problem)}")
        for source in policy.sources:
            click.echo(f"Policy: {one_line(describe_source(source))}")
        for lines in filter(None, (list(map(_row, trials)), notes)):
            click.echo("\n".join(["", *lines]))
        if fix:
            click.echo(f"\nFix: {fix}\nThen restart the daemon: `ecluse stop`.")
    is_sound = all(trial.holds or not trial.promised for trial in trials)
    sys.exit(0 if is_sound and level is not Level.NONE else 1)


def fix_for(problem: str, root: Path, environment: Mapping[str, str]) -> str:
    def setting(name: str) -> str:
        with suppress(OSError):
            return (root / "proc/sys" / name.replace(".", "/")).read_text().strip()
        return ""

    if problem.startswith(VARIABLE):
        return f"Unset {VARIABLE}."
    if problem.startswith(NO_LISTENER):
        return _WSL if "microsoft" in setting("kernel.osrelease").lower() else _NESTED
    if not problem.startswith("bubblewrap"):
        return ""
    is_container = any((root / sign).exists() for sign in (".dockerenv", "run/.containerenv"))
    if environment.get("GITHUB_ACTIONS") and not is_container:
        return _RUNNER
    if problem.startswith(NO_BUBBLEWRAP):
        return _INSTALL
    if is_container:
        return _CONTAINER
    if setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        return _APPARMOR
    for name, value in _SWITCHES.items():
        if setting(name) == "0":
            return f"Turn user namespaces on: `sudo sysctl {name}={value}`."
    return "Allow this user to make user namespaces; `unshare -Urpfn --mount-proc true` tests that."


async def _tried(level: Level, problem: str) -> list[TrialResult]:
    return [trial async for trial in try_protections(level, problem)]


def _row(trial: TrialResult) -> str:
    word = "yes" if trial.holds else "FAILED" if trial.promised else "no"
    cause = f" ({one_line(trial.error)})" if trial.error else ""
    return f"  {click.style(f'{word:<7}', fg=_COLOURS[word])}{trial.claim}{cause}"


def _state_notes() -> Iterator[str]:
    if is_on_network(folder := locations.state_folder()):
        yield (
            f"State: {one_line(folder)} is on a network file system, so commands wait for it\n"
            "and caches are read-only. Set XDG_STATE_HOME to a folder on a local disk."
        )


def _agent_notes(level: Level) -> Iterator[str]:
    for each in statuses():
        yield from each.problems
        can_wrap = level is Level.FULL and protocols().formats[each.agent].rewrite
        if each.installed and can_wrap and not each.sandboxed:
            yield (
                f"{each.name} has the hook alone. "
                f"`ecluse install {each.agent}` puts its shell in the sandbox."
            )


def _settings_notes() -> Iterator[str]:
    try:
        settings.load()
    except settings.SettingsError as error:
        yield one_line(f"No session can start until this is mended: {error}")


def _limits_note() -> str:
    with suppress(OSError):
        if (daemon := running_pid()) and is_managed_by(daemon):
            return "Limits: the running daemon gives each command a cgroup."
    return (
        "Limits: memory and processes are watched, so a command can overshoot for a moment.\n"
        "For hard limits, run the daemon under systemd: `ecluse install systemd`."
    )
