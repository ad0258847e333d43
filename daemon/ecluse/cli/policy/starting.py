"""`ecluse policy init`."""

import os
from importlib import resources

import click

from ecluse.policy.installation import Installation
from ecluse.text.terminal import one_line


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, allow_dash=True))
def init(file: str | None) -> None:
    """Write a policy to start from, with the common recipes as comments.

    FILE defaults to your own policy file, and `-` prints it. No file is ever replaced.
    """
    text = resources.files("ecluse.policy").joinpath("starter.toml").read_text("utf-8")
    if file == "-":
        click.echo(text, nl=False)
        return
    path = file or Installation.current().user_policy
    try:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, "x", encoding="utf-8") as made:
            made.write(text)
    except OSError as error:
        cause = "it exists; `ecluse policy init -` prints the text" if os.path.lexists(path) else ""
        message = f"{path} was not written: {cause or error.strerror}"
        raise click.ClickException(one_line(message)) from None
    option = f" --policy {file}" if file else ""
    click.echo(one_line(f"Wrote {path}. Try it: ecluse check{option} 'git push origin HEAD:main'"))
