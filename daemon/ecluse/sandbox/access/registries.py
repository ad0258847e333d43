"""What an install needs: its registries as the user has set them up, and its destination."""

import glob
import os
import re
from collections.abc import Iterator

from ecluse.sandbox.access.knowledge import Destination, Tool
from ecluse.sandbox.access.settings import urls_in, variables_in
from ecluse.sandbox.access.user import User, read_text
from ecluse_classifiers.analysis import Analysis, Invocation
from ecluse_classifiers.places import is_within


def registry_hosts(tool: Tool, user: User) -> Iterator[str]:
    """Each as `name:port` or a URL."""
    yield from tool.hosts
    for text in user.settings_of(tool):
        yield from urls_in(text)
    for text, expression in _project_settings(tool, user):
        yield from urls_in("\n".join(re.findall(expression, text, re.MULTILINE)))


def registry_variables(tool: Tool, user: User) -> list[str]:
    """The client's variables that the settings refer to."""
    texts = [*user.settings_of(tool), *(text for text, _ in _project_settings(tool, user))]
    named = {name for text in texts for name in variables_in(text)}
    return sorted(named & user.environment.keys() - {"HOME"})


def _project_settings(tool: Tool, user: User) -> Iterator[tuple[str, str]]:
    for patterns, expression in tool.project_settings.items():
        for pattern in patterns.split():
            for name in glob.glob(pattern, root_dir=user.workspace):
                path = os.path.realpath(os.path.join(user.workspace, name))
                if is_within(path, user.workspace):
                    yield read_text(path), expression


def destination_of(call: Invocation, tool: Tool) -> Destination | None:
    words = " ".join([call.program or "", *(word or "?" for word in call.argv[1:])])
    return next((each for each in tool.destinations if re.match(each.command, words)), None)


def destination_folders(destination: Destination, program: str, user: User) -> list[str]:
    """Empty if the install stays in the workspace, as one into its own venv does."""
    folder = os.path.dirname(program)
    prefix, shims = os.path.dirname(folder), ""
    if os.path.basename(folder) == "shims":
        prefix, shims = _behind_shim(program, user), folder
    elif prefix in ("/", "/usr") and os.path.basename(program) != "npm":
        prefix = "/usr/local"  # the distribution's own packages are never the destination
    for patterns in (destination.folders, destination.otherwise):
        folders = user.paths(patterns, PREFIX=prefix, SHIMS=shims)
        if any(is_within(path, user.workspace) for path in folders):
            return []
        if writable := [path for path in folders if user.may_show(path) and _can_write(path)]:
            return writable
    return []


def program_of(call: Invocation, analysis: Analysis, cwd: str, user: User) -> str:
    """Where the program is, as far as that can be told before the command runs."""
    word = call.argv[0] or ""
    if "/" in word:
        return os.path.normpath(os.path.join(cwd, word))
    activated = [e.named for e in analysis.paths if e.named.endswith("/bin/activate")]
    if activated:
        return os.path.join(os.path.dirname(activated[-1]), word)
    return user.which(word)


def _behind_shim(shim: str, user: User) -> str:
    """pyenv, rbenv, asdf and mise each say which installation a shim stands for."""
    manager = os.path.basename(os.path.dirname(os.path.dirname(shim))).lstrip(".")
    real = user.ask(["env", "-C", user.workspace, manager, "which", os.path.basename(shim)])
    return os.path.dirname(os.path.dirname(real.strip()))


def _can_write(path: str) -> bool:
    return os.access(path, os.W_OK) if os.path.exists(path) else _can_write(os.path.dirname(path))
