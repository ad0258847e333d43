import pytest

from ecluse.workspace.root import WorkspaceError, resolve_workspace


@pytest.mark.parametrize(
    ("workspace", "cwd", "cause"),
    [
        ("/", None, "a system folder"),
        ("/tmp", None, "a system folder"),
        ("/usr/bin", None, "a system folder"),
        ("home", None, "the home folder"),
        ("to-home", None, "the home folder"),
        (".", None, "above the home folder"),
        ("home/.config/ecluse", None, "Ecluse's own"),
        ("missing", None, "does not exist"),
        ("a\0b", None, "cannot be used"),
        ("workspace/src/app.py", None, "not a folder"),
        ("workspace", "../other", "outside the workspace"),
        ("workspace", "missing", "does not exist"),
    ],
)
def test_a_refusal_names_its_cause(desk, monkeypatch, workspace, cwd, cause):
    desk.user()
    (desk.folder / "to-home").symlink_to(desk.home)
    monkeypatch.chdir(desk.folder)
    with pytest.raises(WorkspaceError, match=cause):
        resolve_workspace(workspace, cwd)


def test_the_default_is_the_git_root_or_else_the_current_folder(desk, monkeypatch):
    source = desk.workspace / "src"
    monkeypatch.chdir(source)
    assert resolve_workspace() == (str(source), str(source))
    desk.write(".git", "gitdir: elsewhere")
    assert resolve_workspace() == (str(desk.workspace), str(source))


def test_a_home_folder_in_git_is_passed_over(desk):
    (desk.home / ".git").mkdir()
    project = desk.write(desk.home / "project/a").parent
    assert resolve_workspace(cwd=str(project)) == (str(project), str(project))
