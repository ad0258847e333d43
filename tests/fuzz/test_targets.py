"""Each target holds on a sample of its seeds, and on what fuzzing once found."""

import pytest

from tests.fuzz.seeds import seeds
from tests.fuzz.targets import TARGETS
from tests.support.project import Project

FINDINGS = {
    "bash": [b"go test -=ount=1"],
    "policy": [
        b'version = 1\0version = 1\n[tool]\noperands = "read+"',
        b'version = 1\0version = 1\n[tool]\nlike = "  _tool"',
    ],
}


@pytest.mark.parametrize("target", TARGETS)
def test_seeds_and_findings(target, tmp_path):
    inputs = seeds(target)
    with TARGETS[target](Project(tmp_path)) as check:
        for data in inputs[:: len(inputs) // 20 + 1] + FINDINGS.get(target, []):
            check(data)
