"""The few questions that checkpoints put to git. No setting of a repository can run code here."""

import os
import subprocess
import tempfile

_TIMEOUT_SECONDS = 30


def tracked_files(repository: str) -> list[str] | None:
    """Relative paths. None if git cannot tell."""
    listing = _ask(repository, "ls-files", "-z")
    return None if listing is None else os.fsdecode(listing).split("\0")[:-1]


def is_ignored(repository: str, path: str) -> bool:
    return _ask(repository, "check-ignore", "--quiet", "--", path) is not None


def staged(repository: str, index: bytes) -> bytes | None:
    """What an index file stages, without the file times that even `git status` rewrites."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(index)
        file.flush()
        return _ask(repository, "ls-files", "--stage", "-z", GIT_INDEX_FILE=file.name)


def _ask(repository: str, *arguments: str, **variables: str) -> bytes | None:
    # A sparse index can fetch on demand, so no protocol is allowed.
    environment = {"PATH": os.environ.get("PATH", os.defpath), "GIT_ALLOW_PROTOCOL": ""}
    try:
        return subprocess.run(
            ["git", "--git-dir=.git", "--work-tree=.", "-c", "core.fsmonitor=false", *arguments],
            cwd=repository,
            env=environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
