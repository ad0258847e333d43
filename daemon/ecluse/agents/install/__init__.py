"""Setting Ecluse up in an agent's settings, or as a service, and taking it out again."""
