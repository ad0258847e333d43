"""What it costs to be asked less: standing grants, further folders and lasting answers."""

from ecluse.client import Folder, Remember
from tests.benchmarks.measuring import COMPARISON, compared, duration, ecluse, figure, medians
from tests.benchmarks.sandbox import execute
from tests.support.policy import rule

HEADER = COMPARISON
_ROUNDS, _SMALL_FILES = 15, 200
_CODE = "perl -e 1"
_MUCH_OUTPUT = "yes 'a line of a long log' | head -c 8M"


def rows(inputs):
    plain, granted = inputs.workspace(_SMALL_FILES), inputs.workspace(_SMALL_FILES)
    (granted / ".env").write_text("".join(f"KEY_{n}=value-number-{n}\n" for n in range(30)))
    daemon = inputs.daemon(plain)
    grants = ["read:.env", "port:5432", "host:example.com"]
    daemon.policy("version = 1\n" + rule("grant", workspace=str(granted), grants=grants))
    with daemon:
        bare = daemon.open("autonomous")

        def beside(what, command, **options):
            sessions = daemon.open("autonomous", **options), bare
            calls = (lambda _, each=each: execute(daemon, each, command) for each in sessions)
            ours, baseline = medians(_ROUNDS, *calls)
            return compared(what, ours, "without", baseline)

        yield beside("Code, with three standing grants", _CODE, workspace=str(granted))
        yield beside("8 MB of output, with 30 values masked", _MUCH_OUTPUT, workspace=str(granted))
        sizes = {_SMALL_FILES: inputs.workspace(_SMALL_FILES), inputs.files: inputs.large_workspace}
        for size, folder in sizes.items():
            what = f"Code, with a further folder of {size:,} files"
            yield beside(what, _CODE, folders=[Folder(str(folder), True)])
            yield from _in_workspace(daemon, folder, size)


def _in_workspace(daemon, folder, size):
    for name in ("package.json", "package-lock.json"):
        (folder / name).write_text("{}")
    daemon.workspace = folder
    session, here = daemon.open("autonomous"), {"environment": daemon.environment}
    calls = {
        "Judging `npm ci`": lambda _: daemon.agent.check(session, "npm ci"),
        "Offering a rule": lambda _: daemon.approver.allow(
            str(folder), Remember.PROJECT, "git push", **here
        ),
        "`ecluse init`": lambda _: ecluse(daemon, "init"),
    }
    for what, call in calls.items():
        yield figure(f"{what}, in {size:,} files", duration(*medians(3, call)))
    for name in ("package.json", "package-lock.json"):
        (folder / name).unlink()
