"""Which git repository a command works in."""

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.facts import RepositoryFacts
from ecluse_classifiers.places import is_within


def current(ev: Evaluation) -> RepositoryFacts | None:
    return ev.facts.repository(ev.state.cwd or ev.context.workspace)


def work_tree(ev: Evaluation, folder: str) -> str | None:
    """The top of the repository that git finds from a folder, which the command may have made."""
    found = ev.facts.repository(folder) if folder else None
    made = (path.removesuffix("/.git") for path in ev.files.made if path.endswith("/.git"))
    tops = [top for top in made if is_within(folder, top)] + ([found.worktree] if found else [])
    return max(tops, key=len, default=None)


def git_folder(ev: Evaluation, folder: str) -> str:
    """The folder with the settings and hooks of the repository around `folder`."""
    top, found = work_tree(ev, folder) or folder, ev.facts.repository(folder)
    return found.common_folder if found and found.worktree == top else f"{top}/.git"


def is_disguised(ev: Evaluation, folder: str) -> bool:
    """Whether git would take an ordinary folder for a bare repository, and obey its `config`."""
    while is_within(folder, ev.context.workspace):
        if ev.files.kind(folder + "/HEAD") and "/.git/" not in folder + "/":
            return work_tree(ev, folder) != folder
        if folder == ev.context.workspace or (
            ev.files.kind(folder + "/.git") and work_tree(ev, folder) == folder
        ):
            break
        folder = folder.rpartition("/")[0]
    return False
