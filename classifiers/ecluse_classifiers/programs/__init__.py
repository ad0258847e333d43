"""Knowledge of programs, as data. docs/programs.md gives the format."""

from ecluse_classifiers.programs.catalogue import BUILT_IN, Catalogue, CatalogueError

__all__ = ["BUILT_IN", "Catalogue", "CatalogueError"]
