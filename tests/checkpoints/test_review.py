"""Diffs, and the secrets that an operation wrote."""

from ecluse.checkpoints import review
from ecluse.checkpoints.model import OperationFilter

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def diff(project, **options):
    return project.history.diff(OperationFilter(project.last), **options)


def test_shows_text_modes_links_and_folders(project):
    project.sh("echo 1 > a; touch run; chmod 644 run; ln -s a link")
    project.run("echo 2 > a; chmod 755 run; ln -sf run link; mkdir -m 700 d; printf '\\0' > z")
    assert diff(project).splitlines() == [
        *("--- a/a", "+++ b/a", "@@ -1 +1 @@", "-1", "+2"),
        "# d: absent -> drwx------",
        "# link: link to a -> link to run",
        "# run: -rw-r--r-- -> -rwxr-xr-x",
        *("--- /dev/null", "+++ b/z", "Binary file: 0 bytes before, 1 after"),
    ]


def test_a_written_secret_is_pointed_out_once_and_masked(project):
    project.run(f"printf 'x\\nkey = \"{TOKEN}\"\\n' > a.py")
    assert [(secret.path, secret.line) for secret in project.report.secrets] == [("a.py", 2)]
    assert "+key" in diff(project)
    assert TOKEN not in diff(project, secret_files=True)
    project.run("echo more >> a.py")
    assert project.report.secrets == ()


def test_bundles_and_tests_output_raise_no_false_alarm(project):
    project.sh("git init -q; echo /made > .gitignore; mkdir made dist test-results lib")
    lookalikes = "made/a.js dist/a.js a.min.js test-results/a.txt junit.xml lib/a.rb"
    project.run(
        f"echo 'password = \"hunter2-9xQ\"' | tee {lookalikes}; echo {TOKEN} | tee made/b dist/b.js"
    )
    assert sorted(secret.path for secret in project.report.secrets) == ["dist/b.js", "lib/a.rb"]


def test_a_secret_files_content_is_only_for_a_person(project):
    project.run("echo COLOUR=plum > .env")
    assert [secret.path for secret in project.report.secrets] == [".env"]
    assert ".env" in diff(project)
    assert "COLOUR" not in diff(project)
    assert "COLOUR" in diff(project, secret_files=True)


def test_a_secret_file_stays_hidden_under_another_name(project):
    project.sh("echo COLOUR=plum > .env")
    project.run("mv .env notes")
    assert "COLOUR" not in diff(project)


def test_a_banned_file_stays_hidden_when_its_folder_is_renamed(project):
    project.sh("mkdir d; echo plum > d/banned; echo pear > d/other")
    project.run("mv d e")
    shown = diff(project, banned=lambda path: path == str(project.root / "d/banned"))
    assert ("plum" in shown, "pear" in shown) == (False, True)


def test_odd_names_stay_text(project):
    project.run("mkdir $'\\xff\\n\\e[2J'; echo 1 > $'\\xfe\\n'")
    assert all(line.isprintable() for line in diff(project).encode().decode().split("\n"))


def test_a_long_diff_is_cut_with_a_note(project, monkeypatch):
    monkeypatch.setattr(review, "MAX_DIFF_CHARACTERS", 10)
    project.run("echo 1 | tee a b c")
    assert diff(project).endswith("+1\n\\ 2 more changes are left out\n")
