"""Word expansion: parameters, arithmetic, braces, splitting and globs."""
