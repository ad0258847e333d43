"""Carrying out a file request for an agent."""

from functools import partial

from ecluse import files
from ecluse.api.calls import AccessFileRequest
from ecluse.api.results import FileResult, Permit
from ecluse.api.verdict import Mode
from ecluse.policy.enforcement import ban_on_path
from ecluse.sessions.operations import proposals
from ecluse.sessions.operations.gate import Operation
from ecluse.sessions.operations.proposals import Proposal
from ecluse.sessions.session import Session
from ecluse.sessions.work import uninterrupted
from ecluse_classifiers.analysis import Access
from ecluse_classifiers.places import is_within

_TRIES = 5


async def access(session: Session, call: AccessFileRequest) -> FileResult:
    operation = Operation(session, partial(_propose, session, call))
    tries = _TRIES
    while (permit := await operation.clear()).granted:
        tries -= 1
        try:
            return await uninterrupted(session.spawn(_carry_out(operation, permit)))
        except files.FileError as error:
            # A file that changed at the last moment is judged anew, and asked about again.
            if error.problem is not files.Problem.STALE or not tries:
                raise
    return FileResult(permit)


async def _propose(session: Session, call: AccessFileRequest) -> Proposal:
    situation, policy = session.situation(session.folder(call.cwd)), session.policy()
    # In `skip`, as without the full sandbox, commands see the host's /tmp.
    has_scratch = situation.sandboxed and situation.mode is not Mode.SKIP
    scratch = session.sandbox(policy).scratch if has_scratch else ""
    return await session.work.judge(
        0,
        lambda: proposals.with_contents(proposals.of_file(call.file, situation, policy, scratch)),
        may_block=True,
    )


async def _carry_out(operation: Operation, permit: Permit) -> FileResult:
    proposal = operation.proposal
    try:
        if proposal.change is None:
            result = await operation.session.work.in_thread(partial(_look, proposal, permit))
        else:
            result = await _edit(operation, proposal.change, permit)
    except Exception as error:
        operation.record_outcome(
            await operation.checkpoint.changes(), message=f"It failed: {error}"
        )
        raise
    operation.record_outcome(result.changes)
    return result


async def _edit(operation: Operation, change: files.PreparedEdit, permit: Permit) -> FileResult:
    await operation.session.work.in_thread(partial(files.apply, change))
    return FileResult(permit, changes=await operation.checkpoint.changes(), paths=change.targets)


def _look(proposal: Proposal, permit: Permit) -> FileResult:
    situation, policy, request = proposal.situation, proposal.policy, proposal.file
    assert isinstance(request, files.Read | files.ListFolder | files.Search)
    result = partial(FileResult, permit, paths=(request.path,))
    # Scratch space really lies in Ecluse's own folder, but is judged by the name that it was given.
    judged = proposal.analysis.paths[-1].path if proposal.analysis.paths else request.path

    facts = policy.context(situation).facts

    def as_judged(path: str) -> str:
        return judged + path.removeprefix(request.path)

    def is_banned(access: Access, path: str) -> bool:
        return ban_on_path(access, as_judged(path), situation, policy) is not None

    def is_secret(path: str) -> bool:
        return facts.is_secret(as_judged(path))

    if isinstance(request, files.Read):
        return result(content=files.read(request))
    if isinstance(request, files.ListFolder):
        return result(listing=files.list_folder(request, partial(is_banned, Access.LIST)))
    # The workspace's model knows the secrets of a folder that lies in it, and is not one itself.
    is_known = is_within(request.path, situation.workspace) and not is_secret(request.path)
    secrets = facts.secrets_below(request.path) if is_known else None
    banned, git = partial(is_banned, Access.READ), policy.machine.git
    return result(matches=files.search(request, banned, is_secret, git, secrets))
