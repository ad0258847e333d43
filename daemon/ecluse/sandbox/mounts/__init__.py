"""What a sandbox shows of the host, and what it hides or holds read-only."""
