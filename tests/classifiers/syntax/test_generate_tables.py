import subprocess
import sys
from pathlib import Path

from ecluse_classifiers.syntax import generate_tables


def test_the_committed_tables_are_those_of_the_pinned_bashlex():
    committed = Path(generate_tables.__file__).with_name("tables.json").read_text()
    assert committed == generate_tables.render()


def test_parsing_does_not_import_bashlex():
    program = "import sys, ecluse_classifiers.syntax as s; s.parse('a'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "ecluse_classifiers.syntax" in modules
    assert "bashlex" not in modules
