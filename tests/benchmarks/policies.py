"""Rules by target and package, trials and export, on small and large inputs."""

import gc
import json
from pathlib import Path
from statistics import median

from ecluse.audit.export.sending import catch_up
from ecluse.policy.judge import judge
from ecluse.policy.loading.schema import ExportEntry
from ecluse.policy.loading.store import PolicyStore
from ecluse.workspace.model import Workspace
from ecluse_classifiers.programs import BUILT_IN
from tests.benchmarks.decisions import parse
from tests.benchmarks.inputs import fill_trail
from tests.benchmarks.measuring import duration, samples, timed
from tests.support.receivers import OtlpReceiver

HEADER = ("What", "Time", "Beside")
_POLICY = str(Path(__file__).parents[2] / "examples/policies/company.toml")


def rows(inputs):
    project = inputs.project
    situation = project.situation("contained")
    policy = PolicyStore(project.policy.machine, [_POLICY], []).policy(situation.workspace)
    calls = [
        lambda text, chosen=each: judge(text, situation, chosen)
        for each in (policy, project.policy)
    ]
    Workspace.watches = True  # as in the daemon
    BUILT_IN.load_all()
    samples(["git push", "npm ci"], *calls)
    gc.freeze()

    def row(what, commands):
        # In separate rounds, or the second would find what the first has just looked at.
        (ours, parser), (plain, _) = (map(median, samples(commands, c, parse)) for c in calls)
        return (
            what,
            duration(ours),
            f"{duration(plain)} without it; `bashlex.parse` {duration(parser)}",
        )

    yield row("A recorded command under company.toml, median", inputs.commands)
    yield row("`git push origin HEAD:topic`", ["git push origin HEAD:topic"] * 200)
    yield row("`kubectl --context dev get pods`", ["kubectl --context dev get pods"] * 200)
    lockfile = Path(situation.workspace, "npm-shrinkwrap.json")
    for count in (20, 5000):
        entry = {"version": "1.0.0", "integrity": "x" * 90}
        packages = {f"node_modules/p{number}": entry for number in range(count)}
        lockfile.write_text(json.dumps({"packages": packages}, indent=2))
        yield row(f"`npm ci`, {count:,} locked packages", ["npm ci"] * 20)
    lockfile.unlink()
    for count in (100, 20_000):
        fill_trail(daemon := inputs.daemon(project.workspace), count)
        with OtlpReceiver() as receiver:
            destination = ExportEntry("otlp", receiver.address)
            took = timed(catch_up, destination, str(daemon.state / "audit.db"))
        yield f"Export of {count:,} entries over OTLP", duration(took), "with the receiver's work"
