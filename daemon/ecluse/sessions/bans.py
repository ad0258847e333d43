"""The bans that the sandbox enforces while a session's commands run."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import structs

from ecluse.api.jobs import Exec
from ecluse.api.verdict import Situation, Verdict
from ecluse.audit.records import Event
from ecluse.policy import enforcement
from ecluse.policy.model import Policy
from ecluse.sandbox.model import PathBans
from ecluse.sandbox.mounts.scratch import Scratch
from ecluse.sessions.operations.proposals import Proposal
from ecluse_classifiers.analysis import Access

_MOST_TRIALS = 1000  # that a session records while its commands run


class _Environment(Mapping[str, str]):
    """An exec's variables, which are read from its memory only if a rule needs them."""

    def __init__(self, read: Callable[[], Sequence[str]]) -> None:
        self._read = read

    @cached_property
    def _variables(self) -> dict[str, str]:
        # Of a name that is given twice, programs see the first.
        pairs = (each.partition("=") for each in reversed(self._read()))
        return {name: value for name, _, value in pairs}

    def __getitem__(self, name: str) -> str:
        return self._variables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)


class LiveBans:
    """Answers from the policy and the mode of the moment, so a change reaches running jobs."""

    def __init__(
        self,
        current: Callable[[], tuple[Situation, Policy]],
        running: Mapping[str, Proposal],
        record: Callable[..., None] | None,
        scratch: str = "",
    ) -> None:
        self._scratch = Scratch(scratch) if scratch else None
        self.follow(current, running, record)

    def follow(
        self,
        current: Callable[[], tuple[Situation, Policy]],
        running: Mapping[str, Proposal],
        record: Callable[..., None] | None,
    ) -> None:
        """From now on it answers for this session. `running` is a live view of the session's."""
        self._current = current
        self._running = running
        self._record = record
        self._trials: set[tuple[str, str]] = set()

    def on_exec(self, program: Exec) -> str | None:
        situation, policy = self._current()
        environment = _Environment(program.environment) if program.environment else None
        situation = structs.replace(
            situation,
            cwd=program.cwd,
            environment=situation.environment if environment is None else environment,
            process_root=program.root,
            private_folders=self._scratch.sources(policy.machine.home) if self._scratch else {},
        )
        is_vouched_for = any(each.doubts_ban for each in list(self._running.values()))
        for argv in program.spellings():
            if verdict := enforcement.ban_on_exec(argv, situation, policy, is_vouched_for):
                return verdict.reason
            for trial in enforcement.trials_on_exec(argv, situation, policy):
                self._note(trial, shlex.join(program.argv))
        return None

    def on_host(self, host: str) -> str | None:
        situation, policy = self._current()
        if verdict := enforcement.ban_on_host(host, situation, policy):
            return verdict.reason
        for trial in enforcement.trials_on_host(host, situation, policy):
            self._note(trial, f"a connection to {host}")
        return None

    def _note(self, trial: Verdict, what: str) -> None:
        """Once, and only if the decision on the command did not foresee it."""
        foreseen = (each for proposal in list(self._running.values()) for each in proposal.trials)
        if not self._record or any(
            (each.rule, each.decision) == (trial.rule, trial.decision) for each in foreseen
        ):
            return
        if (trial.rule, what) not in self._trials and len(self._trials) < _MOST_TRIALS:
            self._trials.add((trial.rule, what))
            self._record(Event.TRIAL, command=what, detail={"running": True}, **trial_fields(trial))

    def on_path(self, access: Access, path: str) -> str | None:
        verdict = enforcement.ban_on_path(access, path, *self._current())
        return verdict.reason if verdict else None

    def any_host(self) -> bool:
        return enforcement.bans_any_host(*self._current())

    def on_writes(self) -> PathBans | None:
        situation, policy = self._current()

        def on_path(access: Access, path: str) -> str | None:
            verdict = enforcement.ban_on_path(access, path, situation, policy)
            if verdict:
                return verdict.reason
            for trial in enforcement.trials_on_path(access, path, situation, policy):
                self._note(trial, f"a change to {path}")
            return None

        return on_path if enforcement.has_rules_on_writes(situation, policy) else None

    def paths(self, granted: Sequence[str] = ()) -> tuple[Sequence[str], Sequence[str]]:
        banned = enforcement.banned_paths(*self._current(), granted)
        return banned.hidden, banned.read_only


def trial_fields(trial: Verdict) -> dict[str, str]:
    naming = {"tier": trial.tier or "", "rule": trial.rule}
    return naming | {"verdict": trial.decision, "message": trial.reason}
