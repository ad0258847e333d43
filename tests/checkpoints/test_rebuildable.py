"""Which folders are left out."""

import pytest


@pytest.mark.parametrize(
    ("setup", "folder"),
    [
        ("", "node_modules"),
        ("git init -q", "a/__pycache__"),
        ("touch Cargo.toml", "target"),
        ("mkdir venv; touch venv/pyvenv.cfg", "venv"),
        ("git init -q; echo target/ > .gitignore", "target"),
        ("git init -q; echo venv > .gitignore; touch a/b; git add .", "a/venv"),
    ],
)
def test_build_output_is_left_out(project, setup, folder):
    project.sh(f"mkdir -p a; {setup}")
    assert project.run(f"mkdir -p {folder}; echo 1 > {folder}/x") == {}
    assert project.run(f"rm -r {folder}") == {}


@pytest.mark.parametrize(
    ("setup", "folder"),
    [
        ("true", "src/target"),
        ("git init -q", "src/target"),
        ("git init -q; echo a > .gitignore", "target"),
        ("git init -q; touch Cargo.toml; git add .", "target"),
        ("git init -q; git add .", "tests/node_modules/x"),
        ("git init -q; cd inner; git init -q; git add .", "inner/.cache"),
        ("git init -q; echo broken > .git/index", "node_modules"),
    ],
)
def test_work_with_a_rebuildable_name_is_covered(project, setup, folder):
    project.sh(f"mkdir -p {folder}; echo 1 > {folder}/a; {setup}")
    before = project.picture()
    assert project.run(f"rm -r {folder}")[f"{folder}/a"] == "deleted"
    assert project.undo() == {}
    assert project.picture() == before


def test_a_folder_that_becomes_tracked_is_not_reported_as_new(project):
    project.sh("git init -q; mkdir .cache; echo 1 > .cache/a; sleep 0.1")
    assert not any(".cache" in path for path in project.run("git add .cache"))
    assert project.run("echo 2 > .cache/a") == {".cache/a": "changed"}


def test_a_command_cannot_take_a_folders_cover_away(project):
    project.sh("mkdir target; echo 1 > target/a")
    project.run("touch Cargo.toml")
    assert project.run("rm target/a") == {"target/a": "deleted"}


@pytest.mark.parametrize("setup", ["true", "mkdir -p node_modules/x; echo 1 > node_modules/x/a"])
def test_a_named_file_is_covered_wherever_it_is(project, setup):
    project.sh(setup)
    before = project.picture()
    job = project.begin()
    path = "node_modules/x/a"
    assert path in project.run(f"mkdir -p node_modules/x; echo 2 > {path}", path)
    assert project.undo() == {}
    assert project.picture().get(path) == before.get(path)
    assert job.finish().changes == ()


def test_a_repositorys_settings_run_nothing(project):
    project.sh("git init -q; mkdir target; touch target/a b; git add b")
    project.sh('git config core.fsmonitor "touch $PWD/../ran"')
    project.run("true")
    assert not (project.folder / "ran").exists()
