"""Model-labelled commands: each table in cases/ maps a label to commands that must get it."""

import tomllib
from pathlib import Path

import pytest

TABLES = {
    f"{file.stem}:{name}": table
    for file in sorted((Path(__file__).parent / "cases").glob("*.toml"))
    for name, table in tomllib.loads(file.read_text()).items()
}


@pytest.mark.parametrize("name", TABLES)
def test_commands_get_their_labels(name, shared_project):
    wrong = shared_project.mislabelled(TABLES[name])
    assert not wrong, "\n".join(wrong)
