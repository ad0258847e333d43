"""How the time of a whole decision grows with the number of rules: `python -m` this module."""

import statistics
import tempfile
import time

from ecluse.policy.judge import judge
from tests.support.policy import Desk, rule

COMMANDS = [
    "git status",
    "git push origin main",
    "cat src/app.py | grep -n print",
    "sed -i s/a/b/ src/app.py",
    "npm run test -- --watch=false",
    "curl https://api.example.com/health",
    "grep -r print src",
]
SUBJECTS = [
    ("command", "tool{} deploy"),
    ("command", "git push remote{}"),
    ("command", "npm run task{}"),
    ("path", "data/set{}/**"),
    ("path", "*.kind{}"),
    ("host", "*.site{}.example.com"),
]


def policy_of(count):
    for number in range(count):
        key, form = SUBJECTS[number % len(SUBJECTS)]
        yield rule("allow" if number % 7 == 0 else "ban", **{key: form.format(number)})


def measure(counts=(10, 10_000), rounds=200):
    """The median microseconds per decision for each number of rules, measured in turns."""
    with tempfile.TemporaryDirectory() as folder:
        desk = Desk(folder)
        policies = {}
        for count in counts:
            desk.organisation(*policy_of(count))
            policies[count] = desk.policy
        situation = desk.situation("contained")
        times = {count: [] for count in counts}
        for _ in range(rounds):
            for count, policy in policies.items():
                start = time.perf_counter()
                for command in COMMANDS:
                    judge(command, situation, policy)
                times[count].append((time.perf_counter() - start) * 1e6 / len(COMMANDS))
    return {count: statistics.median(found) for count, found in times.items()}


if __name__ == "__main__":
    for count, micros in measure().items():
        print(f"{count:>6} rules: {micros:.0f} µs")
