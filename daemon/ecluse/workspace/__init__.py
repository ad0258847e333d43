"""The one model of a workspace: git's facts, and which paths are secret or protected."""
