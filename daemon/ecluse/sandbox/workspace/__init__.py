"""Which paths in a user's folder are secret or protected, and what is done about new ones."""
