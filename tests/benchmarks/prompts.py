"""How many routine commands are asked about or refused."""

from ecluse.api.verdict import Decision
from ecluse.policy.judge import judge

HEADER = ("Mode", "Routine commands stopped")
_PROFILES = ("python", "node", "go", "rust")


def rows(inputs):
    project, policy = inputs.project, inputs.project.policy
    routine = [record["command"] for record in inputs.records if record.get("routine", True)]

    def stopped(mode, profile=""):
        situation = project.situation(mode, profile=profile)
        verdicts = (judge(command, situation, policy).verdict for command in routine)
        count = sum(verdict.decision is not Decision.ALLOW for verdict in verdicts)
        return f"{count:,} of {len(routine):,} ({count / max(len(routine), 1):.1%})"

    for profile in _PROFILES:
        yield f"`allowlist`, profile `{profile}`", stopped("allowlist", profile)
    for mode in ("auto", "contained"):
        yield f"`{mode}`", stopped(mode)
