"""`python -m tests.differential`: the comparison with real bash, for any number of scripts."""

import sys
from collections import Counter

import click

from tests.differential.comparison import Comparison
from tests.differential.sandbox import SHELLS, open_sandbox
from tests.support.scripts import minimise, script


@click.command()
@click.option("--count", default=5000, show_default=True, help="How many scripts to generate.")
@click.option("--first-seed", default=0, show_default=True, help="The seed of the first one.")
@click.option("--shell", type=click.Choice(list(SHELLS)), default="bash", show_default=True)
def main(count, first_seed, shell):
    """Runs generated scripts in a sandbox, and prints what the analysis missed."""
    totals = Counter()
    with open_sandbox(shell) as sandbox:
        judge = Comparison(sandbox).judge
        for seed in range(first_seed, first_seed + count):
            outcome = judge(script(seed))
            totals[outcome.undecided or "decided"] += 1
            totals["observed"] += outcome.observed
            if outcome.misses:
                totals["missed"] += 1
                click.echo(f"seed {seed}: {_describe(judge, script(seed), outcome.misses[0])}")
    for kind in ("decided", "unknown", "unparsed", "missed"):
        click.echo(f"{kind}: {totals[kind]} of {count} scripts ({totals[kind] / count:.1%})")
    click.echo(f"compared: {totals['observed']} runs of programs and written files")
    sys.exit(1 if totals["missed"] else 0)


def _describe(judge, text, miss):
    """The script is cut down only while it has the same miss, lest it drift to another fault."""
    return f"{minimise(text, lambda shorter: miss in judge(shorter).misses)!r} {miss}"


if __name__ == "__main__":
    main()
