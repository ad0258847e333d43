"""Why an allowed command must be asked about after all, once its grants are known."""

from collections.abc import Callable

from ecluse.api.verdict import Decision, Verdict
from ecluse.grants.git.sweeps import Sweeps
from ecluse.grants.knowledge import tools
from ecluse.grants.model import Grants, Reach
from ecluse.grants.registries import changed_settings
from ecluse.grants.settings import without_logins
from ecluse.grants.user import User, read_text
from ecluse.policy.standing import is_grant
from ecluse_classifiers.addresses import parse_address
from ecluse_classifiers.analysis import Analysis, Flag
from ecluse_classifiers.context import Context
from ecluse_classifiers.places import Names, is_within


def doubt(
    verdict: Verdict,
    analysis: Analysis,
    context: Context,
    grants: Grants,
    user: Callable[[], User],
    opened: float,
) -> str:
    """Empty if there is none. `opened` is when the session began."""
    if verdict.decision is not Decision.ALLOW:
        return ""
    if grants.change_git and (reason := _about_git(analysis, context, grants)):
        return reason
    if verdict.rule and not is_grant(verdict.rule):
        return ""  # a person has vouched for this command
    if stores := [each.path for each in grants.paths if each.reach is Reach.STORE]:
        return f"It installs into {stores[0]}, which is outside the workspace."
    if verdict.rule:
        return ""
    if (grants.credentials or grants.remotes) and grants.shared_with:
        return f"Your login would be shared with {', '.join(grants.shared_with)}."
    if grants.registries and _lends_login(grants, user()):
        return "Your login for the registry would be shared with the packages' install scripts."
    changed = (
        p for name in grants.registries for p in changed_settings(tools()[name], user(), opened)
    )
    return next(
        (f"{path} names a registry, and has changed in this session." for path in changed), ""
    )


def _about_git(analysis: Analysis, context: Context, grants: Grants) -> str:
    """No rule has seen the paths that git takes away with others, as `git clean` does."""
    named = {t for f in analysis.findings if f.flag is Flag.SECRET for t in f.targets}
    unseen = [p for p in grants.secrets if p not in named and is_within(p, context.workspace)]
    if unseen and (taken := next(filter(Sweeps(analysis, context).reaches, unseen), None)):
        return f"Git may record or take away {taken}, which holds credentials."
    if not grants.protected or Flag.PROTECTED_PATH in analysis.flags:
        return ""
    if grants.shared_with:
        return f"{grants.protected[0]} would be open to {', '.join(grants.shared_with)}."
    others = (path for path in grants.protected if ".git" not in path.split("/"))
    return next((f"Git would take away {path}, which is protected." for path in others), "")


def _lends_login(grants: Grants, user: User) -> bool:
    secret = [name for name in user.environment if name in user.places.secret_variables]
    for tool in (tools()[name] for name in grants.registries):
        names = Names([*tool.variables, *grants.variables])
        if any(name in names for name in secret):
            return True
        if any(without_logins(text) != text for text in user.settings_of(tool)):
            return True
    hosts = {address.host for address in map(parse_address, grants.hosts) if address}
    hosts |= {"localhost", "127.0.0.1"} if grants.host_ports else set()
    return not hosts.isdisjoint(read_text(f"{user.home}/.netrc").lower().split())
