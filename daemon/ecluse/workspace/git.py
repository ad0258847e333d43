"""Asks real git, with commands that only read and that start no program of a repository's."""

import os
import re
import subprocess
from collections.abc import Mapping

from ecluse.disk.programs import program
from ecluse_classifiers.blocking import about_to_block

#: The variables that say where a user's git settings are, as pairs.
GitEnvironment = tuple[tuple[str, str], ...]

_FINDS_SETTINGS = re.compile(
    r"XDG_CONFIG_HOME|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|KEY_\d+|VALUE_\d+|PARAMETERS)"
)
_SECONDS = 20


class GitError(Exception):
    """Git gave no answer. That is never the same as an empty answer."""


def git_environment(home: str, environment: Mapping[str, str]) -> GitEnvironment:
    found = [pair for pair in environment.items() if _FINDS_SETTINGS.fullmatch(pair[0])]
    return ("HOME", home), *sorted(found)


def run_git(
    *arguments: str, stdin: bytes = b"", environment: GitEnvironment = (), none_found: int = 0
) -> bytes:
    """What it prints. `none_found` is a further exit status that counts as an answer."""
    about_to_block()
    if (git := program("git")) is None:
        raise GitError("git is not installed")
    # The file monitor and the fetch of a missing object are the two ways in which these
    # commands could start a program that the repository names.
    quiet = [] if "config" in arguments else ["-c", "core.fsmonitor="]
    variables = {**dict(environment), "GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1"}
    try:
        done = subprocess.run(
            [git, *quiet, *arguments],
            input=stdin,
            capture_output=True,
            timeout=_SECONDS,
            env=variables,
            cwd="/",
        )
    except subprocess.TimeoutExpired:
        raise GitError(f"git did not answer in {_SECONDS} seconds") from None
    except (OSError, ValueError) as error:
        raise GitError(f"git cannot be run: {error}") from None
    if done.returncode not in (0, none_found):
        words = os.fsdecode(done.stderr).strip().rpartition("\n")[2].removeprefix("fatal: ")
        raise GitError(f"git failed: {words or f'status {done.returncode}'}")
    return done.stdout


def items(output: bytes) -> list[str]:
    """What git prints with `-z`."""
    return os.fsdecode(output).split("\0")[:-1]
