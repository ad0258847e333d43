"""Works out what a shell command would do: command text in, a frozen `Analysis` out."""

from ecluse_classifiers.evaluate.interpreter import analyse, analyse_accesses, analyse_argv

__all__ = ["analyse", "analyse_accesses", "analyse_argv"]
