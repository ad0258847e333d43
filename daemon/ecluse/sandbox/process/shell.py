"""How a command's text is handed to bash."""

import os
import re

from ecluse.sandbox.inside.channel import memory_file
from ecluse.sandbox.process.children import required

# High, so that no script means to use them for itself.
_TEXT_DESCRIPTOR, _CWD_DESCRIPTOR = 252, 253
_LONGEST_ARGUMENT = 100_000  # the kernel allows 128 KiB
_MAY_CHANGE_FOLDER = re.compile(r"\b(?:cd|pushd|popd|source|eval)\b|(?:^|[\s;&|({])\.\s")
_REPORT_CWD = f"trap '{{ builtin pwd -P >&{_CWD_DESCRIPTOR}; }} 2>/dev/null || :' EXIT; "
_READ_TEXT = (
    f"IFS= read -rd '' -u {_TEXT_DESCRIPTOR} BASH_EXECUTION_STRING; exec {_TEXT_DESCRIPTOR}<&-; "
    'eval "$BASH_EXECUTION_STRING"'
)


class Shell:
    """The arguments of one bash, and the descriptors that it needs besides its streams."""

    def __init__(self, text: str) -> None:
        self.files: dict[int, int] = {}
        self._cwd_pipe: int | None = None
        # The trap costs bash a fork, which most commands can do without.
        prefix = _REPORT_CWD if _MAY_CHANGE_FOLDER.search(text) else ""
        if len(encoded := os.fsencode(text)) > _LONGEST_ARGUMENT:
            self.files[_TEXT_DESCRIPTOR], text = memory_file(encoded), _READ_TEXT
        if prefix:
            self._cwd_pipe, self.files[_CWD_DESCRIPTOR] = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self.argv = [required("bash"), "-c", prefix + text, "bash"]

    def final_cwd(self) -> str | None:
        """Where the shell said that it ended. Call it once, even if the shell never started."""
        if self._cwd_pipe is None:
            return None
        with open(self._cwd_pipe, "rb", buffering=0) as pipe:
            self._cwd_pipe = None
            cwd = os.fsdecode(pipe.read(8192) or b"").removesuffix("\n")
        return cwd if os.path.isabs(cwd) and "\0" not in cwd else None
