"""One program's call while its roles are applied."""

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.transfers import Sources
from ecluse_classifiers.evaluate.walk import selection_of
from ecluse_classifiers.programs.arguments import Call, Given
from ecluse_classifiers.programs.behaviour import Behaviour
from ecluse_classifiers.values import Listing, Selection, Value


class Site:
    """Some roles only leave a note here, for a later role or for the end of the call."""

    option: Given | None = None  # the option whose value is being judged; None for an operand
    recursive = False
    sources: Sources | tuple[()] = ()
    targets: tuple[tuple[Value, bool], ...] = ()  # and whether sources may go into each
    suffixes: tuple[Value, ...] = ()  # of the backups or outputs that it makes beside its files
    packages: tuple[str, ...] = ()
    sed_scripts: tuple[Value, ...] = ()
    placeholder: Value = ""
    makefile: Value | None = None
    git_settings: tuple[Value, ...] = ()

    def __init__(self, ev: Evaluation, call: Call, behaviour: Behaviour) -> None:
        self.ev = ev
        self.call = call
        self.behaviour = behaviour
        self.walked: list[Value] = []  # the operands that are paths

    def note_path(self, value: Value) -> None:
        if self.option is None:
            self.walked.append(value)

    @property
    def selection(self) -> Selection:
        return selection_of(self.call.given, self.behaviour)

    @property
    def tree(self) -> Selection | None:
        """The part of its tree that the current path stands for, if any."""
        return self.selection if self.recursive else None

    def listing(self) -> Listing | None:
        """The paths that the program finds."""
        roots = tuple(root for root in self.walked if isinstance(root, str))
        if len(roots) < len(self.walked) or "-" in roots:
            return None
        return Listing(self.ev.state.cwd, roots or (".",), self.selection)
