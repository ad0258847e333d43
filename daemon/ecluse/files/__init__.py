"""File requests: what they touch, what they would change, and carrying them out."""
