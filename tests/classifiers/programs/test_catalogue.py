"""Users' own programs."""

import hashlib
import re
from pathlib import Path

import pytest

from ecluse_classifiers.programs import BUILT_IN, CatalogueError, catalogue

MANUAL = (Path(__file__).parents[3] / "docs/programs.md").read_text()
NOTES = "".join(re.findall(r"```toml\n(.*?)```", MANUAL, re.S)[:2])


@pytest.mark.parametrize("saved", [NOTES, "\ufeff" + NOTES, NOTES.replace("\n", "\r\n")])
def test_the_manuals_example_works_as_a_users_file(project, saved):
    assert project.labels("notes show README.md") == {"unknown"}
    project.write(project.user_file.parent / "programs.d/notes.toml", saved)
    project.restart()
    assert project.labels("notes -q -C src cat ../.env") == {"secret"}
    assert project.labels("notes export README.md out.html") == {"edit"}
    assert project.labels("notes export -n README.md out.html") == {"read"}
    assert project.labels("notes export --other README.md out.html") == {"unknown"}
    assert project.labels("notes publish -e prod README.md") == {"network", "remote-destroy"}
    assert project.labels("notes publish -n README.md") == {"read"}
    assert project.labels("notes exec rm -r src") == {"recursive-delete"}


def test_a_condition_takes_any_spelling_and_two_stars_prove_nothing(project):
    mine = """version = 1
        [mine]
        values = "-e|--env"
        operands = "read* write*"
        when = [{ has = "-e=prod", flags = "network" }]"""
    project.write(project.user_file.parent / "programs.d/mine.toml", mine)
    project.restart()
    assert project.labels("mine --env prod") == {"network"}
    assert project.labels("mine a b") == {"unknown"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[mine]", "version = 1"),
        ("version = 1\n[rm]", "`rm` is already described"),
        ('version = 1\n["git ship"]', "`git` is already described"),
        ('version = 1\n["mine|mkfs.new"]', "`mkfs.new` is already described"),
        ("version = 1\n[git-push]", "`git-push` is already described"),
        ("version = 1\n[_shared]", "`_shared` is already described"),
        ("version = 1\n[mine]\noperand = 'read'", "unknown field `operand`"),
        ("version = 1\n[mine]\noperands = 'reed*'", "`reed` is not a role"),
        ("version = 1\n[mine]\noperands = 'read+'", "`` is not a role"),
        ("version = 1\n[mine]\ninput = 'shell read'", "`shell read` is not a role"),
        ("version = 1\n[mine]\nflags = 'netwerk'", "netwerk"),
        ("version = 1\n[mine]\nlike = 'absent'", "no entry `absent`"),
        ("version = 1\n[mine]\nlike = 'mine'", "circle"),
        ("version = 1\n[mine]\nroles.x = [['(', 'text']]", "missing )"),
        ("version = 1\n[mine]\nwhen = [{ first = '(' }]", "missing )"),
        ('version = 1\n["mine run"]', "no entry `mine`"),
        ("version = 1\n[mine", "line 2|end of document"),
    ],
)
def test_a_wrong_file_is_refused_with_its_name_and_the_cause(text, cause):
    with pytest.raises(CatalogueError, match=rf"mine\.toml: .*({cause.replace(')', '[)]')})"):
        BUILT_IN.extended([("mine.toml", text)])


def test_a_users_entry_holds_for_a_program_that_a_later_release_describes(project):
    assert project.labels("mlr --csv cat README.md") == {"read"}
    mine = 'version = 1\n["mlr|pamfile"]\nflags = "network"\n["mlr own"]\noperands = "write"\n'
    project.write(project.user_file.parent / "programs.d/mine.toml", mine)
    project.restart()
    assert project.labels("mlr --csv cat README.md") == {"network", "unknown"}
    assert project.labels("mlr own ../x") == {"network", "outside-workspace"}
    assert project.labels("pamfile") == {"network"}
    assert project.labels("pamcut -left 1 README.md") == {"read"}


def test_common_commands_leave_the_extra_entries_unread(monkeypatch):
    complete = type(catalogue.COMPLETE)()
    monkeypatch.setattr(catalogue, "COMPLETE", complete)
    fresh = catalogue.Catalogue()
    for command in ("git status", "python3.12 -m pytest", "mkfs.ext4 a", "npm run build"):
        fresh.read(command.split())
    assert "_index" not in vars(complete)
    assert fresh.read(["mlr", "--csv", "cut", "-f", "a"]).words == ("cut",)
    assert "_index" in vars(complete)


def test_the_programs_that_no_user_can_describe_are_those_of_the_first_release():
    """One more would stop a stored file that describes it from loading. Add it to entries/extra."""
    names = " ".join(sorted(BUILT_IN.names()))
    assert hashlib.sha256(names.encode()).hexdigest()[:12] == "fbdea608b6ba"
