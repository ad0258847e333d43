"""One program's call while its roles are applied."""

from collections.abc import Callable

from msgspec import Struct

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.paths.transfers import Sources
from ecluse_classifiers.evaluate.paths.walk import selection_of
from ecluse_classifiers.programs.behaviour import Behaviour
from ecluse_classifiers.programs.call import Given, ProgramCall
from ecluse_classifiers.values import FoundPaths, Selection, Value


class CallState(Struct):
    """Some roles only leave a note here, for a later role or for the end of the call."""

    ev: Evaluation
    call: ProgramCall
    behaviour: Behaviour
    option: Given | None = None  # the option whose value is being judged; None for an operand
    recursive: bool = False
    target: Value | None = None  # where the sources go
    into: bool = False  # they go into the target if it is a folder
    suffixes: tuple[Value, ...] = ()  # of the backups or outputs that it makes beside its files
    packages: tuple[str, ...] = ()
    placeholder: Value = ""
    delimiters: tuple[Value, ...] = ()  # at which it splits its input into arguments
    task_file: Value | None = None  # the Makefile, justfile or Taskfile that an option names
    code: str = ""  # the inline program that it is given
    _selection: Selection | None = None
    walked: list[Value] = []  # the operands that are paths
    sources: Sources = []
    sed_scripts: list[Value] = []
    git_settings: list[Value] = []

    def note_path(self, value: Value) -> None:
        if self.option is None:
            self.walked.append(value)

    @property
    def selection(self) -> Selection:
        self._selection = self._selection or selection_of(self.call.given, self.behaviour)
        return self._selection

    @property
    def tree(self) -> Selection | None:
        """The part of its tree that the current path stands for, if any."""
        return self.selection if self.recursive else None

    def listing(self) -> FoundPaths | None:
        """The paths that the program finds."""
        roots = tuple(root for root in self.walked if isinstance(root, str))
        if len(roots) < len(self.walked) or "-" in roots:
            return None
        return FoundPaths(self.ev.state.cwd, roots or (".",), self.selection)


Role = Callable[[CallState, Value], object]
