"""The user's side of the sandbox's wall: their folders, variables, settings and programs."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from ecluse.grants.knowledge import Tool, system, tools
from ecluse_classifiers.blocking import about_to_block
from ecluse_classifiers.files import RealFileSystem
from ecluse_classifiers.places import Names, Places, is_within

#: A sandbox has its own of these.
OWN_FOLDERS = ("/proc", "/dev")
_VARIABLE = re.compile(r"\$([A-Z_]+)")
_LARGEST_SETTINGS = 1 << 20
_PROGRAM_SECONDS = 10


def read_text(path: str) -> str:
    """A settings file's text, or nothing if there is none to be had."""
    data = RealFileSystem().read(path, _LARGEST_SETTINGS) or b""
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


class User:
    """What it finds out is kept, so make a new one to see changes."""

    def __init__(self, workspace: str, environment: Mapping[str, str], places: Places) -> None:
        self.workspace = workspace
        self.environment = environment
        self.places = places
        self.home = os.path.realpath(places.home)
        self._variables = {name.upper(): value for name, value in environment.items() if value}

    def paths(self, patterns: Iterable[str], **variables: str) -> list[str]:
        """The paths that patterns from the TOML files stand for, whether or not they exist."""
        found = []
        for pattern in patterns:
            path = self._expand(pattern, variables)
            if os.path.isabs(path) and "\0" not in path:
                found += sorted(glob.glob(path)) if "*" in pattern else [os.path.normpath(path)]
        return list(dict.fromkeys(found))

    def _expand(self, pattern: str, variables: Mapping[str, str]) -> str:
        path = _VARIABLE.sub(
            lambda match: variables.get(match[1]) or self._value(match[1]), pattern
        )
        return self.home + path[1:] if path.startswith("~/") else path

    def _value(self, name: str) -> str:
        """NUL, which no path holds, if the variable has no value."""
        if value := self._variables.get(name) or self._from_settings(name):
            return value.partition(os.pathsep)[0]
        return self._expand(system().defaults.get(name, "\0"), {})

    def _from_settings(self, name: str) -> str:
        for tool in tools().values():
            if key := tool.also_set_by.get(name):
                text = "\n".join(map(read_text, self.paths(tool.settings)))
                values = re.findall(rf"""^{key}\s*=\s*["']?([^"'\n]*[^"'\s])""", text, re.MULTILINE)
                return values[0].replace("${HOME}", self.home) if values else ""
        return ""

    def values_of(self, patterns: Iterable[str]) -> list[str]:
        names = Names(patterns)
        return [value for name, value in self.environment.items() if name in names]

    def settings_of(self, tool: Tool) -> list[str]:
        """The texts that set a tool up: its files, and its variables as lines of such a file."""
        names = Names(tool.variables)
        lines = [f"{name}={value}" for name, value in self.environment.items() if name in names]
        return [*map(read_text, self.paths(tool.settings)), *lines]

    def may_show(self, path: str) -> bool:
        """Whether a path from the user's set-up is narrow enough to mount without asking."""
        real = os.path.realpath(path)
        return not (
            self.is_too_wide(real)
            or is_within(self.workspace, real)
            or is_within(real, self.workspace)
            # Sandboxed code can make a path in the workspace lead anywhere.
            or is_within(os.path.normpath(path), self.workspace)
            or any(is_within(real, folder) for folder in OWN_FOLDERS)
        )

    def is_too_wide(self, real: str) -> bool:
        return real in self._never_whole or is_within(self.home, real)

    @cached_property
    def _never_whole(self) -> set[str]:
        return set(self.paths(system().never_whole))

    @cached_property
    def search_path(self) -> list[str]:
        folders = self.environment.get("PATH", os.defpath).split(os.pathsep)
        return [os.path.normpath(folder) for folder in folders if os.path.isabs(folder)]

    def names_in_workspace(self) -> list[str]:
        """How the client spells its folders there, which may be through a symlink."""
        named = filter(os.path.isabs, [self.environment.get("PWD", ""), *self.search_path])
        return [path for path in named if is_within(os.path.realpath(path), self.workspace)]

    @cached_property
    def trusted_environment(self) -> dict[str, str]:
        """For a program that runs on the host: it must not be one that a sandbox can write."""
        trusted = [
            folder
            for folder in self.search_path
            if os.path.isdir(folder)
            and not is_within(folder, self.workspace)
            and not is_within(os.path.realpath(folder), self.workspace)
        ]
        path = os.pathsep.join(trusted) or os.defpath
        kept = {name: value for name, value in self.environment.items() if self._is_safe(value)}
        return kept | {"PATH": path, "HOME": self.home, "GIT_TERMINAL_PROMPT": "0"}

    def _is_safe(self, value: str) -> bool:
        return not any(is_within(part, self.workspace) for part in re.split(r"[:\s=]", value))

    def which(self, program: str) -> str:
        """Where the client's PATH leads for a program, if anywhere."""
        return shutil.which(program, path=os.pathsep.join(self.search_path)) or ""

    def ask(self, argv: Sequence[str]) -> str:
        """What a program on the host prints, or nothing if it fails."""
        about_to_block()
        try:
            done = subprocess.run(
                argv,
                env=self.trusted_environment,
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROGRAM_SECONDS,
                check=True,
            )
        except (OSError, subprocess.SubprocessError):
            return ""
        return os.fsdecode(done.stdout)
