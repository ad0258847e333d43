"""Commands that the daemon runs for a small client: an agent's own shell, and `ecluse run`."""
