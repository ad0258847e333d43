"""Text as people are shown it: decoded, compared, masked and safe for a terminal."""
