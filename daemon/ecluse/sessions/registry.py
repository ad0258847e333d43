"""A daemon's sessions: opening them, changing their modes, and ending them."""

import asyncio
import logging
import math
import os
import time
from contextlib import suppress
from functools import lru_cache

from msgspec import structs

from ecluse import locations
from ecluse.api.calls import OpenSessionRequest, SetModeRequest
from ecluse.api.changes import Progress
from ecluse.api.errors import (
    ExhaustedError,
    InvalidError,
    NotFoundError,
    NotPermittedError,
    Reason,
)
from ecluse.api.results import SessionInfo
from ecluse.api.verdict import Mode
from ecluse.audit.records import AuditError, Event
from ecluse.policy.installation import Installation
from ecluse.policy.loading.store import PolicyStore
from ecluse.policy.model import Policy
from ecluse.sessions import folders, modes
from ecluse.sessions.session import Session, Shared
from ecluse.text.masking import mask
from ecluse.workspace.git import git_environment
from ecluse.workspace.root import MAX_PATH, resolve_workspace

MAX_SESSIONS = 1000
MAX_DEPTH = 8
MAX_NAME = 200
MAX_ENVIRONMENT = 1 << 20
IDLE_SECONDS = 24 * 3600

log = logging.getLogger(__name__)


