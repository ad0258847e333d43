"""Which paths a repository has ever held. Only new commits are read after the first time."""

import os
from collections.abc import Collection
from functools import lru_cache

from ecluse.workspace.git import items
from ecluse.workspace.repository import Repository

_MOST_NAMES = 100


def ever_held(repository: Repository, names: Collection[str]) -> set[str]:
    """Among the result are all files in the index or in any commit that have, or lie in a folder
    that has, one of these name patterns. Raises GitError."""
    patterns = sorted(names) if len(names) <= _MOST_NAMES else []
    specs = tuple(f":(glob)**/{name}{below}" for name in patterns for below in ("", "/**"))
    seen_tips, found = _known(repository, specs)
    tips = set(repository.run("rev-list", "--all", "--reflog", "--no-walk").split())
    if new := tips - seen_tips:
        wanted = b"".join([*(tip + b"\n" for tip in new), *(b"^%s\n" % t for t in seen_tips)])
        log = ["log", "--stdin", "--ignore-missing", "--no-show-signature", "--format=", "-z"]
        log += ["--name-only", "--no-renames", "--no-relative", "--root", "--full-history", "-c"]
        found.update(items(repository.run(*log, "--", *specs, stdin=wanted)))
        seen_tips |= new
    staged = repository.ask("ls-files", "-z", "--", *specs)
    return {f"{repository.worktree}/{name}" for name in [*found, *staged] if name}


def are_commits(repository: Repository, revisions: Collection[str]) -> bool:
    """Whether none of them names a file or a tree by its id, which no pathspec would limit."""
    ends = {end.strip("^") for each in revisions for end in each.replace("...", "..").split("..")}
    if not (asked := [os.fsencode(f"{end}^{{}}\n") for end in ends if end]):
        return True
    kinds = repository.run("cat-file", "--batch-check=%(objecttype)", stdin=b"".join(asked))
    return {b"blob", b"tree"}.isdisjoint(kinds.splitlines())


@lru_cache(maxsize=64)
def _known(_repository: Repository, _specs: tuple[str, ...]) -> tuple[set[bytes], set[str]]:
    return set(), set()
