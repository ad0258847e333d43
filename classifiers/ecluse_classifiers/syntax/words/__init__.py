"""Reads words: their quotes, escapes and substitutions."""
