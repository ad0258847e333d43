"""The shell's own work: control flow, builtins, variables and redirects."""
