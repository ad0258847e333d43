"""Runs commands with exactly what they were granted, under limits."""
