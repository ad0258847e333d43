"""Runs a program to read its help, where it can do no harm if it ignores the request."""

import os
import pwd
import shutil
import subprocess
import tempfile

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin:/usr/games"
SECONDS = 20
# Not /run, /var, /home or /tmp: a socket can be reached even through a read-only mount.
_SYSTEM = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"]
_LIMITS = ["--fsize=4000000", "--nproc=512", "--core=0", "--data=4000000000"]
_VARIABLES = {
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    # Wide enough that no line of prose starts with an option by chance.
    "COLUMNS": "2000",
    "MANWIDTH": "2000",
    "PAGER": "cat",
    "NO_COLOR": "1",
    "TERM": "dumb",
}


class Confinement:
    """No privileges, network, sockets, devices or other processes, and only /tmp to write in.

    `prefixes` are further installations, such as a conda environment, each with a `bin` folder.
    """

    def __init__(self, prefixes=(), seconds=SECONDS):
        self.prefixes = [os.path.abspath(prefix) for prefix in prefixes]
        self.path = ":".join([*(f"{prefix}/bin" for prefix in self.prefixes), SYSTEM_PATH])
        self.seconds = seconds

    def has(self, name):
        return shutil.which(name, path=self.path) is not None

    def output(self, *argv):
        """What the program printed on either stream before it ended or its time ran out."""
        folders = [*_SYSTEM, *self.prefixes]
        command = [
            *("bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
            *("--dev", "/dev", "--proc", "/proc", "--size", "50000000", "--tmpfs", "/tmp"),
            *(word for folder in folders for word in ("--ro-bind-try", folder, folder)),
            *("--remount-ro", "/", "--chdir", "/tmp", "--"),
            *("/usr/bin/prlimit", *_LIMITS, "/usr/bin/timeout", "-sKILL", str(self.seconds), *argv),
        ]
        with tempfile.TemporaryFile() as file:
            subprocess.run(
                command,
                executable=shutil.which("bwrap"),
                env=_VARIABLES | {"PATH": self.path},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                timeout=self.seconds + 30,
                **_unprivileged(),
            )
            file.seek(0)
            text = file.read().decode(errors="replace")
        if text.startswith("bwrap:"):
            raise RuntimeError(text)
        return text


def _unprivileged():
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
