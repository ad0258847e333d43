"""Ecluse in other programs: agents' hooks, MCP, and systemd."""
