"""What an approved command is given: paths, toolchains, hosts and brokered logins."""
