"""Progressive approval: the first acceptance of a type covers the plain requests after it."""

from ecluse.api.results import Request, Topic
from ecluse.sessions.operations.proposals import Proposal
from ecluse.sessions.session import Session
from ecluse_classifiers.analysis import Flag

#: For each type, its name and the only flags that a covered request may have.
_TYPES = {
    Topic.FILE: ("file edits", frozenset[Flag]()),
    Topic.COMMAND: ("commands", frozenset({Flag.RUNS_CODE, Flag.GIT_WRITE})),
    Topic.TOOL: ("calls of other tools", frozenset({Flag.UNKNOWN})),  # every tool call has it
}


def covers(session: Session, proposal: Proposal, request: Request) -> bool:
    return (
        _applies(session, proposal)
        and proposal.topic in session.accepted
        and proposal.analysis.flags <= _TYPES[proposal.topic][1]
        and not proposal.verdict.rule
        and not request.secrets
        and not (proposal.grants and proposal.grants.paths)
    )


def offer(session: Session, proposal: Proposal) -> tuple[str, ...]:
    """What accepting this request gives beyond itself, if anything, to tell the approver."""
    if not _applies(session, proposal) or proposal.topic in session.accepted:
        return ()
    return (f"It also covers this session's later {_TYPES[proposal.topic][0]}, if they are plain.",)


def _applies(session: Session, proposal: Proposal) -> bool:
    is_read = proposal.topic is Topic.FILE and not proposal.changed_paths
    is_on = session.options.progressive_approval and proposal.policy.progressive_approval
    return is_on and not is_read
