"""Examples labelled `read` really run here: they change nothing and start nothing unlisted."""

import os.path
import re
import shutil
import subprocess
import tomllib

import pytest

from ecluse_classifiers.analysis import Flag
from ecluse_classifiers.programs.catalogue import built_in_entries

PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
CHANGING_CALLS = """creat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat
    symlink symlinkat mknod mknodat chmod fchmodat chown lchown fchownat truncate utimensat
    setxattr lsetxattr mount""".split()
TRACED = ",".join(f"?{call}" for call in [*CHANGING_CALLS, "execve", "open", "openat", "connect"])
#: Runs each argument under strace, and prints its trace and then a NUL.
RUNNER = f"""
for example; do
    timeout 5 strace -f -qq --seccomp-bpf -e signal=none -e 'trace={TRACED}' -o /tmp/trace \
        /bin/bash -c "$example" </dev/null >/dev/null 2>&1
    cat /tmp/trace; printf '\\0'
done
"""
#: Fixed parts of a program that are installed as programs of their own.
PARTS = {
    "git": "git-.*|basename|sed|uname|gettext.*|envsubst|man",
    "tar": "gzip",
    "zcat": "gzip",
    "gunzip": "gzip",
    "script": "sh",
    "xargs": "echo",
    "yq": "jq",
    "npm": "node",
    "pg_config": "ls|tail",
    "gcloud": "python3.*|dirname|readlink|tput|uname",
}
#: Turns off the checks for updates and for a cloud machine, and moves logs out of the home folder.
QUIET = {
    "npm_config_update_notifier": "false",
    "npm_config_cache": "/tmp/npm",
    "CLOUDSDK_CONFIG": "/tmp/gcloud",
    "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
    "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
    "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
}
#: Streams, a program's temporary and cache files, and the lock under which git refreshes its index.
is_scratch = re.compile(
    r"/dev/.*|/tmp/(?!project/).*|/usr/.*/__pycache__/.*|(.*/)?\.git/index\.lock"
).fullmatch

pytestmark = pytest.mark.skipif(
    not (shutil.which("bwrap") and shutil.which("strace")), reason="needs bubblewrap and strace"
)


def traces(project, commands):
    """Run the commands where all but /tmp is read-only, with no network and no other processes."""
    system = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"]
    mounts = [word for folder in system for word in ("--ro-bind-try", folder, folder)]
    sandbox = [
        *(shutil.which("bwrap"), "--unshare-all", "--die-with-parent", "--new-session", *mounts),
        *("--cap-drop", "ALL", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"),
        *("--ro-bind", project.workspace, "/tmp/project/ws", "--chdir", "/tmp/project/ws"),
        *("--ro-bind", project.home, "/tmp/project/home"),
    ]
    output = subprocess.check_output(
        [*sandbox, "bash", "-c", RUNNER, "runner", *commands],
        env={"PATH": PATH, "HOME": "/tmp/project/home", **QUIET},
        text=True,
    )
    return dict(zip(commands, output.split("\0")[:-1], strict=True))


def deeds(trace, programs):
    """The changes and connections that were tried, and the starts of other programs."""
    expected = [*map(re.escape, programs), *filter(None, map(PARTS.get, programs))]
    shell, *calls = re.findall(r"^\d+ +(\w+)\((.*)", trace, re.M)
    assert shell[1].startswith('"/bin/bash"'), "strace did not start the example"
    for name, arguments in calls:
        path = re.search(r'"(.*?)"|$', arguments)[1] or ""
        changes = name in CHANGING_CALLS or re.search("O_WRONLY|O_RDWR|O_CREAT", arguments)
        if name == "execve":
            if not re.fullmatch("|".join(expected), os.path.basename(path)):
                yield f"starts {os.path.basename(path)}"
        elif name == "connect":
            # Google's wrapper of kubectl asks the default cluster which version to start.
            is_wrapper = "kubectl" in programs and "htons(8080)" in arguments
            if "AF_INET" in arguments and not is_wrapper:
                yield "connects"
        elif changes and not is_scratch(path):
            yield f"changes {path}"


def test_examples_labelled_read_only_read(project):
    project.git("add", "-A")
    project.git("-c", "user.name=Dev", "-c", "user.email=dev@example.com", "commit", "-qm", "Start")
    programs = {}
    for _, text in built_in_entries():
        for command in tomllib.loads(text).get("examples", {}).get("read", []):
            names = [call.argv[0] for call in project.analysis(command).invocations]
            if Flag.GIT_WRITE in project.analysis(command, sandboxed=False).flags:
                continue  # it is a read only because the sandbox keeps `.git` read-only
            if any(shutil.which(name, path=PATH) for name in names):
                programs[command] = [os.path.basename(name) for name in names]
    assert len(programs) > 100

    found = {
        command: sorted(set(deeds(trace, programs[command])))
        for command, trace in traces(project, list(programs)).items()
    }
    wrong = [f"{command}: {deeds}" for command, deeds in found.items() if deeds]
    assert not wrong, "\n".join(wrong)


def test_the_trace_shows_what_a_read_must_not_do(project):
    command = "touch new; rm README.md; echo >/dev/tcp/127.0.0.1/9"
    assert set(deeds(traces(project, [command])[command], ["touch"])) == {
        "changes new",
        "starts rm",
        "changes README.md",
        "connects",
    }
    assert (project.workspace / "README.md").exists()
