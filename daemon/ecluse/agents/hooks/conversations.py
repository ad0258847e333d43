"""One session for each conversation of an agent, and what its hooks must remember."""

import os
from collections import OrderedDict
from collections.abc import Iterator
from functools import cached_property, partial

from msgspec import Struct, structs

from ecluse import locations
from ecluse.agents.hooks.formats import expanded, protocols
from ecluse.agents.hooks.options import Options
from ecluse.agents.hooks.payloads import HookCall
from ecluse.agents.permissions.model import AgentRule, Permissions
from ecluse.agents.permissions.reading import agents_own_files, installed_code, read_permissions
from ecluse.agents.permissions.sources import AgentProcess, AgentSetup, find_agent
from ecluse.agents.shell.tickets import Ticket, Tickets
from ecluse.api.calls import OpenSessionRequest
from ecluse.api.skip import SkipAnswers
from ecluse.api.verdict import Answer, Folder, Mode
from ecluse.grants.user import User
from ecluse.policy.model import Policy
from ecluse.sessions import folders
from ecluse.sessions.operations.delegation import Delegation
from ecluse.sessions.registry import Sessions
from ecluse.sessions.session import Session
from ecluse.threads import here_or_in_thread
from ecluse.workspace.facts import Facts
from ecluse.workspace.git import GitError
from ecluse.workspace.root import WorkspaceError, resolve_workspace

#: Not every agent says that a conversation has ended, so the one unused for longest gives way.
MAX_CONVERSATIONS = 200


class HookProcess(Struct, frozen=True):
    """The process of a hook."""

    options: Options
    environment: dict[str, str]
    parent: int
    project: str  # empty if neither the agent nor the options name it


class Conversation:
    def __init__(self, session: Session, caller: HookProcess, call: HookCall) -> None:
        self.session = session
        self.name = caller.options.agent, call.conversation
        self.options = caller.options
        self.project = _project(caller, call)
        self.tickets = Tickets()
        #: The calls that the agent is carrying out itself.
        self.delegated: list[tuple[HookCall, Delegation]] = []
        #: The agent's own folder, and where a `cd` has led since it was that.
        self.folder = ("", "")
        #: The real place of the last file in /tmp that a file tool was sent to.
        self.moved_path = ""
        #: The agent has run a command as the model sent it, in spite of a rewrite.
        self.drops_rewrites = False
        #: Commands that turned out to need an answer only as they were to start, and why.
        self.must_ask: dict[str, str] = {}
        self._format = call.format
        session.on_close.callback(self._withdraw)

    def folder_for(self, origin: str) -> str:
        """Where a command runs that the agent starts in `origin`, after each `cd` so far."""
        known, moved = self.folder
        return moved if known == origin and os.path.isdir(moved) else origin

    @cached_property
    def own_files(self) -> list[str]:
        environment = self.session.options.environment
        return _own_paths(protocols().own_files, self._format.home, environment)

    @cached_property
    def usual_rules(self) -> tuple[AgentRule, ...]:
        """What no agent is asked about."""
        session = self.session
        user = User(session.workspace, session.options.environment, session.policy().places)
        return installed_code(user), agents_own_files(self.own_files, user.home)

    def _withdraw(self) -> None:
        for ticket in self.tickets:
            self.tickets.cancel(ticket, Answer.WITHDRAWN, "Its session ended.")


