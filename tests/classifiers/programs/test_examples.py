"""Each entry's examples, and the soundness of the built-in files."""

import tomllib
from collections import Counter
from pathlib import Path

import pytest

from ecluse_classifiers import programs
from ecluse_classifiers.evaluate.roles import dispatch
from ecluse_classifiers.evaluate.roles.probes import VERSION_WORDS, printing_version
from ecluse_classifiers.programs import BUILT_IN, schema
from ecluse_classifiers.programs.catalogue import COMPLETE, built_in_entries

FILES = sorted(Path(programs.__file__).parent.glob("entries/**/*.toml"))


def entries(file):
    document = tomllib.loads(file.read_text())
    assert document.pop("version") == schema.FORMAT_VERSION
    return document


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_examples_get_their_labels(file, shared_project):
    wrong = []
    for header, entry in entries(file).items():
        if not entry.get("examples") and not header.startswith("_"):
            wrong.append(f"[{header}] has no examples")
        wrong += shared_project.mislabelled(entry.get("examples", {}))
    assert not wrong, "\n".join(wrong)


def test_lazy_loading_reads_what_a_toml_parser_reads():
    whole = {header: entry for file in FILES for header, entry in entries(file).items()}
    assert {header: tomllib.loads(text) for header, text in built_in_entries()} == whole


def test_no_name_is_described_twice():
    seen = Counter()
    for header, _ in built_in_entries():
        parent, _, names = header.rpartition(" ")
        seen.update((parent, name) for name in names.replace("=", "|").split("|"))
    assert [name for name, count in seen.items() if count > 1] == []


def test_every_role_exists():
    for program in COMPLETE.load_all():
        try:
            COMPLETE.validate(program)
        except ValueError as error:
            pytest.fail(f"[{program.path}]: {error}")


def test_the_schema_lists_the_roles_that_are_implemented():
    assert {*dispatch.ROLES, *dispatch.REST_ROLES} == schema.ROLES
    assert set(dispatch.REST_ROLES) == schema.REST_ROLES


def test_each_name_finds_its_own_entry():
    """Not that of a shorter name, as `pg2` would find `pg` by its version suffix."""
    for name in COMPLETE.names():
        assert BUILT_IN.find(name)[1].path == COMPLETE.entry(name).path, name


def test_at_least_1200_programs_are_known_beyond_running_code():
    def says_more(program):
        flags = [flag.value for flag in program.behaviour.flags]
        vague = flags and set(flags) <= {"runs-code", "unknown"}
        return not vague or program.children

    programs = dict(map(COMPLETE.find, COMPLETE.names()))
    assert sum(map(bool, map(says_more, programs.values()))) >= 1200


def test_each_listed_version_query_is_a_read(shared_project):
    assert printing_version().keys() == VERSION_WORDS
    queries = [f"{name} {word}" for word, names in printing_version().items() for name in names]
    assert not shared_project.mislabelled({"read": queries})
    assert shared_project.labels("ninja -C build --version") == {"runs-code"}
    assert shared_project.labels("mvn --version") == {"runs-code"}
