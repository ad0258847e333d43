"""The format of a test suite, and the scratch workspace that it describes."""

import datetime
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from msgspec import Struct

from ecluse.api.verdict import Decision, Mode, Tier
from ecluse.disk.atomic import write_atomically
from ecluse.policy.loading.documents import Document, DocumentError, read_text
from ecluse.policy.loading.schema import AccessName
from ecluse.policy.loading.shapes import Keys
from ecluse_classifiers.analysis import Flag
from ecluse_classifiers.places import is_within


class SuiteCase(Struct, frozen=True, forbid_unknown_fields=True):
    """A request, which is one of `command`, `path` with `access`, and `tool`, and its verdict."""

    expect: Decision
    name: str = ""
    command: str | None = None
    path: str | None = None
    access: AccessName | None = None
    tool: str | None = None
    mode: Mode | None = None
    profile: str | None = None
    cwd: str = ""
    sandboxed: bool = True
    tier: Tier | None = None
    rule: str | None = None
    flags: tuple[Flag, ...] | None = None
    trials: tuple[str, ...] | None = None
    # These add to the suite's, or stand in for them.
    environment: dict[str, str] = {}
    branch: str | None = None
    username: str | None = None
    groups: tuple[str, ...] | None = None
    date: datetime.date | None = None

    @property
    def title(self) -> str:
        request = f"{self.access} {self.path}" if self.path else self.tool or self.command
        return self.name or request or ""


class SuiteDocument(Struct, frozen=True, forbid_unknown_fields=True):
    """A suite of policy tests. Policy files are named relative to the suite."""

    case: tuple[SuiteCase, ...]
    version: Literal[1] = 1
    organisation: tuple[str, ...] = ()
    user: tuple[str, ...] = ()
    mode: Mode = Mode.MANUAL
    profile: str = ""
    files: dict[str, str] | tuple[str, ...] = ()  # with their contents, or just their names
    symlinks: dict[str, str] = {}
    workspace: str = ""  # its place under `~/`, for rules that name one
    environment: dict[str, str] = {}
    branch: str = ""  # makes the workspace a repository, with this branch checked out
    username: str = "tester"
    groups: tuple[str, ...] = ()
    date: datetime.date | None = None


class Suite:
    """One suite file. Raises DocumentError."""

    def __init__(self, path: str) -> None:
        self.document = Document(path, read_text(path))
        self.content = self.document.parse(SuiteDocument)
        self.path = path
        self.organisation = self._beside(self.content.organisation)
        self.user = self._beside(self.content.user)
        if problems := [self.document.problem(*fault) for fault in self._faults()]:
            raise DocumentError(*problems)

    def _beside(self, names: tuple[str, ...]) -> list[str]:
        return [os.path.join(os.path.dirname(self.path), name) for name in names]

    def _faults(self) -> Iterator[tuple[Keys, str]]:
        if not self.content.case:
            yield ("case",), "the suite has no cases"
        place = self.content.workspace
        if place and (not place.startswith("~/") or ".." in place.split("/") or place == "~/"):
            yield ("workspace",), "a suite's workspace is a folder under `~/`"
        for index, case in enumerate(self.content.case):
            if case.branch and not self.content.branch:
                yield ("case", index, "branch"), "a case's `branch` needs one for the suite too"
            if [case.command, case.path, case.tool].count(None) != 2:
                yield ("case", index), "a case needs exactly one of command, path and tool"
            elif (case.path is None) != (case.access is None):
                yield ("case", index), "`path` and `access` go together"

    @contextmanager
    def scratch(self) -> Iterator[tuple[str, str]]:
        """A new workspace and home folder, side by side, with the suite's files and symlinks."""
        with tempfile.TemporaryDirectory(prefix="ecluse-suite-") as made:
            top = os.path.realpath(made)
            home = f"{top}/home"
            workspace = os.path.normpath(
                at_home(self.content.workspace or f"{top}/workspace", home)
            )
            os.mkdir(home)
            os.makedirs(workspace)
            files = self.content.files
            contents = files if isinstance(files, dict) else dict.fromkeys(files, "")
            for table, entries in (("files", contents), ("symlinks", self.content.symlinks)):
                for name, value in entries.items():
                    try:
                        path = _place(name, workspace, home)
                        if table == "symlinks":
                            os.symlink(at_home(value, home), path)
                        else:
                            _create(path, value, is_folder=name.endswith("/"))
                    except (OSError, ValueError) as error:
                        message = f"`{name}` cannot be made: {getattr(error, 'strerror', error)}"
                        raise DocumentError(self.document.problem((table, name), message)) from None
            yield workspace, home


def check_out(workspace: str, branch: str) -> None:
    """The least that git takes for a repository. A suite's files can give it a `.git/config`."""
    for folder in ("objects", "refs"):
        os.makedirs(f"{workspace}/.git/{folder}", exist_ok=True)
    write_atomically(f"{workspace}/.git/HEAD", f"ref: refs/heads/{branch.strip()}\n".encode())


def at_home(path: str, home: str) -> str:
    return home + path[1:] if path == "~" or path.startswith("~/") else path


def _place(name: str, workspace: str, home: str) -> str:
    path = os.path.realpath(os.path.join(workspace, at_home(name, home)))
    if not is_within(path, os.path.dirname(home)):
        raise ValueError("it must lie in the workspace, beside it or under `~/`")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return path


def _create(path: str, text: str, is_folder: bool) -> None:
    if is_folder:
        os.makedirs(path, exist_ok=True)
    else:
        with open(path, "w", encoding="utf-8", newline="") as file:
            file.write(text)
