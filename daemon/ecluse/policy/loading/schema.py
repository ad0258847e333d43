"""The format of a policy file. The descriptions are what editors show, through the JSON Schema."""

from datetime import date
from typing import Annotated, Literal

from msgspec import Meta, Struct

from ecluse.api.verdict import Mode
from ecluse_classifiers.analysis import Flag

Text = Annotated[str, Meta(min_length=1)]
Texts = Text | Annotated[tuple[Text, ...], Meta(min_length=1)]
AccessName = Literal["read", "write", "delete", "list"]


def _says(description: str) -> Meta:
    return Meta(description=description)


def listed(value: str | tuple[str, ...] | None) -> tuple[str, ...]:
    """The values of a key that takes one text or a list."""
    return (value,) if isinstance(value, str) else value or ()


_Workspace = Annotated[Texts | None, _says("Only in these workspaces, or below: `~/code/shop`.")]
_Expires = Annotated[date | None, _says("The last day on which it holds.")]


_Cwd = Annotated[Texts | None, _says("Only in this folder or below, after `cd` and `-chdir`.")]
_Target = Annotated[Texts | None, _says("A branch, context, profile, project or workspace.")]
_Package = Annotated[Texts | None, _says("A package in any version: `npm:left-pad`, `pypi:ctx`.")]


class UnlessEntry(Struct, frozen=True, forbid_unknown_fields=True):
    """An exception to its rule. It holds where all of its keys do."""

    user: Annotated[Texts | None, _says("For these users of the machine.")] = None
    group: Annotated[Texts | None, _says("For members of these groups.")] = None
    command: Annotated[Texts | None, _says("For these commands, read as allow rules.")] = None
    target: _Target = None
    package: _Package = None
    host: Annotated[Texts | None, _says("For these hosts.")] = None
    cwd: _Cwd = None
    workspace: _Workspace = None
    until: _Expires = None


class RuleEntry(Struct, frozen=True, forbid_unknown_fields=True):
    """A rule on a command, a flag, a path, a host, a tool, a target or a package."""

    id: Annotated[Text | None, _says("Names the rule in verdicts and tests.")] = None
    command: Annotated[Texts | None, _says("A command, matched by meaning: `git push -f`.")] = None
    exact: Annotated[bool, _says("Match the command word for word; `*` is any text.")] = False
    flag: Annotated[Flag | None, _says("A flag of the classifier.")] = None
    path: Annotated[Texts | None, _says("A glob. A folder covers all that is below it.")] = None
    access: Annotated[
        AccessName | list[AccessName] | None, _says("What is done to the path. Default: anything.")
    ] = None
    host: Annotated[Texts | None, _says("A host, such as `*.example.com` or `db:5432`.")] = None
    tool: Annotated[Texts | None, _says("One of a client's other tools: `mcp__db__*`.")] = None
    target: _Target = None
    package: _Package = None
    input_from: Annotated[Texts | None, _says("Only if this command feeds it: `curl`.")] = None
    cwd: _Cwd = None
    workspace: _Workspace = None
    unless: UnlessEntry | tuple[UnlessEntry, ...] = ()
    expires: _Expires = None
    enforce: Annotated[bool, _says("False only records what the rule would have stopped.")] = True
    reason: Annotated[str, _says("Why; shown to the agent and the person.")] = ""
    instead: Annotated[str, _says("What to do instead.")] = ""
    match: Annotated[tuple[str, ...], _says("Examples that the rule must match.")] = ()
    not_match: Annotated[tuple[str, ...], _says("Examples that it must not match.")] = ()

    @property
    def exemptions(self) -> tuple[UnlessEntry, ...]:
        return self.unless if isinstance(self.unless, tuple) else (self.unless,)


class AllowEntry(RuleEntry, frozen=True, forbid_unknown_fields=True):
    """A rule that lets what it matches run unasked."""

    waive: Annotated[
        tuple[Flag, ...], _says("Flags to waive besides runs-code, unknown and git-write.")
    ] = ()
    profile: Annotated[str, _says("Applies only in sessions that choose this profile.")] = ""


class GrantEntry(Struct, frozen=True, forbid_unknown_fields=True):
    """What a project's commands get without asking. Bans still win."""

    grants: Annotated[Texts, _says("Such as `read:.env`, `port:5432` or `variable:API_URL`.")]
    workspace: _Workspace = None
    expires: _Expires = None
    reason: Annotated[str, _says("Why; for those who read the policy.")] = ""


class ExportEntry(Struct, frozen=True, forbid_unknown_fields=True):
    """A place that every entry of the audit trail is sent to."""

    to: Annotated[Literal["journald", "syslog", "otlp"], _says("The kind of receiver.")]
    address: Annotated[str, _says("A URL or a socket's path. Default: this machine's.")] = ""
    headers: Annotated[dict[str, str], _says("HTTP headers for an OTLP receiver.")] = {}
    ca_file: Annotated[str, _says("The certificates to trust, in place of the usual ones.")] = ""

    @property
    def title(self) -> str:
        return f"{self.to} at {self.address}" if self.address else self.to


class PolicyDocument(Struct, frozen=True, forbid_unknown_fields=True):
    """An Ecluse policy file. Of the settings in several files, the strictest holds."""

    version: Annotated[Literal[1], _says("The version of this format.")]
    revision: Annotated[str, _says("Your name for this edition, for the audit trail.")] = ""
    modes: Annotated[tuple[Mode, ...], _says("The permitted modes.")] = tuple(Mode)
    default_mode: Annotated[Mode | None, _says("The highest mode that is the default.")] = None
    audit_retention_days: Annotated[
        Annotated[int, Meta(ge=0)] | None, _says("The least time that entries stay. 0: for ever.")
    ] = None
    progressive_approval: Annotated[bool, _says("False forbids progressive approval.")] = True
    lasting_answers: Annotated[
        bool, _says("False forbids answers that last for a session or add a rule.")
    ] = True
    allow_command: Annotated[bool, _says("False forbids `ecluse allow`.")] = True
    unconfined: Annotated[bool, _says("False forbids running outside the sandbox.")] = True
    shell_as_file_access: Annotated[
        bool, _says("False stops proved commands from counting as file access.")
    ] = True
    secret_paths: Annotated[tuple[Text, ...], _says("More files that hold credentials.")] = ()
    protected_paths: Annotated[tuple[Text, ...], _says("More files that run later.")] = ()
    registries: Annotated[
        tuple[Text, ...] | None, _says("The only hosts that packages may come from.")
    ] = None
    limits: Annotated[dict[str, int | float | str], _says("Caps on resource limits.")] = {}
    ban: tuple[RuleEntry, ...] = ()
    ask: tuple[RuleEntry, ...] = ()
    allow: tuple[AllowEntry, ...] = ()
    grant: tuple[GrantEntry, ...] = ()
    export: tuple[ExportEntry, ...] = ()
