"""The audit trail: every decision, answer and outcome, in a hash chain."""
