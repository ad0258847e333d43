"""Takes back what operations did."""

from ecluse.checkpoints.undo.operation import Refusal, UndoOutcome, UndoPlan, apply, plan

__all__ = ["Refusal", "UndoOutcome", "UndoPlan", "apply", "plan"]
