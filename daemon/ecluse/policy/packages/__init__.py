"""Which packages a command installs, and from which hosts."""
