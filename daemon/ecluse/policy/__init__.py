"""From an analysis to a verdict: modes, rules, bans, and the files that hold them."""
