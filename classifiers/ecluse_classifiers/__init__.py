"""Works out what a shell command would do: command text in, a frozen `Analysis` out."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ecluse_classifiers.evaluate.interpreter import analyse, analyse_accesses, analyse_argv

__all__ = ["analyse", "analyse_accesses", "analyse_argv"]


def __getattr__(name: str) -> object:
    """Loads the evaluator on first use, since clients import this package only for its types."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module("ecluse_classifiers.evaluate.interpreter"), name)
