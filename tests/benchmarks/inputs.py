"""What is measured on: commands to judge, workspaces, policies and audit trails."""

import itertools
import json
import os
import re
import subprocess
import tomllib
from contextlib import closing
from functools import cached_property

from ecluse.audit.records import COMMAND, Event, Record
from ecluse.audit.trail import AuditTrail
from ecluse_classifiers.programs.catalogue import built_in_entries
from tests.support.daemon import Daemon
from tests.support.policy import rule
from tests.support.project import Project

FILES_PER_FOLDER = 20
_SUBJECTS = [
    ("command", "tool{} deploy"),
    ("command", "git push remote{}"),
    ("command", "npm run task{}"),
    ("path", "data/set{}/**"),
    ("path", "*.kind{}"),
    ("host", "*.site{}.example.com"),
]


class Inputs:
    def __init__(self, folder, recorded, files):
        self.files = files
        self._folder, self._recorded = folder, recorded
        self._numbers = itertools.count()
        self.project = Project(self.new_folder())
        self.project.git("add", "-A")
        # For what runs in this process, a peer included.
        os.environ["HOME"] = str(self.project.home)
        for name in [name for name in os.environ if name.startswith(("XDG_", "ECLUSE_"))]:
            del os.environ[name]

    def new_folder(self):
        folder = self._folder / str(next(self._numbers))
        folder.mkdir()
        return folder

    def daemon(self, workspace=None):
        """With a home of its own, and yet to be started. Its workspace is the small project's."""
        daemon = Daemon(self.new_folder())
        daemon.workspace = workspace or self.project.workspace
        return daemon

    def workspace(self, files):
        """A git repository of 2 kB source files, with bytecode caches in a tenth of its folders."""
        root = self.new_folder()
        for number in range(files // FILES_PER_FOLDER):
            folder = root / f"package{number // 30}" / f"module{number}"
            (folder / "__pycache__" if number % 10 == 0 else folder).mkdir(parents=True)
            for each in range(FILES_PER_FOLDER):
                (folder / f"file{each}.py").write_text(f"value = ({number}, {each})\n" * 100)
        subprocess.run("git init -q && git add package0", shell=True, cwd=root, check=True)
        return root

    @cached_property
    def large_workspace(self):
        return self.workspace(self.files)

    @cached_property
    def records(self):
        """The recorded commands, or else the program files' examples. Never to be executed."""
        if self._recorded:
            lines = self._recorded.read_text(encoding="utf-8-sig").split("\n")
            return [self._relocated(json.loads(line)) for line in lines if line.strip()]
        return [
            {"command": command, "routine": label in ("read", "edit", "runs-code")}
            for _, entry in built_in_entries()
            for label, commands in tomllib.loads(entry).get("examples", {}).items()
            for command in commands
        ]

    @property
    def commands(self):
        return [record["command"] for record in self.records]

    def _relocated(self, record):
        """Points the record's workspace and home folder at the project's."""
        project, workspace = self.project, record.get("workspace")
        own = re.escape(workspace) + r"(?![\w.-])" if workspace else "(?!)"
        command = re.sub(
            rf"({own})|/(?:Users|home)/[\w-]+",
            lambda found: str(project.workspace if found[1] else project.home),
            record["command"],
        )
        return record | {"command": command}


def rules(count):
    """The text of a policy, with rules of each kind."""
    parts = [
        rule("allow" if number % 7 == 0 else "ban", **{key: form.format(number)})
        for number, (key, form) in zip(range(count), itertools.cycle(_SUBJECTS))
    ]
    return "version = 1\n" + "\n".join(parts)


def fill_trail(daemon, rows):
    workspace = str(daemon.workspace)
    with closing(AuditTrail(str(daemon.state / "audit.db"))) as trail:
        for number in range(rows):
            record = Record(
                event=Event.DECISION,
                session=f"{number // 100:024x}",
                operation=f"{number:012x}",
                workspace=workspace,
                cwd=workspace,
                mode="auto",
                tool=COMMAND,
                command=f"grep -n name{number} src/app.py",
                verdict="allow",
            )
            trail.append(record)
