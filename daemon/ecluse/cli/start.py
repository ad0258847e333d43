"""Where the `ecluse` program starts. A plain `ecluse run COMMAND` never waits for click to load."""

import sys


def main() -> None:
    match sys.argv[1:]:
        case ["run", "--", *words] if words:
            pass
        case ["run", text] if not text.startswith("-"):
            words = [text]
        case _:
            from ecluse.cli.main import main as parse

            return parse(prog_name="ecluse")
    from ecluse.cli.runner.link import run

    return run([("word", word) for word in words])
