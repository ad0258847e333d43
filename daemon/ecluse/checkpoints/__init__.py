"""Checkpoints before each write, and the change lists, diffs, undo and previews built on them."""
