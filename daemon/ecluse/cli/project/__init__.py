"""The commands with which a person gives a project lasting rules and grants."""
