"""`ecluse check`: the verdict on a command, and why. It runs nothing and needs no daemon."""

import codecs
import gc
import json
import os
import shlex
import sys
import time
from collections.abc import Sequence
from typing import Any

import click
import msgspec

from ecluse import settings
from ecluse.api.changes import Preview
from ecluse.api.errors import SessionError
from ecluse.api.jobs import Level
from ecluse.api.values import map_text
from ecluse.api.verdict import Decision, Folder, Mode, Situation, Verdict
from ecluse.cli.explain import explain
from ecluse.cli.options import (
    TakesCommand,
    folder_options,
    locate,
    mode_option,
    profile_option,
    workspace_option,
)
from ecluse.grants.judging import judge_command, needed_at
from ecluse.policy.judge import Judgement
from ecluse.policy.loading.shapes import convert
from ecluse.policy.loading.store import PolicyStore
from ecluse.policy.model import Policy
from ecluse.sandbox.levels import detect_level
from ecluse.text.masking import Masker
from ecluse.text.terminal import one_line
from ecluse.workspace.model import QUICK_LOOK, Workspace
from ecluse.workspace.root import WorkspaceError, resolve_workspace
from ecluse_classifiers.analysis import Flag

EXIT_STATUS = {Decision.ALLOW: 0, Decision.ASK: 3, Decision.DENY: 4}


class BadInput(click.ClickException):
    exit_code = 2


@click.command(cls=TakesCommand)
@click.argument("words", metavar="COMMAND", nargs=-1)
@mode_option
@workspace_option
@profile_option
@folder_options
@click.option(
    "--policy",
    "policy_files",
    multiple=True,
    metavar="FILE",
    help="Use it in place of your own policy.",
)
@click.option("--organisation", multiple=True, metavar="FILE", help="Likewise, for that tier.")
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as one JSON object.")
@click.option("--batch", is_flag=True, help="Answer JSON Lines from standard input.")
@click.option("--deep", is_flag=True, help="Also try it on a throwaway copy; show what it did.")
@click.option("--disposable", is_flag=True, hidden=True, expose_value=False)  # as `run` takes it
def command(
    words: tuple[str, ...],
    mode: Mode | None,
    workspace: str | None,
    profile: str,
    policy_files: Sequence[str],
    organisation: Sequence[str],
    folders: tuple[Folder, ...],
    as_json: bool,
    batch: bool,
    deep: bool,
) -> None:
    """Explain the verdict on a shell command, without running it.

    Exits 0 for allow, 3 for ask and 4 for deny.

    \b
    With --batch, each line in is {"command", "cwd", "workspace", "mode"}, and each
    line out is {"verdict", "flags", "tier", "rule", "reason", "micros"}.
    """
    text = shlex.join(words) if words[1:] else next(iter(words), None)
    if batch == (text is not None):
        raise click.UsageError("Give either one quoted COMMAND or --batch.")
    if batch and deep:
        raise click.UsageError("--deep previews one command, not a batch.")
    if batch and folders:
        raise click.UsageError("Further folders go with one command, not with a batch.")
    if deep and (policy_files or organisation):
        raise click.UsageError("--deep runs the command, and so only under the policy in force.")
    store = PolicyStore(None, organisation or None, policy_files or None)
    try:
        mode = mode or store.policy().permitted(settings.load(store.policy()).default_mode)
        if text is None:
            _answer_batch(store, mode, workspace, profile)
            return
        root, cwd = locate(workspace)
    except (WorkspaceError, settings.SettingsError) as error:
        raise BadInput(one_line(str(error))) from None
    level, _ = detect_level()
    situation = Situation(root, cwd, mode, level is Level.FULL, profile, environment=os.environ)
    policy = store.policy(root)
    if folders:
        situation = msgspec.structs.replace(situation, folders=_resolved(folders, policy))
    if not deep:
        Workspace.budget = QUICK_LOOK
    # Off Linux nothing runs through Ecluse, so the verdict is the hook's.
    extra_grants = needed_at(level) if sys.platform == "linux" else ()
    judged = _judged(text, situation, policy, extra_grants)
    masker = Masker(text, judged.analysis)
    verdict = map_text(judged.verdict, masker.mask)
    trials = [masker.mask(trial.reason) for trial in judged.trials]
    preview = _preview(text, situation, policy, verdict) if deep else None
    if as_json:
        extra = {"preview": msgspec.to_builtins(preview)} if preview else {}
        extra |= {"trials": trials} if trials else {}
        click.echo(json.dumps(_details(verdict, situation) | extra))
    else:
        click.echo(explain(masker.masked, verdict))
        for trial in trials:
            click.echo(f"On trial, and not enforced: {one_line(trial)}")
        if preview:
            _show(preview)
    sys.exit(EXIT_STATUS[verdict.decision])


