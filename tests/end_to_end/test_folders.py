"""A session's further folders, its repository's other worktrees, and the agents' skills."""

import subprocess

import pytest

from ecluse.client import ClientError, Folder, Read, Write, collect


@pytest.fixture
def beside(daemon):
    for name in ("library", "docs", "private"):
        (daemon.workspace.parent / name).mkdir()
        (daemon.workspace.parent / name / "a.txt").write_text(f"{name}\n")
        (daemon.workspace.parent / name / ".env").write_text("HIDDEN=1\n")
    return daemon.workspace.parent


@pytest.fixture
def session(daemon, beside):
    folders = [Folder(str(beside / "library"), True), Folder(str(beside / "docs")), Folder("/no")]
    return daemon.open("autonomous", folders=folders, only_if_attended=True)


def run(daemon, session, command):
    return collect(daemon.agent.execute(session, command))


def git(folder, *words):
    author = ["-c", "user.name=D", "-c", "user.email=d@example.com"]
    subprocess.run(["git", "-C", folder, *author, *words], check=True, capture_output=True)


def test_commands_code_and_file_requests_use_them_unasked(daemon, session, beside):
    assert [each.writable for each in daemon.agent.get_session(session).folders] == [True, False]
    (daemon.workspace / "copy.py").write_text(
        "open('../library/b.txt', 'w').write(open('../docs/a.txt').read())"
    )
    assert run(daemon, session, "cat ../docs/a.txt").stdout == b"docs\n"
    assert run(daemon, session, "python3 copy.py").outcome.status == 0
    assert run(daemon, session, "sed -i s/docs/edited/ ../library/b.txt").outcome.status == 0
    assert daemon.agent.access_file(session, Write("../library/c.txt", "c")).permit.granted
    child = daemon.agent.open_session(parent_id=session).id
    assert daemon.agent.access_file(child, Read("../library/b.txt")).content.text == "edited\n"
    assert run(daemon, session, "rm -r ../library/*.txt").outcome.status == 0
    daemon.approver.undo(session)
    assert sorted(path.name for path in (beside / "library").iterdir()) == [".env", "a.txt"]
    check = ("check", "--mode", "auto", "touch ../docs/x")
    given = [daemon.cli(*check, option, "../docs") for option in ("--add-dir", "--read-dir")]
    assert [each.returncode for each in given] == [0, 3]


def test_a_folder_may_hold_the_workspace_and_a_repository(daemon, beside):
    for folder in (daemon.workspace, beside / "library"):
        git(folder, "init", "-qb", "main")
    (daemon.workspace / ".env").write_text("HIDDEN=1\n")
    session = daemon.open("autonomous", folders=[Folder(str(beside), True)], only_if_attended=True)
    commit = "git -c user.name=D -c user.email=d@example.com commit -qm Start"
    done = run(daemon, session, f"touch b && git add b && {commit}; cd ../library; git add a.txt")
    assert (done.outcome.status, done.stderr) == (0, b"")
    assert b"HIDDEN" not in run(daemon, session, "grep -r . ..").stdout
    (daemon.workspace / "plant.py").write_text("import sys; open(sys.argv[1], 'w')")
    for folder in (".", "../library"):
        assert run(daemon, session, f"python3 plant.py {folder}/.git/hooks/x").outcome.status == 1


def test_what_lies_beyond_them_or_is_secret_there_stays_closed(daemon, session, beside):
    (beside / "docs/link").symlink_to("../private/a.txt")
    (beside / "library/.vscode").mkdir()
    for command in [
        "echo x > ../docs/a.txt",
        "cd ../docs && make",
        "cat ../private/a.txt",
        "cat ../docs/link",
        "cat ../docs/.env",
        "rm -r ../library",
        "rm -r ../library/.[a-z]*",
        "touch ../library/.vscode/tasks.json",
    ]:
        assert not run(daemon, session, command).permit.granted, command
    assert b"HIDDEN" not in run(daemon, session, "grep -r . ../docs ../library").stdout
    assert not daemon.agent.authorize(session, "grep -r . ../docs").granted
    assert daemon.agent.authorize(session, "grep -r --include=*.txt . ../docs").granted
    for path in ("docs/a.txt", "library/.vscode/tasks.json"):
        (daemon.workspace / "write.py").write_text(f"open('../{path}', 'w').write('x')")
        assert run(daemon, session, "python3 write.py").outcome.status == 1
    assert (beside / "docs/a.txt").read_text() == "docs\n"


def test_some_folders_are_never_added(daemon):
    for name in (".ssh", ".config", ".claude/skills"):
        (daemon.home / name).mkdir(parents=True, exist_ok=True)
    paths = [
        "/etc",
        "relative",
        *(daemon.home / n for n in ("", ".ssh", ".config", ".claude/skills")),
    ]
    for path in paths:
        with pytest.raises(ClientError, match=r"cannot be added|absolute"):
            daemon.open(folders=[Folder(str(path), True)])


def test_other_worktrees_and_skills_are_readable(daemon, beside):
    git(daemon.workspace, "init", "-qb", "main")
    git(daemon.workspace, "commit", "-qm", "Start", "--allow-empty")
    git(daemon.workspace, "worktree", "add", "../feature")
    (beside / "feature/b.txt").write_text("feature\n")
    (daemon.workspace / "c.txt").write_text("main\n")
    forged = daemon.workspace / ".git/worktrees/forged"
    forged.mkdir()
    (forged / "gitdir").write_text(f"{beside}/private/.git\n")
    skill = daemon.home / ".claude/skills/review"
    skill.mkdir(parents=True, exist_ok=True)
    (skill / "SKILL.md").write_text("skill\n")
    session = daemon.open("auto", only_if_attended=True)
    done = run(
        daemon, session, f"cat ../feature/b.txt {skill}/SKILL.md; git -C ../feature status -s"
    )
    assert done.stdout == b"feature\nskill\n?? b.txt\n"
    for command in ("touch ../feature/x", "git -C ../feature add -A", "cat ../private/a.txt"):
        assert not run(daemon, session, command).permit.granted
    linked = daemon.open("auto", workspace=str(beside / "feature"))
    assert run(daemon, linked, "cat ../workspace/c.txt").stdout == b"main\n"
