"""Where a command would run."""

from collections.abc import Mapping

from msgspec import Struct

from ecluse_classifiers.facts import NameFacts, WorkspaceFacts
from ecluse_classifiers.files import FileSystem, RealFileSystem
from ecluse_classifiers.places import Places
from ecluse_classifiers.programs import BUILT_IN, Catalogue


class Context(Struct, frozen=True):
    """`workspace` and `cwd` are absolute, with symlinks resolved."""

    workspace: str
    cwd: str
    places: Places
    #: The full sandbox will hide untracked secret files and give the command a private /tmp.
    sandboxed: bool = True
    programs: Catalogue = BUILT_IN
    files: FileSystem = RealFileSystem()
    #: Without them, paths go by their names alone, and no git repository is known.
    given_facts: WorkspaceFacts | None = None
    #: The variables that the command inherits, and the folder that is `/` to it. The analysis
    #: assumes nothing of them; they tell which cluster, profile or registry it would use.
    environment: Mapping[str, str] = {}
    process_root: str = ""
    #: The folders that are the sandbox's own, such as /tmp, each with its place on the host.
    private_folders: Mapping[str, str] = {}
    #: The command may be run by zsh, as an agent does by itself on macOS.
    zsh: bool = False

    @property
    def facts(self) -> WorkspaceFacts:
        return self.given_facts or NameFacts(self.workspace, self.places, self.files)

    def is_scratch(self, path: str) -> bool:
        """Whether a real path is in the sandbox's own /tmp."""
        if not self.sandboxed or not path.startswith("/tmp/"):
            return False
        return self.files.kind("/".join(path.split("/", 3)[:3])) is None