def _judged(
    text: str, situation: Situation, policy: Policy, extra: Sequence[str] = ()
) -> Judgement:
    """In `autonomous`, a port or a process that the machine lacks must be a session's own."""
    judged = judge_command(text, situation, policy, extra)
    verdict = judged.verdict
    if (
        verdict.decision is not Decision.ASK
        or situation.mode is not Mode.AUTONOMOUS
        or verdict.rule
    ):
        return judged
    flags = judged.analysis.flags
    if flags.isdisjoint((Flag.NETWORK, Flag.SYSTEM_CHANGE)) or Flag.REMOTE_DESTROY in flags:
        return judged
    from ecluse.sessions.running import Running  # a cold check seldom needs the process table

    settle = Running((), dict(situation.environment), situation.cwd).settled
    settled = judge_command(text, situation, policy, extra, settle).verdict
    if settled.decision is not Decision.ALLOW:
        return judged
    verdict = msgspec.structs.replace(settled, findings=verdict.findings)
    return msgspec.structs.replace(judged, verdict=verdict)


def _resolved(folders: tuple[Folder, ...], policy: Policy) -> tuple[Folder, ...]:
    from ecluse.sessions.folders import resolved  # a cold check seldom needs its tables

    try:
        return resolved(folders, policy.root, policy)
    except SessionError as error:
        raise BadInput(one_line(str(error))) from None


# Only --deep pays for importing the sandbox and rich.
def _preview(text: str, situation: Situation, policy: Policy, verdict: Verdict) -> Preview:
    from ecluse.cli.preview import preview_alone

    if verdict.decision is Decision.DENY:
        return Preview(unavailable="A refused command is never previewed.")
    return preview_alone(text, situation, policy)


def _show(preview: Preview) -> None:
    import rich

    from ecluse.cli.approver.rendering import render_preview

    rich.print(render_preview(preview))


def _summary(verdict: Verdict) -> dict[str, Any]:
    return {
        "verdict": verdict.decision,
        "flags": verdict.flags,
        "tier": verdict.tier,
        "rule": verdict.rule or None,
        "reason": verdict.reason,
    }


def _details(verdict: Verdict, situation: Situation) -> dict[str, Any]:
    findings = [
        {name: getattr(finding, name) for name in ("flag", "span", "message", "targets", "script")}
        for finding in verdict.findings
    ]
    where = {"mode": situation.mode, "workspace": situation.workspace}
    return _summary(verdict) | where | {"findings": findings}


class _Line(msgspec.Struct):
    command: str
    cwd: str | None = None
    workspace: str | None = None
    mode: Mode | None = None
    profile: str | None = None


def _answer_batch(store: PolicyStore, mode: Mode, workspace: str | None, profile: str) -> None:
    Workspace.watches = True
    for programs in store.policy().programs.values():
        programs.load_all()
    gc.freeze()  # what has been loaded stays, so no collection need look through it again
    for raw in sys.stdin.buffer:
        if not (raw := raw.removeprefix(codecs.BOM_UTF8).strip()):
            continue
        try:
            line = convert(msgspec.json.decode(raw), _Line)
            situation = _situation(line, mode, workspace, profile)
        except (ValueError, RecursionError) as error:
            verdict, micros = Verdict(Decision.DENY, f"The request is not valid: {error}"), 0.0
        else:
            policy = store.policy(situation.workspace)
            start = time.perf_counter()
            judged = _judged(line.command, situation, policy)
            verdict = judged.verdict
            micros = (time.perf_counter() - start) * 1e6
            reason = Masker(line.command, judged.analysis).mask(verdict.reason)
            verdict = msgspec.structs.replace(verdict, reason=reason)
        banning_tier = verdict.tier if verdict.decision is Decision.DENY else None
        answer = _summary(verdict) | {"tier": banning_tier, "micros": round(micros, 1)}
        print(json.dumps(answer), flush=True)


def _situation(line: _Line, mode: Mode, workspace: str | None, profile: str) -> Situation:
    """What a line leaves out comes from the options."""
    root, cwd = resolve_workspace(line.workspace or workspace, line.cwd)
    profile = profile if line.profile is None else line.profile
    return Situation(root, cwd, line.mode or mode, True, profile, environment=os.environ)
