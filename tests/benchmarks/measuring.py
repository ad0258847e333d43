"""Timing calls in turns, and writing the results as rows of a Markdown table."""

import os
import platform
import re
import statistics
import subprocess
import time
from pathlib import Path

from tests.benchmarks import installation

COMPARISON = ("What", "Ecluse", "Baseline", "Ratio", "Target")
MISSED = "**missed**"


def timed(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def samples(inputs, *calls):
    """Each call's seconds on each input. The calls take turns, so that noise falls on all alike."""
    return list(zip(*([timed(call, each) for call in calls] for each in inputs), strict=True))


def medians(rounds, *calls):
    """Each call's median seconds, after one round to warm up. A call gets the round's number."""
    return [statistics.median(taken[1:]) for taken in samples(range(rounds + 1), *calls)]


def p99(times):
    return sorted(times)[len(times) * 99 // 100]


def run(daemon, *argv, stdin="", status=0):
    """Runs a program in the daemon's workspace and scratch home, and gives what it printed."""
    place = {"cwd": daemon.workspace, "env": daemon.environment}
    done = subprocess.run(argv, input=stdin, capture_output=True, text=True, **place)
    assert done.returncode == status, (argv, done.stdout[-1000:], done.stderr[-1000:])
    return done.stdout


def ecluse(daemon, *arguments, **options):
    return run(daemon, installation.ECLUSE, *arguments, **options)


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    value = seconds * scale
    return f"{value:.{1 if value < 10 else 0}f} {unit}"


def judged(target, met):
    return f"{target}: {'met' if met else MISSED}"


def figure(what, value, target="", met=True):
    return what, value, "", "", target and judged(target, met)


def within(what, seconds, most):
    return figure(what, duration(seconds), f"at most {duration(most)}", seconds <= most)


def compared(what, ours, name, baseline, most=None):
    ratio = ours / baseline
    target = judged(f"at most {most}", ratio <= most) if most else ""
    return what, duration(ours), f"{name}: {duration(baseline)}", f"{ratio:.2f}", target


def outruns(what, ours, name, peer, times):
    """`peer` is None if it could not be installed or run."""
    if peer is None:
        return what, duration(ours), f"{name}: not available", "", "not measured"
    target = judged(f"{times} times faster", peer / ours >= times)
    return what, duration(ours), f"{name}: {duration(peer)}", f"1/{peer / ours:.1f}", target


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"Linux {platform.release().split('-')[0]}, Python {platform.python_version()}, "
        f"load {os.getloadavg()[0]:.1f} at the start."
    )
