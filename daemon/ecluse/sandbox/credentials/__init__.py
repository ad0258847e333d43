"""Logins and variables: what a command may use without seeing a key."""
