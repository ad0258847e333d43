"""What is done about protected paths that appear while a command runs."""
