"""What needs to know a whole workspace, in a large one."""

from ecluse.client import Search
from tests.benchmarks.installation import HOOK
from tests.benchmarks.measuring import COMPARISON, compared, ecluse, medians, run
from tests.benchmarks.startup import ask_hook

HEADER = COMPARISON


def rows(inputs):
    size = f"{inputs.files:,} files"
    with inputs.daemon(inputs.large_workspace) as daemon:
        session = daemon.open("contained")
        for pattern in ("nowhere", r"\bno\w+ere\b"):
            ours, ripgrep = medians(
                10,
                lambda _, text=pattern: daemon.agent.access_file(session, Search(text)),
                lambda _, text=pattern: run(daemon, "rg", text, ".", status=1),
            )
            yield compared(f"Search for `{pattern}` in {size}", ours, "ripgrep", ripgrep, 2)
        searching, plain = medians(
            30,
            lambda _: ask_hook(daemon, "grep -r value .", HOOK, "claude"),
            lambda _: ask_hook(daemon, "ls", HOOK, "claude"),
        )
        yield compared(f"The hook on `grep -r`, {size}", searching, "on `ls`", plain, 1.5)
        writing, plain = medians(
            10,
            lambda _: ecluse(daemon, "check", "--mode", "auto", "echo a > a.txt"),
            lambda _: ecluse(daemon, "check", "--mode", "auto", "echo a"),
        )
        yield compared(f"A cold check of a write, {size}", writing, "of `echo`", plain)
