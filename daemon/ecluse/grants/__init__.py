"""From an analysis to what a command is given, and how that is said to a person."""
