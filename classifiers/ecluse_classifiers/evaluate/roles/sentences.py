"""The sentence of a finding whose program's entry gives none."""

from ecluse_classifiers.analysis import Flag
from ecluse_classifiers.evaluate.evaluation import shown
from ecluse_classifiers.values import Value

_DEEDS = {
    Flag.RECURSIVE_DELETE: "deletes a tree or a set of files",
    Flag.GIT_COMMIT: "makes a commit",
    Flag.GIT_PUSH: "pushes to a remote",
    Flag.GIT_DISCARD: "can lose uncommitted work, stashes, branches or history",
    Flag.GIT_WRITE: "changes the repository",
    Flag.OUTSIDE_WORKSPACE: "uses files outside the workspace",
    Flag.PACKAGE_INSTALL: "installs or fetches packages",
    Flag.SYSTEM_CHANGE: "changes the machine or other processes",
    Flag.PRIVILEGE: "acts with another user's rights",
    Flag.NETWORK: "uses the network",
    Flag.REMOTE_DESTROY: "destroys cloud, database or container state",
    Flag.SECRET: "reads, changes or prints credentials",
    Flag.PROTECTED_PATH: "changes what later runs outside the sandbox",
    Flag.RUNS_CODE: "runs code",
    Flag.UNKNOWN: "has effects that cannot be known beforehand",
    Flag.UNPARSED: "cannot be read",
}


def sentence(flag: Flag, subject: str, cause: Value | None = None, deed: str = "") -> str:
    given = "" if cause is None else f", given {shown(cause)},"
    return f"`{subject}`{given} {deed or _DEEDS[flag]}."