class Sessions:
    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.by_id: dict[str, Session] = {}
        #: This machine's policy. A client's ECLUSE_ORG_POLICY adds to it, for its sessions.
        self.policies = PolicyStore()
        self._policies_with = lru_cache(32)(
            lambda *client: PolicyStore(Installation.current(*client))
        )
        self._closing: set[asyncio.Future[None]] = set()

    def get(self, session_id: str) -> Session:
        session = self.by_id.get(session_id)
        if session is None:
            message = f"there is no open session {session_id[:MAX_NAME]!r}"
            raise NotFoundError(message, Reason.SESSION_NOT_FOUND)
        for each in session.lineage:
            each.last_used = time.monotonic()
        return session

    def open(self, options: OpenSessionRequest, *, approver: bool) -> Session:
        _validate(options)
        if len(self.by_id) >= MAX_SESSIONS:
            raise ExhaustedError(f"{MAX_SESSIONS} sessions are open already")
        options = structs.replace(options, client=mask(options.client))
        parent = self.get(options.parent_id) if options.parent_id else None
        session = self._below(parent, options) if parent else self.unopened(options)
        policy, options = session.policy(), session.options
        start = parent.mode if parent else modes.default_mode(policy)
        ceiling = parent.mode if parent else Mode.SKIP
        modes.require_rise(
            session.mode, start, options.skip_answers, approver=approver, ceiling=ceiling
        )
        modes.require_permitted(session.mode, options.profile, policy)
        if options.progressive_approval:
            _require_progressive(session, approver)
        detail = {
            "parent": options.parent_id,
            "top_workspace": session.root if parent else "",
            "profile": options.profile,
            "folders": ", ".join(
                f"{'write' if f.writable else 'read'}:{f.path}" for f in options.folders
            ),
            "progressive_approval": options.progressive_approval,
        }
        session.record(Event.OPENED, detail={key: detail[key] for key in detail if detail[key]})
        self.by_id[session.id] = session
        if parent:
            parent.children.add(session)
        self._arrange_end(session)
        return session

    def unopened(self, options: OpenSessionRequest) -> Session:
        """A top agent's session that nobody has permitted yet: good for checks and no more."""
        if not os.path.isabs(options.workspace):
            raise InvalidError(f"the workspace must be an absolute path, not {options.workspace!r}")
        workspace, _ = resolve_workspace(options.workspace)
        extra = options.environment.get("ECLUSE_ORG_POLICY", "")
        if len(extra) > MAX_PATH:
            raise InvalidError(f"ECLUSE_ORG_POLICY is longer than {MAX_PATH} characters")
        if len(options.profile) > MAX_NAME:
            raise InvalidError(f"a profile's name has at most {MAX_NAME} characters")
        if extra and not os.path.isabs(extra):
            raise InvalidError(f"ECLUSE_ORG_POLICY must be an absolute path, not {extra!r}")
        environment = options.environment or dict(os.environ)
        policies = self._policies_for(environment, extra)
        further = folders.resolved(options.folders, workspace, policies.policy(workspace))
        options = structs.replace(
            options, workspace=workspace, environment=environment, folders=further
        )
        mode = options.mode or modes.default_mode(policies.policy(workspace))
        return Session(self.shared, options, mode, policies)

    def _policies_for(self, environment: dict[str, str], organisation: str) -> PolicyStore:
        """The daemon's own, with the bans that `ecluse check` would find in that environment."""
        own, config = self.policies.machine, locations.config_folder_in(environment)
        if len(config) > MAX_PATH:
            raise InvalidError(
                f"the configuration folder's path is over {MAX_PATH} characters long"
            )
        git = git_environment(own.home, environment)
        if not organisation and (git, config) == (own.git, own.config):
            return self.policies
        return self._policies_with(organisation, git, config)

    def set_mode(self, call: SetModeRequest, *, approver: bool) -> Session:
        session = self.get(call.session_id)
        ceiling = session.parent.mode if session.parent else Mode.SKIP
        modes.require_rise(
            call.mode, session.mode, call.skip_answers, approver=approver, ceiling=ceiling
        )
        modes.require_permitted(call.mode, session.options.profile, session.policy())
        moved = [session, *(each for each in _descendants(session) if each.mode > call.mode)]
        if call.mode > session.mode:
            session.record(Event.MODE, mode=call.mode, message=f"Raised from {session.mode}.")
            session.mode = call.mode
        elif call.mode < session.mode:
            # Tightening comes first, so that it holds even if it cannot be recorded.
            before = [each.mode for each in moved]
            for each in moved:
                each.mode = call.mode
            for each, mode in zip(moved, before, strict=True):
                each.record(Event.MODE, message=f"Lowered from {mode}.")
        return session

    def close(self, session: Session, reason: str) -> asyncio.Future[None]:
        """Ends it and its sub-agents at once. The future is done when their processes are gone."""
        ending = [each for each in (session, *_descendants(session)) if each.id in self.by_id]
        if session.parent:
            session.parent.children.discard(session)
        for each in ending:
            del self.by_id[each.id]
            each.end()
        closing = asyncio.ensure_future(_wind_up(ending, reason))
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)
        return asyncio.shield(closing)

    async def close_all(self) -> None:
        for session in list(self.by_id.values()):
            self.close(session, "The daemon stopped.")
        await asyncio.gather(*self._closing)

    def problems(self) -> list[str]:
        """What is wrong with this machine's policy or sandbox."""
        sandbox = self.shared.machine.problem
        return _policy_problems(self.policies.policy()) + ([sandbox] if sandbox else [])

    def close_idle(self) -> None:
        for session in list(self.by_id.values()):
            jobs = [run for each in (session, *_descendants(session)) for run in each.jobs.values()]
            is_idle = time.monotonic() - session.last_used > IDLE_SECONDS
            if is_idle and not any(run.job.alive for run in jobs):
                self.close(session, "It was not used for a day.")

    def _below(self, parent: Session, options: OpenSessionRequest) -> Session:
        if len(parent.lineage) > MAX_DEPTH:
            raise ExhaustedError(f"sub-agents nest at most {MAX_DEPTH} deep")
        if options.profile not in ("", parent.options.profile):
            raise NotPermittedError("a sub-agent cannot have another profile than its parent's")
        options = structs.replace(
            options,
            workspace=parent.folder(os.path.join(parent.workspace, options.workspace)),
            profile=parent.options.profile,
            environment=parent.options.environment,
            folders=parent.options.folders,
        )
        # In a folder such as .git or .ssh, its own name would no longer count against it.
        places = parent.policy().places
        for is_special in (places.is_secret, places.is_protected):
            if is_special(options.workspace, parent.workspace):
                raise NotPermittedError(f"{options.workspace} is secret or protected")
        return Session(self.shared, options, options.mode or parent.mode, parent.policies, parent)

    def _arrange_end(self, session: Session) -> None:
        loop, options = asyncio.get_running_loop(), session.options
        if options.lifetime:
            timer = loop.call_later(options.lifetime, self.close, session, "Its deadline passed.")
            session.on_close.callback(timer.cancel)
        if options.owner_pid and hasattr(os, "pidfd_open"):
            with suppress(OSError):  # such as a client in another namespace; it then ends when idle
                owner = os.pidfd_open(options.owner_pid)
                loop.add_reader(owner, self.close, session, "Its client's process ended.")
                session.on_close.callback(os.close, owner)
                session.on_close.callback(loop.remove_reader, owner)


