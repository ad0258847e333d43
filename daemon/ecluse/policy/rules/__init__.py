"""Rules, their patterns, and what they match."""
