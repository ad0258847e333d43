"""The bans that the sandbox enforces while a session's commands run."""

from collections.abc import Callable, Sequence

from msgspec import structs

from ecluse.api.jobs import Exec
from ecluse.api.verdict import Situation
from ecluse.policy import enforcement
from ecluse.policy.model import Policy
from ecluse.sandbox.model import PathBans
from ecluse_classifiers.analysis import Access


class LiveBans:
    """Answers from the policy and the mode of the moment, so a change reaches running jobs."""

    def __init__(self, current: Callable[[], tuple[Situation, Policy]]) -> None:
        self._current = current

    def on_exec(self, program: Exec) -> str | None:
        situation, policy = self._current()
        situation = structs.replace(situation, cwd=program.cwd)
        verdicts = (
            enforcement.ban_on_exec(argv, situation, policy) for argv in program.spellings()
        )
        return next((verdict.reason for verdict in verdicts if verdict), None)

    def on_host(self, host: str) -> str | None:
        verdict = enforcement.ban_on_host(host, *self._current())
        return verdict.reason if verdict else None

    def on_path(self, access: Access, path: str) -> str | None:
        verdict = enforcement.ban_on_path(access, path, *self._current())
        return verdict.reason if verdict else None

    def any_host(self) -> bool:
        return enforcement.bans_any_host(*self._current())

    def on_writes(self) -> PathBans | None:
        situation, policy = self._current()

        def on_path(access: Access, path: str) -> str | None:
            verdict = enforcement.ban_on_path(access, path, situation, policy)
            return verdict.reason if verdict else None

        return on_path if enforcement.bans_any_write(situation, policy) else None

    def paths(self) -> tuple[Sequence[str], Sequence[str]]:
        banned = enforcement.banned_paths(*self._current())
        return banned.hidden, banned.read_only
