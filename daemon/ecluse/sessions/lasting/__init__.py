"""Answers that last: what is offered, and what happens when a person chooses it."""
