"""One session for each conversation of an agent."""

from collections import OrderedDict

from ecluse import locations
from ecluse.agents.hooks.options import Options
from ecluse.api.calls import OpenSessionRequest
from ecluse.api.skip import SkipAnswers
from ecluse.sessions.registry import Sessions
from ecluse.sessions.session import Session
from ecluse.workspace.root import WorkspaceError, resolve_workspace

#: No hook tells us that a conversation has ended, so the one unused for longest gives way.
MAX_CONVERSATIONS = 200


class Conversations:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._ids: OrderedDict[object, str] = OrderedDict()

    def session(
        self,
        conversation: str,
        project: str,
        cwd: str,
        options: Options,
        environment: dict[str, str],
        wait: float,
    ) -> Session:
        """Without a `project`, the first call's `cwd` settles the workspace for good."""
        policy = locations.config_folder_in(environment), environment.get("ECLUSE_ORG_POLICY")
        key = (conversation or cwd, project, options, policy)
        if self._ids.get(key) not in self._sessions.by_id:
            self._ids[key] = self._open(project or cwd, options, environment, wait).id
        self._ids.move_to_end(key)
        if len(self._ids) > MAX_CONVERSATIONS:
            _, oldest = self._ids.popitem(last=False)
            if session := self._sessions.by_id.get(oldest):
                self._sessions.close(session, "Newer conversations took its place.")
        return self._sessions.get(self._ids[key])

    def _open(
        self, folder: str, options: Options, environment: dict[str, str], wait: float
    ) -> Session:
        try:
            workspace, _ = resolve_workspace(cwd=folder)
        except WorkspaceError as error:
            raise WorkspaceError(f"{error}. Start the agent in a project's folder.") from None
        request = OpenSessionRequest(
            workspace,
            options.mode,
            SkipAnswers(True, True, important_code=False) if options.disposable else None,
            options.profile,
            client=options.agent,
            environment=environment,
            approval_timeout=wait,
            only_if_attended=True,
            on_demand=True,
        )
        # The mode comes from the agent's settings, which a person wrote.
        return self._sessions.open(request, approver=True)
