"""Paths and files, handled so that no symlink or crash leads Ecluse astray."""
