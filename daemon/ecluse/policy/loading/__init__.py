"""From policy files to rules, and back."""
