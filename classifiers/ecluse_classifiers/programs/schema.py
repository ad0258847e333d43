"""The keys of a program's TOML entry. docs/programs.md explains each."""

from typing import Literal

from msgspec import Struct

FORMAT_VERSION = 1
#: The role of a password or a token, which is masked wherever the command is shown or stored.
SECRET_VALUE = "secret-value"

#: Roles that take all the words after them, and so end the options.
REST_ROLES = frozenset(
    """command command-nearby tool fetched-tool shell-words shell-command shell-file package-script
    git-alias just-recipe mise-task""".split()
)
ROLES = REST_ROLES | frozenset(
    """text list inspect read write append edit delete attributes mkdir list-tree read-tree
    edit-tree delete-tree delete-some unpack rewrite mention folder base new-repository
    copy copy-path move hardlink symlink relative-symlink into onto name-suffix suffixed name-prefix
    run shell python javascript foreign-code sed awk sed-file awk-file make-target makefile
    package-hook host url package process service disk power fork-bomb variable placeholder
    repository git-remote git-file git-shows git-cloned git-setting new-remote remote-write
    install-setting
    toolchain-file secret-value replace empty pause delimiter renamed-program
    task-file taskfile-task encoded-statement arguments arguments-from-elsewhere""".split()
)

Filter = Literal["include", "exclude", "glob", "narrow", "type", "not", "or", "end"]
Prints = Literal[
    "input",
    "lines",
    "listing",
    "names",
    "tracked",
    "number",
    "word",
    "time",
    "operands",
    "program",
    "cwd",
    "workspace",
    "basename",
    "dirname",
    "temporary",
    "variable",
    "user",
    "real-path",
    "stored",
    "endless",
    "reversed",
    "translated",
    "from-base64",
    "from-base32",
    "from-hex",
    "from-gzip",
    "other",
]
#: Pairs of a regular expression and the roles of a value that matches it.
Forms = list[tuple[str, str]]


class BehaviourKeys(Struct, forbid_unknown_fields=True):
    flags: str | None = None
    instead: str | None = None
    unconfined: str | None = None
    says: str | None = None
    operands: str | None = None
    default: str | None = None
    recursive: bool | None = None
    follow: bool | None = None
    packs: bool | None = None
    hidden: bool | None = None
    ignored: bool | None = None
    touches: dict[str, str] | None = None
    uses: str | None = None
    roles: dict[str, Forms] | None = None
    input: str | None = None
    prints: Prints | None = None
    placeholder: str | None = None
    appends: bool | None = None
    assigns: bool | None = None
    inputs_after: str | None = None
    detaches: bool | None = None
    repeats: bool | None = None
    zsh: bool | None = None


class OptionKeys(BehaviourKeys):
    value: str = ""
    optional: bool = False
    until: str = ""
    filter: Filter | None = None


class ConditionKeys(BehaviourKeys):
    has: str | list[str] = []
    lacks: str = ""
    only: str | None = None
    at_least: int = 0
    at_most: int | None = None
    matches: str | None = None
    first: str | None = None
    separator: bool | None = None
    exists: bool | None = None
    implies: str = ""


class LookupKeys(Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """How a program finds what it acts on. The first of these that gives a value decides."""

    options: str = ""
    variables: str = ""
    file: str = ""  # `{name}` in it is the value of another lookup
    setting: str = ""  # finds the value in the file
    default: str = ""
    reader: Literal["", "push", "send-pack"] = ""  # git's rules, in place of those above
    like: str = ""
    programs: str = ""  # if it holds for only some of the entry's programs
    noun: str = ""
    overridden_by: str = ""  # options and variables with which the target cannot be known
    redirected_by: str = ""  # options that an allow rule for a target does not cover
    widens: dict[str, str] = {}  # for an option, those that override it
    named_by: list[str] = []  # find further targets in the command
    changed_by: list[str] = []  # commands that select another; a group finds which
    set_by: list[str] = []  # the same, for those that also win over its variables
    also: str = ""  # lookups for what else it acts on, which count only for bans and asks
    selected_by: str = ""  # one such command, less the name; for testing a policy
    spares: str = ""  # commands that act on none


class EntryKeys(BehaviourKeys):
    switches: str = ""
    values: str = ""
    secret_values: str = ""
    options: dict[str, OptionKeys] = {}
    style: Literal["gnu", "words", "tar", "detached"] | None = None
    abbreviations: bool | None = None
    numbers: bool = False
    negations: bool | None = None
    open: bool | None = None
    ordered: bool = False
    endless_options: bool = False
    private_options: bool = False
    dashed: bool = False
    probes: str | None = None
    help: str | None = None
    target: LookupKeys | None = None
    lookups: dict[str, LookupKeys] = {}
    like: str = ""
    when: list[ConditionKeys] = []
    examples: dict[str, list[str]] = {}
