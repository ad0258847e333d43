"""How many commands each mode asks about or refuses."""

from ecluse.api.verdict import Decision, Mode
from ecluse.policy.judge import judge

HEADER = ("Mode", "All commands stopped", "Routine commands stopped")
_PROFILES = ("python", "node", "go", "rust")


def rows(inputs):
    project, policy = inputs.project, inputs.project.policy

    def shares(mode, profile=""):
        situation = project.situation(mode, profile=profile)
        verdicts = [judge(command, situation, policy).verdict for command in inputs.commands]
        stopped = [verdict.decision is not Decision.ALLOW for verdict in verdicts]
        pairs = zip(stopped, inputs.records, strict=True)
        return _share(stopped), _share([each for each, row in pairs if row.get("routine", True)])

    for mode in Mode:
        yield f"`{mode}`", *shares(mode)
        for profile in _PROFILES if mode is Mode.ALLOWLIST else ():
            yield f"`{mode}`, profile `{profile}`", *shares(mode, profile)


def _share(stopped):
    return f"{sum(stopped):,} of {len(stopped):,} ({sum(stopped) / max(len(stopped), 1):.1%})"
