"""Sees each write of a command before it happens: refuses it by name, or has it recorded."""
