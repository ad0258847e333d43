"""Reads a git repository's own files: where it is, and its settings."""

import os.path
import re

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.paths.overlay import resolve
from ecluse_classifiers.places import is_within

_MAX_SETTINGS_BYTES = 1 << 20
_LINE = re.compile(
    r"""^[ \t]*(?:\[(?P<section>[\w.-]+)(?:[ \t]+"(?P<subsection>[^"\n]*)")?\][ \t]*)?
    (?:(?P<key>[A-Za-z][\w-]*)[ \t]*=[ \t]*
    (?P<value>(?>(?:\\.|"(?>(?:\\.|[^"\\\n])*)"|[^\n\#;"\\])*)))?""",
    re.M | re.S | re.X,
)
_ESCAPES = {"n": "\n", "t": "\t", "\n": ""}


def _text(ev: Evaluation, path: str) -> str:
    contents = ev.files.read(path, _MAX_SETTINGS_BYTES)
    return (contents or b"").decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def work_tree(ev: Evaluation, folder: str) -> str | None:
    """The nearest folder, from this one up, that has a `.git`."""
    while folder:
        if ev.files.kind(folder + "/.git"):
            return folder
        folder = folder.rpartition("/")[0]
    return None


def _own_folder(ev: Evaluation, top: str) -> str:
    """A work tree's own git folder, to which `.git` may only point."""
    pointer = _text(ev, top + "/.git").removeprefix("gitdir:").strip()
    return resolve(ev.files, top, pointer) if pointer else top + "/.git"


def git_folder(ev: Evaluation, folder: str) -> str | None:
    """The folder with the settings and hooks of the repository around `folder`."""
    top = work_tree(ev, folder)
    own = top and _own_folder(ev, top)
    return own and resolve(ev.files, own, _text(ev, own + "/commondir").strip())


def is_disguised(ev: Evaluation, folder: str) -> bool:
    """Whether git would take an ordinary folder for a bare repository, and obey its `config`."""
    while is_within(folder, ev.context.workspace) and not ev.files.kind(folder + "/.git"):
        if ev.files.kind(folder + "/HEAD") and "/.git/" not in folder + "/":
            return True
        folder = folder.rpartition("/")[0]
    return False


def settings(ev: Evaluation, folder: str, about: str = "") -> dict[str, str]:
    """The user's and the repository's settings, from those files that mention `about`."""
    home, own = ev.context.places.home, git_folder(ev, folder)
    files = [f"{home}/.config/git/config", f"{home}/.gitconfig"] + [f"{own}/config"] * bool(own)
    found: dict[str, str] = {}
    for text in (_text(ev, path) for path in files):
        section = ""
        for line in _LINE.finditer(text) if about in text.lower() else ():
            if line["section"]:
                section = ".".join(filter(None, (line["section"].lower(), line["subsection"])))
            if line["key"]:
                found[f"{section}.{line['key'].lower()}"] = _unquoted(line["value"].strip())
    return found


def _unquoted(value: str) -> str:
    return re.sub(r'(?s)\\(.)|"', lambda m: _ESCAPES.get(m[1], m[1] or ""), value)


def is_hook(ev: Evaluation, path: str) -> bool:
    """Whether the path is in the folder that `core.hooksPath` names."""
    if ev.hooks_folder is None:
        workspace = ev.context.workspace
        named = settings(ev, workspace, "hookspath").get("core.hookspath", "")
        if named.startswith("~/"):
            named = os.path.join(ev.context.places.home, named[2:])
        ev.hooks_folder = named and resolve(ev.files, work_tree(ev, workspace) or workspace, named)
    return bool(ev.hooks_folder) and is_within(path, ev.hooks_folder)


def current_branch(ev: Evaluation) -> str:
    top = work_tree(ev, ev.state.cwd or ev.context.workspace)
    head = _text(ev, _own_folder(ev, top) + "/HEAD") if top else ""
    return head.strip().removeprefix("ref: refs/heads/")
