"""What a command does to paths, and what those paths mean."""
