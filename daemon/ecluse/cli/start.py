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

            parse(prog_name="ecluse")
            return
    from ecluse.cli.runner.link import run

    run([("word", word) for word in words])
