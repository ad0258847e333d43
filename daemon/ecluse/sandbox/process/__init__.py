"""Warm sandboxes, and the commands that run in them."""
