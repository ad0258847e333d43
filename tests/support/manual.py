"""Reads the manual's examples, and types them into a shell with a scratch HOME."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def blocks(page, language=r"\w*"):
    """Each fenced block, as its language and its text."""
    return re.findall(rf"^```({language})\n(.*?)^```", PAGES[page].read_text(), re.S | re.M)


def steps(block):
    """Each command of a console block, with the text that the page shows after it."""
    parts = re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]
    return [part.partition("\n")[::2] for part in parts]


def is_shown(printed, promised):
    """`…` stands for any text, and ids and times may differ. A page may show no output."""
    printed, promised = (
        re.sub(r"\b[0-9a-f]{8,}\b|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "#", text)
        for text in (printed, promised)
    )
    pattern = ".*".join(map(re.escape, re.split(r"^…\n|…", promised, flags=re.M)))
    return not promised or bool(re.fullmatch(pattern, printed, re.S))


class Shell:
    """Keeps its folder from one command to the next, and answers `y` when it is asked."""

    def __init__(self, machine, programs):
        self.machine, self.cwd = machine, machine.workspace
        folders = [programs, os.path.dirname(sys.executable), os.defpath]
        machine.environment["PATH"] = os.pathsep.join(map(str, folders))

    def type(self, command):
        note = self.machine.folder / "cwd"
        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"y\n")
        with open(keyboard), open(terminal):
            done = subprocess.run(
                ["bash", "-c", f"trap 'pwd > {note}' EXIT\n{command}"],
                stdin=terminal,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=self.machine.environment,
                cwd=self.cwd,
                text=True,
                timeout=100,
            )
        self.cwd = note.read_text().strip()
        return done.returncode, done.stdout.replace(str(self.machine.home), "/home/me")
