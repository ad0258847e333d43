"""Installs a unit from `systemd/`, pointed at this installation."""

import os
import shutil
import subprocess
from importlib import resources

from msgspec import Struct

from ecluse import locations
from ecluse.agents.install.edits import Edit, InstallError, program, read

# A daemon that looked elsewhere than its user's shell would miss their policy.
_INHERITED = ("XDG_CONFIG_HOME", "XDG_STATE_HOME")


class Unit(Struct, frozen=True):
    system: bool  # the template for every user, rather than this user's own unit

    @property
    def name(self) -> str:
        return "ecluse@.service" if self.system else "ecluse.service"

    @property
    def path(self) -> str:
        own = os.path.join(os.path.dirname(locations.config_folder()), "systemd/user")
        return os.path.join("/etc/systemd/system" if self.system else own, self.name)

    def installing(self) -> list[Edit]:
        text = resources.files("ecluse").joinpath("systemd", self.name).read_text()
        # `env` takes any path, while systemd refuses a program with quotes in its own.
        text = text.replace("/env ecluse ", f"/env {_quoted(program('ecluse'))} ")
        for name in () if self.system else _INHERITED:
            if os.path.isabs(value := os.environ.get(name, "")):
                line = f"Environment={_quoted(f'{name}={value}')}\n"
                text = text.replace("[Service]\n", f"[Service]\n{line}")
        return self._edits(os.fsencode(text))

    def uninstalling(self) -> list[Edit]:
        return self._edits(None)

    def is_reachable(self) -> bool:
        """Whether the systemd that would run it is running."""
        return bool(shutil.which("systemctl")) and not self._run("show-environment").returncode

    def control(self, *arguments: str) -> None:
        if (done := self._run(*arguments)).returncode:
            raise InstallError(f"`{' '.join(done.args)}` failed: {done.stderr.strip()}")

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = ["systemctl", "--system" if self.system else "--user", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    def _edits(self, new: bytes | None) -> list[Edit]:
        old = read(self.path)
        return [] if old == new else [Edit(self.path, old, new, 0o644)]


def _quoted(word: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "\n": "\\n"}
    return f'"{word.translate(str.maketrans(escapes))}"'
