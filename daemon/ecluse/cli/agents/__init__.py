"""The subcommands that connect Ecluse to agents."""
