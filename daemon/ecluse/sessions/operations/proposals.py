"""What an agent proposes to do, judged. These functions block, and change nothing."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct, structs

from ecluse import files
from ecluse.api.calls import ToolCall
from ecluse.api.errors import InvalidError
from ecluse.api.results import Topic
from ecluse.api.values import map_text
from ecluse.api.verdict import Decision, Mode, Situation, Verdict
from ecluse.audit.records import COMMAND
from ecluse.files.state import look
from ecluse.grants import standing
from ecluse.grants.derive import grants_for
from ecluse.grants.doubts import doubt
from ecluse.grants.judging import judge_command
from ecluse.grants.model import WIDE, Grants
from ecluse.grants.registries import for_installs_only
from ecluse.grants.user import User
from ecluse.policy.autonomy.allowances import allowances
from ecluse.policy.enforcement import doubts_ban
from ecluse.policy.judge import Judgement, judge_files, judge_tool
from ecluse.policy.model import Policy
from ecluse.sessions.running import Running
from ecluse.text.masking import Masker, find_secrets
from ecluse_classifiers.analysis import CHANGES, Analysis, Flag, Resource
from ecluse_classifiers.values import ANY_PART, Selection

MAX_TEXT = 1 << 20
MAX_PATTERN = 8192

# With no flags but these, the analysis lists every path that is changed.
_PATH_FLAGS = {Flag.RECURSIVE_DELETE, Flag.OUTSIDE_WORKSPACE, Flag.SECRET, Flag.PROTECTED_PATH}


class Proposal(Struct, frozen=True):
    topic: Topic
    tool: str  # as the audit trail names it
    masker: Masker  # of the command, or of the line that describes any other request
    situation: Situation
    policy: Policy
    analysis: Analysis
    verdict: Verdict  # masked
    grants: Grants | None = None  # for a command that Ecluse will run
    masked_values: tuple[str, ...] = ()  # of its standing grants
    file: files.FileRequest | None = None  # with real paths
    change: files.PreparedEdit | None = None
    fingerprint: str = ""  # of the files under the diffs
    trials: tuple[Verdict, ...] = ()  # of the rules that are not enforced
    doubts_ban: bool = False  # it is asked about, and a ban's target cannot be known
    command: str = ""  # as it would run, so not masked
    extra: tuple[str, ...] = ()  # the grants that the request names

    @property
    def text(self) -> str:
        return self.masker.masked

    @property
    def binding(self) -> object:
        """What an acceptance is good for. If any of it changes, a person is asked again."""
        ruling = self.verdict.decision, self.verdict.rule
        return self.situation.cwd, self.analysis, self.grants, self.file, self.fingerprint, ruling

    @property
    def changed_paths(self) -> list[str]:
        changes = (each.path for each in self.analysis.paths if each.access in CHANGES)
        return list(dict.fromkeys(changes))

    @property
    def is_opaque(self) -> bool:
        """Whether it may change files that the analysis does not list."""
        may_write = self.grants is not None and self.grants.write_workspace
        return may_write and not self.analysis.flags <= _PATH_FLAGS


def of_command(
    command: str,
    situation: Situation,
    policy: Policy,
    extra: Sequence[str] = (),
    running: Running | None = None,
) -> Proposal:
    settle = running.settled if running and situation.mode.relies_on_sandbox else None
    judged = judge_command(command, situation, policy, extra, settle)
    # What is too long to judge is too long to keep, and no cut is sure to miss a secret.
    text = command if len(command) <= MAX_TEXT else f"# A command of {len(command)} characters"
    proposal = _proposal(Topic.COMMAND, COMMAND, text, situation, policy, judged)
    return structs.replace(proposal, command=command, extra=tuple(extra))


def of_file(
    request: files.FileRequest, situation: Situation, policy: Policy, scratch: str = ""
) -> Proposal:
    """`scratch` is the real place of the session's /tmp, if the request is to share it."""
    if isinstance(request, files.Search) and len(request.pattern) > MAX_PATTERN:
        raise InvalidError(f"a pattern has at most {MAX_PATTERN} characters")
    is_scratch = policy.context(situation).is_scratch

    def relocate(path: str) -> str:
        return scratch + path.removeprefix("/tmp") if scratch and is_scratch(path) else path

    located = files.locate(request, situation.cwd, policy.places.home, relocate)
    judged = judge_files(located.accesses, situation, policy, _searched(request, situation))
    tool = type(request).__name__.lower().removesuffix("folder")
    text = files.describe(located.request, situation.workspace)
    proposal = _proposal(Topic.FILE, tool, text, situation, policy, judged)
    return structs.replace(proposal, file=located.request)


def _searched(request: files.FileRequest, situation: Situation) -> Selection:
    """What a client's own search reads: as ripgrep does, what its glob names or git does not
    ignore. Ecluse's search leaves out secrets whatever the glob."""
    if situation.sandboxed or not isinstance(request, files.Search):
        return ANY_PART
    braced = re.fullmatch(r"([\w.*/-]*)(?:\{([\w.*,-]*)\})?", request.glob)
    if not braced or request.glob.endswith("/"):
        return ANY_PART
    globs = (braced[1] + choice for choice in (braced[2] or "").split(","))
    names = tuple(glob.rpartition("/")[2] for glob in globs if glob)
    return Selection(names, narrowed=True, ignored=False)


