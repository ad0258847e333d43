"""The subcommands that run and inspect the daemon."""
