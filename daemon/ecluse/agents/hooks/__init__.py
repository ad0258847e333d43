"""The daemon's side of `ecluse-hook`."""
