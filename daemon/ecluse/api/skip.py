"""The three questions that stand before the `skip` mode."""

from msgspec import Struct

#: In the order of the fields of SkipAnswers.
QUESTIONS = (
    "Is this machine disposable?",
    "Can it be deleted without consequence?",
    "Is there important code here?",
)


class SkipAnswers(Struct, frozen=True):
    disposable: bool
    deletable: bool
    important_code: bool

    def objection(self) -> str | None:
        if not self.disposable:
            return "the skip mode is refused: this machine is not disposable"
        if not self.deletable:
            return "the skip mode is refused: deleting this machine would have consequences"
        if self.important_code:
            return "the skip mode is refused: there is important code here"
        return None