def of_tool(call: ToolCall, situation: Situation, policy: Policy) -> Proposal:
    if not 0 < len(call.name) <= 200 or call.name == COMMAND or len(call.arguments) > MAX_TEXT:
        raise InvalidError("a tool needs its own short name, and arguments of at most 1 MiB")
    text, judged = f"{call.name} {call.arguments}", judge_tool(call.name, situation, policy)
    return _proposal(Topic.TOOL, call.name, text.rstrip(), situation, policy, judged)


def with_grants(proposal: Proposal, environment: dict[str, str]) -> Proposal:
    """A command, with what the sandbox is to give it."""
    analysis, situation, policy = proposal.analysis, proposal.situation, proposal.policy
    if proposal.verdict.decision is Decision.DENY:
        return proposal
    if situation.mode is Mode.SKIP:
        unconfined = any(use.resource is Resource.MACHINE for use in analysis.uses)
        return structs.replace(proposal, grants=structs.replace(WIDE, unconfined=unconfined))
    context = policy.context(situation)
    derive = partial(grants_for, analysis, context, environment, policy.permits_registry)
    grants = derive(asked=proposal.verdict.decision is Decision.ASK)
    user = partial(User, situation.workspace, environment, policy.places)
    if reason := doubt(proposal.verdict, analysis, context, grants, user, situation.opened):
        proposal, grants = as_question(proposal, reason), derive(asked=True)
    is_unasked_install = grants.registries and proposal.verdict.decision is Decision.ALLOW
    if is_unasked_install and (installs := allowances(analysis, situation, policy).installs):
        grants = for_installs_only(grants, analysis, installs)
    has_standing = policy.standing_grants and situation.sandboxed and situation.mode > Mode.PLAN
    given = standing.standing_grants(situation, policy, environment) if has_standing else Grants()
    further = standing.folder_grants(analysis, context, situation.folders, grants.write_workspace)
    values = standing.granted_values(given, environment) if has_standing else ()
    reaches = grants.host_ports or grants.hosts or grants.sockets
    grants = standing.joined(grants, given, further)
    if reaches and grants.lasting and _asks_only_for_network(proposal):
        reason = "It reaches only what this project has been granted."
        verdict = structs.replace(proposal.verdict, decision=Decision.ALLOW, reason=reason)
        proposal = structs.replace(proposal, verdict=verdict)
    return structs.replace(proposal, grants=grants, masked_values=values)


def _asks_only_for_network(proposal: Proposal) -> bool:
    """Where a client such as `psql` connects is known only once its grants are worked out."""
    verdict = proposal.verdict
    by_mode = verdict.decision is Decision.ASK and not verdict.rule
    is_plain = proposal.analysis.flags == {Flag.NETWORK} and not proposal.changed_paths
    return by_mode and is_plain and proposal.situation.mode > Mode.MANUAL


def as_question(proposal: Proposal, reason: str) -> Proposal:
    verdict = structs.replace(proposal.verdict, decision=Decision.ASK, reason=reason)
    return structs.replace(proposal, verdict=verdict)


def with_contents(proposal: Proposal) -> Proposal:
    """With an edit worked out, and bound to the files that a person would be shown diffs of."""
    decision, request = proposal.verdict.decision, proposal.file
    if isinstance(request, files.Edit) and decision is not Decision.DENY:
        confidential = not proposal.analysis.flags.isdisjoint({Flag.SECRET, Flag.OUTSIDE_WORKSPACE})
        change = files.prepare(request, proposal.situation.workspace, confidential)
        return structs.replace(proposal, change=change, fingerprint=change.fingerprint)
    paths = dict.fromkeys(write.path for write in proposal.analysis.literal_writes)
    if not paths or decision is not Decision.ASK:
        return proposal
    return structs.replace(proposal, fingerprint=" ".join(map(_fingerprint, paths)))


def _proposal(
    topic: Topic, tool: str, text: str, situation: Situation, policy: Policy, judged: Judgement
) -> Proposal:
    masker, verdict = Masker(text, judged.analysis), judged.verdict
    said = [part for each in verdict.findings for part in (each.message, *each.targets)]
    if masker.secrets or find_secrets("\n".join([verdict.reason, *said])):
        verdict = map_text(verdict, masker.mask)
    proposal = Proposal(topic, tool, masker, situation, policy, judged.analysis, verdict)
    if not judged.trials and not doubts_ban(judged):
        return proposal
    trials = map_text(judged.trials, masker.mask)
    return structs.replace(proposal, trials=trials, doubts_ban=doubts_ban(judged))


def _fingerprint(path: str) -> str:
    with suppress(files.FileError):
        return look(path).fingerprint
    return "unreadable"
