"""A closer look at a request that waits: the files that it would write, and a trial run."""

from ecluse import files
from ecluse.api.changes import FileVersions, Preview
from ecluse.api.errors import InvalidError, NotFoundError, Reason
from ecluse.files.changes import literal_contents
from ecluse.files.locating import shown
from ecluse.files.state import FileState, look
from ecluse.sessions.operations import commands
from ecluse.sessions.operations.gate import record_decision
from ecluse.sessions.operations.proposals import Proposal
from ecluse.sessions.session import Session
from ecluse.text.decoding import decode, split_lines
from ecluse.text.masking import mask


async def preview(session: Session, proposal: Proposal | None) -> Preview:
    if proposal is None or not proposal.command:
        raise InvalidError("only a request to run a command has a deep preview")
    await record_decision(session, proposal, check=True, deep=True)
    return await commands.preview_of(session, proposal.command, proposal)


def versions(proposal: Proposal | None, path: str) -> FileVersions:
    """Masked, as the request's diffs are. `path` is that of one of them. Blocks."""
    if proposal:
        for real, (state, after) in _contents(proposal).items():
            if proposal.masker.mask(shown(real, proposal.situation.workspace)) == path:
                return _masked(proposal, path, state, after)
    raise NotFoundError(f"the request shows no change to {path[:200]!r}", Reason.FILE_NOT_FOUND)


def _contents(proposal: Proposal) -> dict[str, tuple[FileState, bytes | None]]:
    change = proposal.change
    if change is None:
        return dict(literal_contents(proposal.analysis.literal_writes))
    request = change.request
    if change.failure or not change.diffs:
        return {}
    if isinstance(request, files.Move):
        return {request.destination: (look(request.destination), look(request.path).content)}
    after = None if isinstance(request, files.Delete) else change.content
    return {request.path: (look(request.path), after)}


def _masked(proposal: Proposal, path: str, state: FileState, after: bytes | None) -> FileVersions:
    if state.mode and state.content is None:
        return FileVersions(path, unavailable="What is there now is too large, or cannot be read.")
    old, new = decode(state.content or b""), decode(after or b"")
    if old is None or new is None:
        return FileVersions(path, unavailable="The file is not text.")
    # Two secrets of one length would look the same, so a new line gets a mask of its own.
    kept = set(split_lines(old.text))
    hidden = split_lines(_hide(proposal, new.text))
    lines = zip(split_lines(new.text), hidden, strict=True)
    text = "".join(
        line if real == line or real in kept else line.replace("•", "◦") for real, line in lines
    )
    return FileVersions(
        path,
        _hide(proposal, old.text).encode() if state.mode else None,
        None if after is None else text.encode(),
    )


def _hide(proposal: Proposal, text: str) -> str:
    return proposal.masker.mask(mask(text))
