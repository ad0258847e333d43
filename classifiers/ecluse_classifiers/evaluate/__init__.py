"""Abstract evaluation: from a syntax tree to invocations, effects and findings."""
