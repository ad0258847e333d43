"""Translates other agents' permission rules. An allow never widens, and a ban never narrows."""
