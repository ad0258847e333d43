"""`make check-catalogue`: checks the programs' entries against real help and tldr-pages."""

import argparse
import sys
from pathlib import Path

from tests.catalogue import comparison, tldr
from tests.catalogue.confinement import Confinement


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.catalogue", description=__doc__)
    checks = parser.add_subparsers(required=True)
    real = checks.add_parser("help", help="compare entries with the installed programs' help")
    real.add_argument("names", nargs="*", metavar="PROGRAM", help="default: all that are installed")
    real.add_argument("--prefix", action="append", default=[], help="a further installation")
    real.add_argument("--gaps", action="store_true", help="also list what entries merely lack")
    real.set_defaults(run=compare_with_help)
    pages = checks.add_parser("tldr", help="judge the examples of tldr-pages, which are never run")
    pages.add_argument("folders", nargs="+", type=Path, help="such as tldr/pages/common")
    pages.set_defaults(run=lambda options: tldr.report(options.folders))
    options = parser.parse_args()
    sys.exit(options.run(options))


def compare_with_help(options):
    confinement = Confinement(options.prefix)
    names = comparison.installed(confinement, options.names)
    results = comparison.compare(confinement, names, manuals=True)
    found = [difference for result in results for difference in result.differences]
    for difference in found:
        if difference.wrong or options.gaps:
            print("wrong:" if difference.wrong else "lacks:", difference)
    wrong = sum(difference.wrong for difference in found)
    compared = sum(result.options for result in results)
    print(
        f"{len(names)} programs, {len(results) - len(names)} subcommands, {compared} options: "
        f"{wrong} wrong, {len(found) - wrong} lacking"
    )
    return bool(wrong)


if __name__ == "__main__":
    main()
