"""Whether an agent runs with nobody at its keyboard, which no payload says."""

import os
import re
from contextlib import suppress

import psutil

_PROMPT = re.compile(r"-p|--prompt(=.*)?", re.S)


def is_headless(parent: int, program: str) -> bool:
    """`parent` started the hook: it is the agent's Node script `program`, or a shell below that."""
    with suppress(psutil.Error, OSError):
        shell = psutil.Process(parent)
        for process in (shell, psutil.Process(shell.ppid())):
            words = process.cmdline()
            script = next((word for word in words[1:] if not word.startswith("-")), "")
            if os.path.basename(script).removesuffix(".js") == program:
                streams = (os.readlink(f"/proc/{process.pid}/fd/{fd}") for fd in (0, 1))
                on_terminal = all(name.startswith(("/dev/pts/", "/dev/tty")) for name in streams)
                return not on_terminal or any(map(_PROMPT.fullmatch, words))
    return False
