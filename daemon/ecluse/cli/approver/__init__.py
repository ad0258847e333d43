"""The screen of `ecluse approve`."""
