"""`ecluse mcp`: the daemon's API as tools for a model."""
