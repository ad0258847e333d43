"""Looks inside the workspace's scripts and build files."""