def describe(session: Session, *, approver: bool) -> SessionInfo:
    policy, options = session.policy(), session.options
    notices = modes.notices(session.mode, session.workspace, session.is_contained)
    ceiling = session.parent.mode if session.parent else Mode.SKIP
    return SessionInfo(
        id=session.id,
        parent_id=options.parent_id if approver else "",  # with it, a child could act as its parent
        client=options.client,
        workspace=session.workspace,
        cwd=session.cwd,
        mode=session.mode,
        profile=options.profile,
        limits=structs.asdict(session.limits(policy)),
        progressive_approval=options.progressive_approval and policy.progressive_approval,
        notices=(*notices, *_policy_problems(policy)),
        scratch=session.scratch,
        priming=Progress(ready=True),
        job_ids=tuple(session.jobs),
        folders=options.folders,
        permitted_modes=tuple(mode for mode in sorted(policy.modes) if mode <= ceiling),
        running_jobs=tuple(run.info() for run in session.jobs.values() if run.job.alive),
    )


def _policy_problems(policy: Policy) -> list[str]:
    return [
        *(f"Everything is refused until this is mended: {each}" for each in policy.broken),
        *(f"The last good policy stays until this is mended: {each}" for each in policy.stale),
    ]


def _validate(options: OpenSessionRequest) -> None:
    if len(options.client) > MAX_NAME:
        raise InvalidError(f"a client's name has at most {MAX_NAME} characters")
    if not 0 < options.approval_timeout < math.inf or not 0 <= options.lifetime < math.inf:
        raise InvalidError("approval_timeout and lifetime must be a number of seconds above zero")
    if options.owner_pid >= 1 << 31:
        raise InvalidError(f"{options.owner_pid} is not a process id")
    variables = options.environment.items()
    if sum(len(name) + len(value) for name, value in variables) > MAX_ENVIRONMENT:
        raise InvalidError(f"the environment has at most {MAX_ENVIRONMENT} characters")
    for name, value in variables:
        if not name or "=" in name or "\0" in name + value:
            raise InvalidError(f"the variable {name[:MAX_NAME]!r} has a bad name or a NUL byte")


def _require_progressive(session: Session, approver: bool) -> None:
    if not session.policy().progressive_approval:
        raise NotPermittedError("the policy forbids progressive approval")
    if not (session.parent.options.progressive_approval if session.parent else approver):
        who = "a parent that has it" if session.parent else "the approver socket"
        raise NotPermittedError(f"only {who} can turn progressive approval on")


def _descendants(session: Session) -> list[Session]:
    return [each for child in session.children for each in (child, *_descendants(child))]


async def _wind_up(ending: list[Session], reason: str) -> None:
    results = await asyncio.gather(*(each.wind_up() for each in ending), return_exceptions=True)
    for session, error in zip(ending, results, strict=True):
        if error:
            log.error("Session %s did not end cleanly", session.id, exc_info=error)
        try:
            session.record(Event.CLOSED, message=reason)
        except AuditError as failure:
            log.error("%s", failure)