class Conversations:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._by_key: OrderedDict[object, Conversation] = OrderedDict()

    def named(self, agent: str, name: str) -> list[Conversation]:
        return [each for each in self._open_ones() if each.name == (agent, name)]

    def holding(self, words: list[str]) -> tuple[Conversation, Ticket] | None:
        """The ticket for which the client is called with these arguments."""
        found = ((each, each.tickets.find(words)) for each in self._open_ones())
        return next(((each, ticket) for each, ticket in found if ticket), None)

    def has_tickets(self) -> bool:
        return any(any(each.tickets) for each in self._open_ones())

    async def enter(
        self, caller: HookProcess, call: HookCall, wait: float
    ) -> tuple[Conversation, Permissions, AgentProcess]:
        """Without a project, the first call's folder settles the workspace for good."""
        environment = caller.environment
        policy = locations.config_folder_in(environment), environment.get("ECLUSE_ORG_POLICY")
        key = (call.conversation or call.origin, caller.project, caller.options, policy)
        known = self._live(key)
        request = known.session.options if known else _request(caller, call, wait)
        rules = (known.session if known else self._sessions.unopened(request)).policy()
        process = find_agent(caller.parent, call.format.program)
        project = known.project if known else _project(caller, call)
        around = AgentSetup(
            rules.machine.home,
            project,
            request.workspace,
            environment,
            process,
            call.payload,
            partial(_is_tracked, rules, request.workspace),
        )
        permissions = await here_or_in_thread(partial(read_permissions, call.format_name, around))
        if not (conversation := self._live(key)):
            theirs = (*permissions.folders, *_own_code(call, environment))
            usable = tuple(each for each in theirs if folders.usable(each, rules))
            every = tuple(dict.fromkeys(request.folders + usable))[: folders.MAX_FOLDERS]
            # The mode comes from the agent's settings, which a person wrote.
            session = self._sessions.open(structs.replace(request, folders=every), approver=True)
            conversation = self._by_key[key] = Conversation(session, caller, call)
        conversation.session.rules.bans = permissions.bans_as_policy(around.workspace, around.home)
        self._by_key.move_to_end(key)
        if len(self._by_key) > MAX_CONVERSATIONS:
            _, oldest = self._by_key.popitem(last=False)
            self._sessions.close(oldest.session, "Newer conversations took its place.")
        self._sessions.get(conversation.session.id)  # which notes that it is in use
        return conversation, permissions, process

    def _live(self, key: object) -> Conversation | None:
        found = self._by_key.get(key)
        return found if found and found.session.id in self._sessions.by_id else None

    def _open_ones(self) -> Iterator[Conversation]:
        newest_first = reversed(self._by_key.values())
        return (each for each in newest_first if each.session.id in self._sessions.by_id)


def ceiling(call: HookCall, permissions: Permissions) -> Mode | None:
    """What the agent's own mode tightens ours to."""
    return Mode.PLAN if call.is_planning else permissions.at_most


def _project(caller: HookProcess, call: HookCall) -> str:
    return os.path.realpath(caller.project or call.origin)


def _request(caller: HookProcess, call: HookCall, wait: float) -> OpenSessionRequest:
    try:
        workspace, _ = resolve_workspace(cwd=caller.project or call.origin)
    except WorkspaceError as error:
        raise WorkspaceError(f"{error}. Start the agent in a project's folder.") from None
    options = caller.options
    added = [Folder(path, writable=True) for path in options.add_dir]
    return OpenSessionRequest(
        workspace,
        options.mode,
        SkipAnswers(True, True, important_code=False) if options.disposable else None,
        options.profile,
        client=options.agent,
        environment=caller.environment,
        approval_timeout=wait,
        only_if_attended=True,
        folders=(*added, *map(Folder, options.read_dir)),
    )


def _own_code(call: HookCall, environment: dict[str, str]) -> list[Folder]:
    paths = _own_paths(protocols().own_code, call.format.home, environment)
    return [Folder(path) for path in paths if os.path.isabs(path) and os.path.isdir(path)]


def _own_paths(
    patterns: tuple[str, ...], homes: tuple[str, ...], environment: dict[str, str]
) -> list[str]:
    home = next(iter(expanded(homes, environment)), "")
    return expanded(patterns, environment | {"HOME_OF_AGENT": home, "UID": str(os.getuid())})


def _is_tracked(policy: Policy, workspace: str, path: str) -> bool:
    try:
        return bool(Facts(policy.workspace(workspace)).tracked([os.path.realpath(path)]))
    except GitError:
        return True  # so it only tightens
