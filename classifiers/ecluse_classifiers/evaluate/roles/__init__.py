"""Applies a program's entry to its words: each role of docs/programs.md."""
