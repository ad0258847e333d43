"""Real bash's opinion of a script's syntax. Nothing is executed."""

import subprocess

_LAST_LINE = "# the last line"


def bash_accepts(script):
    # Bash gives up on a bad `[[ ]]` with status 0, at times silently, so it must echo the end too.
    result = subprocess.run(
        ["bash", "--norc", "-n", "-v", "-c", "--", f"{script}\n\n{_LAST_LINE}\n"],
        env={"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    lines = result.stderr.splitlines()
    errors = [line for line in lines if line.startswith("bash: ") and "warning: " not in line]
    return result.returncode == 0 and not errors and _LAST_LINE in lines
