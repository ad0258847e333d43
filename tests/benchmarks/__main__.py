"""`make bench`: measures Ecluse, as installed from its wheel, and prints Markdown tables."""

import argparse
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from tests.benchmarks import installation

#: Each is a module with a `HEADER`, and a `rows` that yields the table's rows.
TABLES = """decisions policies prompts asking daemon sandbox real_work
    startup shell growth limits checkpoints workspace features editors""".split()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}")
    parser.add_argument("--commands", type=Path, help="JSON Lines of commands, only ever judged")
    parser.add_argument("--files", type=int, default=20_000, help="in the large workspace")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"there is no table {min(unknown)}")
    if Path(sys.prefix) != installation.VENV:
        installation.install()
        os.execv(installation.PYTHON, [installation.PYTHON, "-m", __package__, *sys.argv[1:]])
    measure(options)


def measure(options):
    from tests.benchmarks.inputs import Inputs
    from tests.benchmarks.measuring import MISSED, hardware, print_row

    print(hardware())
    missed = False
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        inputs = Inputs(Path(folder).resolve(), options.commands, options.files)
        for name in options.tables or TABLES:
            table = import_module(f"tests.benchmarks.{name}")
            print(f"\n### {name.replace('_', ' ').capitalize()}\n")
            print_row(table.HEADER)
            print_row(["---"] * len(table.HEADER))
            for row in table.rows(inputs):
                print_row(row)
                missed |= row[-1].endswith(MISSED)
    sys.exit(missed)


if __name__ == "__main__":
    main()
