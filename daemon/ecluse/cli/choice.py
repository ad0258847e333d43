"""An argument that is one of a few names."""

from collections.abc import Iterable
from typing import Any

import click


class OneOf(click.Choice[str]):
    """Takes any letter case, and answers a mistake with the nearest name."""

    def __init__(self, noun: str, names: Iterable[str]) -> None:
        super().__init__([str(name) for name in names], case_sensitive=False)
        self._noun = noun

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return super().convert(value, param, ctx)
        except click.BadParameter:
            from ecluse.policy.loading.shapes import did_you_mean  # only a mistake pays for it

            nearest = did_you_mean(str(value), self.choices)
            raise click.UsageError(f"there is no {self._noun} {value!r}{nearest}", ctx) from None
