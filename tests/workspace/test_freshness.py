"""What is remembered between decisions must follow the disk."""

import shutil
import subprocess
import time

from ecluse.workspace.model import Workspace
from ecluse.workspace.repository import Repository
from ecluse.workspace.surroundings import FactsWithFolders
from ecluse_classifiers.places import Places


def settled(folder):
    time.sleep(0.03)  # nothing is remembered of a folder that has only just changed
    return Repository.around(str(folder))


def test_a_repository_is_found_anew_when_its_git_folder_changes(tmp_path):
    outer, inner = tmp_path, tmp_path / "inner"
    for folder in (outer, inner):
        subprocess.run(["git", "init", "-q", folder], check=True)
    assert settled(inner).common_folder == f"{inner}/.git"
    (inner / ".git/commondir").touch()
    assert settled(inner).common_folder == f"{inner}/.git"
    (inner / ".git/commondir").write_text("../../.git\n")
    assert settled(inner).common_folder == f"{outer}/.git"
    (inner / ".git/commondir").unlink()
    assert settled(inner).common_folder == f"{inner}/.git"
    shutil.rmtree(inner / ".git/refs")
    assert settled(inner).worktree == str(outer)


def test_an_agents_folder_is_followed_through_links(tmp_path):
    for name in ("real", "work", "dotfiles/skills", "plugins"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "home").symlink_to("real")
    workspace = Workspace(f"{tmp_path}/work", Places(f"{tmp_path}/home"))

    def is_shown(name):
        return bool(FactsWithFolders(workspace, (), "").further_folder(f"{tmp_path}/{name}/a"))

    assert is_shown("real/.claude/skills")
    assert not is_shown("dotfiles/skills")
    (tmp_path / "real/.claude").symlink_to("../dotfiles")
    (tmp_path / "dotfiles/plugins").symlink_to(tmp_path / "plugins")
    assert is_shown("dotfiles/skills")
    assert is_shown("plugins")
    assert not is_shown("dotfiles/skills-of-mine")
