"""What one command may do beyond reading its workspace, and how to say that to a person."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from ecluse_classifiers.addresses import without_login

#: How a request names a grant.
FORMS = (
    "read:PATH, write:PATH, host:NAME[:PORT], port:N, socket:PATH, publish:N, device:PATH, "
    "device:gpu, registry:NAME, remote:URL, credentials:TOOL, variable:NAME, git or unconfined"
)


class Reach(StrEnum):
    """How a path outside the workspace is handed over."""

    LIST = "list"  # by a command that is proved to read no contents there
    READ = "read"
    WRITE = "write"  # changed in place, with all below it; if absent, it is made as a folder
    #: The same, for a package manager's own folder. It holds nothing to hide or guard.
    STORE = "store"
    #: Created, replaced or deleted by a command that is proved to touch nothing else, so that the
    #: folder around it can be mounted.
    ENTRY = "entry"
    #: Created, replaced or deleted in a stand-in for the folder around it, then carried over, so
    #: that other code in the command gets at none of its neighbours.
    STAGED = "staged"


class PathGrant(Struct, frozen=True, order=True):
    path: str  # absolute, with symlinks resolved
    reach: Reach

    @property
    def changes(self) -> bool:
        return self.reach not in (Reach.LIST, Reach.READ)


class Installing(Struct, frozen=True):
    """What may be reached until anything starts that is not listed here, or started by it."""

    hosts: tuple[str, ...]
    host_ports: tuple[int, ...]
    commands: frozenset[tuple[str | None, ...]]  # with all their words
    programs: frozenset[tuple[str | None, ...]]  # with their first word alone


class Grants(Struct, frozen=True):
    """The default lets a command read its workspace and nothing more."""

    write_workspace: bool = False
    change_git: bool = False
    rehearse_git: bool = False  # git's folders take writes, which are then thrown away
    paths: tuple[PathGrant, ...] = ()
    #: Paths that lead to those, or to the workspace, through symlinks.
    spellings: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()  # secret files and folders that are not hidden
    left_out: tuple[
        str, ...
    ] = ()  # secrets that its `git add` passes over, unless it is shown them
    protected: tuple[str, ...] = ()  # protected files and folders that may be changed
    hosts: tuple[str, ...] = ()  # `name` for any port, or `name:port`
    registries: tuple[str, ...] = ()  # ecosystems: their real caches, settings and logins
    installing: Installing | None = None  # with it, those caches are not the real ones
    remotes: tuple[str, ...] = ()  # git remotes and ssh hosts whose login is brokered
    push: bool = False  # to `remotes`
    host_ports: tuple[int, ...] = ()
    published_ports: tuple[int, ...] = ()
    sockets: tuple[str, ...] = ()  # Unix sockets of programs outside the sandbox
    devices: tuple[str, ...] = ()
    credentials: tuple[str, ...] = ()  # tools whose login is lent
    variables: tuple[str, ...] = ()  # secret variables; `*` for all
    shared_with: tuple[str, ...] = ()  # other code that runs with these grants
    unconfined: bool = False
    wide: bool = False  # the user's own rights, less what system and organisation bans protect
    #: All that it has beyond the workspace are standing grants, which every command there has.
    lasting: bool = False
    lasting_paths: tuple[str, ...] = ()  # those of `paths` that later commands will have too
    lasting_secrets: tuple[str, ...] = ()  # those of `secrets` that only a standing grant shows

    @property
    def ends_with_command(self) -> bool:
        """Whether other commands, and processes that it leaves behind, must not have these."""
        return self.beyond_workspace and not self.lasting

    @property
    def secrets_for_git(self) -> list[str]:
        """Those that git may record. A standing grant is not meant for that."""
        return [path for path in self.secrets if path not in self.lasting_secrets]

    @property
    def beyond_workspace(self) -> bool:
        """Whether it has more than its workspace."""
        plain = Grants(self.write_workspace, spellings=self.spellings, shared_with=self.shared_with)
        return self != plain

    def sentences(self) -> list[str]:
        """What accepting gives, for the approver."""
        if self.unconfined:
            return [
                "It runs unconfined, with all your rights. Only the limits still apply.",
                "Its writes cannot be watched, so undo takes back only the files that it names.",
            ]
        if self.wide:
            return ["It has all your rights, less what system and organisation bans protect."]
        reading = "It may read the workspace, but not change it."
        lines = ["It may change the workspace." if self.write_workspace else reading]
        if self.change_git:
            lines.append("It may change the git repository, in your name.")
        lines += [form.format(_listed(items)) for form, items in self._lists() if items]
        if self.shared_with and self.beyond_workspace:
            lines.append(f"Other code shares these grants: {_listed(self.shared_with)}.")
        return lines

    def _lists(self) -> list[tuple[str, Iterable[object]]]:
        listed = [grant.path for grant in self.paths if grant.reach is Reach.LIST]
        read = [grant.path for grant in self.paths if grant.reach is Reach.READ]
        changed = [grant.path for grant in self.paths if grant.changes]
        variables = ["all of them"] if "*" in self.variables else self.variables
        return [
            ("It may list {}.", listed),
            ("It may read {}.", read),
            ("It may change {}.", changed),
            ("It may see the secrets in {}.", self.secrets),
            ("It may change what later runs outside the sandbox: {}.", self.protected),
            ("It may reach {}.", self.hosts),
            ("Its install may reach {}.", self.installing.hosts if self.installing else ()),
            ("It may use your settings, logins and caches for {}.", self.registries),
            ("It may log in as you to {}.", [without_login(url) for url in self.remotes]),
            ("It may reach this machine's port {}.", self.host_ports),
            ("Programs on this machine may reach its port {}.", self.published_ports),
            ("It may talk to the program behind the socket {}.", self.sockets),
            ("It may use the device {}.", self.devices),
            ("It may use your login for {}.", self.credentials),
            ("It may see secret variables: {}.", variables),
        ]


#: The grants of `skip` mode.
WIDE = Grants(write_workspace=True, change_git=True, wide=True)


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
