"""Tools for those who write policy: test suites, disguises, lint, replay and suggestions."""
