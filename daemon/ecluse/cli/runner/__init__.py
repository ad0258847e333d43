"""The parts of `ecluse run`."""
