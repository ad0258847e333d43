"""Each entry's examples, and the soundness of the built-in files."""

import tomllib
from pathlib import Path

import pytest

from ecluse_classifiers import programs
from ecluse_classifiers.evaluate.roles import dispatch
from ecluse_classifiers.programs import BUILT_IN, schema
from ecluse_classifiers.programs.catalogue import built_in_entries

FILES = sorted(Path(programs.__file__).parent.glob("entries/*.toml"))


def entries(file):
    document = tomllib.loads(file.read_text())
    assert document.pop("version") == schema.FORMAT_VERSION
    return document


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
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
    seen = []
    for header, _ in built_in_entries():
        parent, _, names = header.rpartition(" ")
        seen += [(parent, name) for name in names.replace("=", "|").split("|")]
    assert sorted(name for name in set(seen) if seen.count(name) > 1) == []


def test_every_role_exists():
    for program in BUILT_IN.load_all():
        try:
            BUILT_IN.validate(program)
        except ValueError as error:
            pytest.fail(f"[{program.path}]: {error}")


def test_the_schema_lists_the_roles_that_are_implemented():
    assert {*dispatch.ROLES, *dispatch.REST_ROLES} == schema.ROLES
    assert set(dispatch.REST_ROLES) == schema.REST_ROLES


def test_at_least_400_programs_are_known():
    headers = [header for header, _ in built_in_entries() if " " not in header]
    assert sum(len(header.split("|")) for header in headers if header[0] != "_") >= 400
