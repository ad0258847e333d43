"""A virtual environment with the checkout's wheel, and the peers, in a folder that git ignores."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = CHECKOUT / ".benchmarks_cache"
VENV = CACHE / "venv"
PYTHON, ECLUSE, HOOK, NAH = (
    VENV / "bin" / name for name in "python ecluse ecluse-hook nah".split()
)
SANDBOX_RUNTIME = CACHE / "node_modules/@anthropic-ai/sandbox-runtime"
_PIP = CACHE / "pip"


def codex():
    """The program itself, without the Node launcher in front of it."""
    return next(CACHE.glob("node_modules/@openai/codex-linux-*/vendor/*/*/codex"), None)


def install():
    """A peer that cannot be had is left out, and its rows say so."""
    # Without pip, since the hook that setuptools adds to start-up would flatter the ratios.
    venv.create(VENV, symlinks=True)
    # A current pip, as pipx keeps: the launcher that an old one writes imports `re`.
    if not _PIP.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "--quiet", "--target", _PIP, "pip>=26"],
            check=True,
        )
    pip = [sys.executable, _PIP / "pip", "--python", PYTHON, "install", "--quiet"]
    subprocess.run([*pip, f"{CHECKOUT}[mcp,otlp]", "pytest"], check=True)
    if not NAH.exists():
        subprocess.run([*pip, "nah==0.11.0"])
    if not (SANDBOX_RUNTIME.exists() and codex()) and shutil.which("npm"):
        npm = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", CACHE]
        subprocess.run([*npm, "@anthropic-ai/sandbox-runtime@0.0.78", "@openai/codex@0.177.4"])
