"""What the classifier says of a command: frozen facts, with no policy in them."""

from enum import StrEnum
from fnmatch import fnmatchcase

from msgspec import Struct

#: Start and end offsets, in characters, into the analysed text.
Span = tuple[int, int]
#: The `invocation` or `parent` of what the shell itself does, such as a redirect.
SHELL = -1
#: Among an invocation's variables, it says that any inherited one may be gone, as after `env -i`.
ANY_VARIABLE = "*"


class Flag(StrEnum):
    """A reason why a command is not proved harmless."""

    RECURSIVE_DELETE = "recursive-delete"
    GIT_COMMIT = "git-commit"
    GIT_PUSH = "git-push"
    GIT_DISCARD = "git-discard"
    GIT_WRITE = "git-write"
    OUTSIDE_WORKSPACE = "outside-workspace"
    PACKAGE_INSTALL = "package-install"
    SYSTEM_CHANGE = "system-change"
    PRIVILEGE = "privilege"
    NETWORK = "network"
    REMOTE_DESTROY = "remote-destroy"
    SECRET = "secret"
    PROTECTED_PATH = "protected-path"
    RUNS_CODE = "runs-code"
    UNKNOWN = "unknown"
    UNPARSED = "unparsed"


class Access(StrEnum):
    """What is done to a path."""

    LIST = "list"  # names and metadata, never contents
    READ = "read"
    WRITE = "write"
    ATTRIBUTES = "attributes"  # mode or owner
    DELETE = "delete"


#: The accesses that change something.
CHANGES = frozenset({Access.WRITE, Access.ATTRIBUTES, Access.DELETE})


class Extent(StrEnum):
    """How much of a path an access covers."""

    ONE = "one"  # the path itself
    SOME = "some"  # an unlisted part of the tree below it, as with `find -name`
    ALL = "all"  # everything below it, as with `rm -r dir` or `rm -r dir/*`


class Resource(StrEnum):
    """Something other than a path that a command uses. The comments give `Use.name`."""

    HOST = "host"  # `name` or `name:port`, in lower case
    REGISTRY = "registry"  # an ecosystem: pypi, npm, go, cargo, maven, rubygems, ...
    GIT_REMOTE = "git-remote"  # a remote's URL, as the repository configures it
    REMOTE_READ = "remote-read"  # the program that only reads from the host that it reaches
    REMOTE_WRITE = "remote-write"  # the same program, when one of its words undoes that proof
    INSTALL_SETTING = "install-setting"  # a variable, with its `=`, that package managers obey
    CREDENTIALS = "credentials"  # the tool whose login is needed: gh, aws, ssh, ...
    VARIABLE = "variable"  # a secret environment variable; `*` for the whole environment
    PROCESS = "process"  # a signal's target: a process id, a name or a pattern
    SERVICE = "service"  # a service unit that is stopped or changed
    MACHINE = "machine"  # the program that no sandbox can hold: sudo, docker, systemctl, ...
    DISK = "disk"  # a disk that is formatted, partitioned or erased
    POWER = "power"  # the program that powers off or restarts the machine
    FORK_BOMB = "fork-bomb"  # the function that multiplies itself


class Finding(Struct, frozen=True, gc=False):
    """One flag, with where it was found and one plain sentence."""

    flag: Flag
    span: Span
    message: str
    targets: tuple[str, ...] = ()
    invocation: int = SHELL  # index into `Analysis.invocations`
    script: str = ""  # the file that it was found in; its span is then the caller's


class PathEffect(Struct, frozen=True, gc=False):
    """One access to a path."""

    access: Access
    path: str  # absolute, through symlinks as the kernel would follow them
    named: str  # absolute and normalised, with symlinks left as they are
    extent: Extent = Extent.ONE
    span: Span = (0, 0)
    invocation: int = SHELL


class Use(Struct, frozen=True, gc=False):
    """One use of a resource."""

    resource: Resource
    name: str | None  # None when it is computed at run time
    span: Span = (0, 0)
    invocation: int = SHELL


class Invocation(Struct, frozen=True, gc=False):
    """One program that may start, by meaning: `/usr/bin/git -C x push -f` is git, push, --force.

    A wrapper and what it wraps are separate invocations, linked by `parent`.
    """

    program: str | None  # base name; None when it is computed
    words: tuple[str | None, ...]  # subcommands by their main name, then operands; None: computed
    options: frozenset[str]  # each by its main spelling, and as `spelling=value` if it has one
    argv: tuple[str | None, ...]
    span: Span = (0, 0)
    parent: int = SHELL  # the wrapper or script runner that starts it
    subcommands: int = 0  # how many of `words` are known subcommands
    script: str = ""
    cwd: str | None = (
        ""  # after `cd` and options such as `-C`; empty: the context's; None: computed
    )
    #: What the command has set in its environment. None is computed, and empty may be unset.
    variables: tuple[tuple[str, str | None], ...] = ()
    fed_from: int = SHELL  # the invocations from this one on may give it its input or its words


class LiteralWrite(Struct, frozen=True, gc=False):
    """Text that is known to go into a file, as from a heredoc or `echo`."""

    path: str
    text: str
    append: bool


class GitRead(Struct, frozen=True, gc=False):
    """Files whose contents git shows from a repository's store, in any of their versions."""

    worktree: str
    included: tuple[str, ...] = ()  # absolute pathspecs; none means every file
    excluded: tuple[str, ...] = ()
    revisions: tuple[str, ...] = ()  # the pathspecs limit only those that are commits
    span: Span = (0, 0)
    invocation: int = SHELL

    def reaches(self, path: str) -> bool:
        def fits(spec: str) -> bool:
            return f"{path}/".startswith(f"{spec}/") or fnmatchcase(path, spec)

        is_included = any(map(fits, self.included or (self.worktree,)))
        return is_included and not any(map(fits, self.excluded))


class Analysis(Struct, frozen=True, gc=False):
    """Everything that a command may do. With no findings, `paths` is proved to be complete."""

    findings: tuple[Finding, ...] = ()
    invocations: tuple[Invocation, ...] = ()
    paths: tuple[PathEffect, ...] = ()
    uses: tuple[Use, ...] = ()
    scripts: tuple[tuple[str, str], ...] = ()  # path and SHA-256 of each file looked into
    literal_writes: tuple[LiteralWrite, ...] = ()
    secret_values: tuple[str, ...] = ()  # passwords and tokens that it hands to programs
    git_reads: tuple[GitRead, ...] = ()

    @property
    def flags(self) -> frozenset[Flag]:
        return frozenset([finding.flag for finding in self.findings])
