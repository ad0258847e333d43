"""What the daemon keeps for lasting answers. None of it outlives the daemon."""

from collections.abc import Mapping

from msgspec import Struct

from ecluse.policy.loading.adding import loaded
from ecluse.policy.model import Policy
from ecluse.sessions.operations.proposals import Proposal

_MOST_WORKSPACES = 32


class SessionRules:
    """The rules that a person has added for one session and its sub-agents."""

    def __init__(self, session_id: str) -> None:
        self._name = f"session {session_id}"
        self._text = ""
        #: The bans of the agent's own settings, which hold even where lasting answers do not.
        self.bans = ""
        self._last: tuple[Policy, str, Policy] | None = None

    def add(self, rules: str) -> None:
        self._text += f"\n{rules}"

    def over(self, policy: Policy) -> Policy:
        """The same object for as long as neither the policy nor these rules change."""
        text, last = self.bans + (self._text if policy.lasting_answers else ""), self._last
        if not text:
            return policy
        if last is None or last[0] is not policy or last[1] != text:
            file = loaded(text, self._name, policy)
            last = self._last = policy, text, policy.within(policy.root, [file])
        return last[2]


class Asked(Struct, frozen=True):
    """A request whose verdict was to ask, whoever then did the asking."""

    session_id: str
    proposal: Proposal
    environment: Mapping[str, str]


class LastAsked:
    """For each workspace, the request that `ecluse allow` is about."""

    def __init__(self) -> None:
        self._by_workspace: dict[str, Asked] = {}

    def note(self, workspace: str, asked: Asked) -> None:
        self._by_workspace.pop(workspace, None)
        self._by_workspace[workspace] = asked
        if len(self._by_workspace) > _MOST_WORKSPACES:
            del self._by_workspace[next(iter(self._by_workspace))]

    def get(self, workspace: str) -> Asked | None:
        return self._by_workspace.get(workspace)
