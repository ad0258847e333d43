"""A session's own network, and the granted ways out of it and into it."""
