"""The entries that say how the policy differs from what the trail last knew of it."""

import os
from collections.abc import Iterator, Mapping

from ecluse.audit.records import Event, Record
from ecluse.policy.loading.store import WORKSPACE_FILE
from ecluse.policy.model import Policy

#: What is known of a file that cannot be used. Of any other it is the hash, or nothing once gone.
_BROKEN = "broken"


def changes(known: Mapping[str, str], policy: Policy) -> Iterator[tuple[str, str, Record]]:
    """Each file that has changed, what is now known of it, and the record of that."""
    problems = {each.file: each for each in reversed((*policy.broken, *policy.stale))}
    for path, problem in problems.items():
        if known.get(path) != _BROKEN:
            then = "Everything is refused" if policy.broken else "The last good policy stays"
            yield path, _BROKEN, _record(policy, path, "broken", f"{then}: {problem}")
    in_force = {source.path: source for source in policy.sources}
    for path, source in in_force.items():
        if path not in problems and known.get(path) != source.hash:
            change = "changed" if known.get(path) else "loaded"
            revision = f", at revision {source.revision}" if source.revision else ""
            message = f"{path} was {change}{revision}."
            yield path, source.hash, _record(policy, path, change, message)
    for path in sorted(known.keys() - in_force.keys() - problems.keys()):
        is_elsewhere = os.path.basename(path) == WORKSPACE_FILE and not _is_own(path, policy)
        if known[path] and not is_elsewhere and not os.path.exists(path):
            yield path, "", _record(policy, path, "removed", f"{path} was removed.")


def _is_own(path: str, policy: Policy) -> bool:
    return path == f"{policy.root}/{WORKSPACE_FILE}"


def _record(policy: Policy, path: str, change: str, message: str) -> Record:
    return Record(
        event=Event.POLICY,
        workspace=policy.root if _is_own(path, policy) else "",
        targets=(path,),
        message=message,
        detail={"change": change},
    )
