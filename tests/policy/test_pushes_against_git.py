"""Real pushes to a bare repository, under random refspecs and settings.

Every branch that changes there must have been among the targets. ECLUSE_PUSHES sets how many.
"""

import os
import random
import shlex
import shutil
import subprocess

from ecluse.policy.rules.patterns import glob_fits
from ecluse.policy.targets.context import TargetContext
from ecluse.policy.targets.resolving import resolve
from ecluse_classifiers import analyse

PUSHES = int(os.environ.get("ECLUSE_PUSHES", "60"))
LOCAL = ["main", "dev", "feature/x", "release/1"]
REMOTE = ["main", "dev", "release/1", "release/2", "old"]
NAMES = [*LOCAL, "release/2", "old", "new"]


class Repositories:
    def __init__(self, desk):
        self.desk, self.bare = desk, desk.folder / "remote.git"
        self.git("init -b main", "commit --allow-empty -m one", f"init --bare {self.bare}")
        self.git(f"remote add origin {self.bare}", f"remote add fork {self.bare}")
        self.git("push origin " + " ".join(f"main:refs/heads/{name}" for name in REMOTE))
        self.git("commit --allow-empty -m two", "tag v1", *(f"branch {b}" for b in LOCAL[1:]))
        self.git("symbolic-ref refs/heads/alias refs/heads/dev")
        self.config = (desk.workspace / ".git/config").read_text()
        shutil.copytree(self.bare / "refs", desk.folder / "refs")

    def git(self, *commands):
        for command in commands:
            self.run(["git", *command.split()]).check_returncode()

    def run(self, words):
        environment = {"HOME": str(self.desk.home), "PATH": os.environ["PATH"]}
        for role in ("AUTHOR", "COMMITTER"):
            environment |= {f"GIT_{role}_NAME": "t", f"GIT_{role}_EMAIL": "t@example.com"}
        return subprocess.run(words, cwd=self.desk.workspace, env=environment, capture_output=True)

    def reset(self, branch, settings):
        shutil.rmtree(self.bare / "refs")
        shutil.copytree(self.desk.folder / "refs", self.bare / "refs")
        sections = ""
        for key, value in settings:
            section, *middle, name = key.split(".")
            sections += f"[{section}{''.join(f' {chr(34)}{m}{chr(34)}' for m in middle)}]\n"
            sections += f"{name} = {value}\n"
        for name, text in (
            ("config", self.config + sections),
            ("HEAD", f"ref: refs/heads/{branch}"),
        ):
            self.desk.write(".git/draft", text).rename(self.desk.workspace / ".git" / name)

    def branches(self):
        files = (path for path in (self.bare / "refs/heads").rglob("*") if path.is_file())
        return {str(path.relative_to(self.bare)): path.read_text() for path in files}


def spelt(rng, names):
    return rng.choice(["", "", "", "heads/", "refs/heads/"]) + rng.choice(names)


def refspec(rng):
    source = rng.choice([spelt(rng, [*LOCAL, "alias"]), spelt(rng, LOCAL), "HEAD", "@", "v1"])
    globs = [
        "refs/heads/*",
        "refs/heads/*:refs/heads/*",
        "refs/heads/f*:refs/heads/rel*",
        "*:*",
        ":",
    ]
    forms = [source, source, f"{source}:{spelt(rng, NAMES)}", f":{spelt(rng, REMOTE)}"]
    return rng.choice(["", "", "+"]) + rng.choice([*forms, *forms, rng.choice(globs)])


def setting(rng):
    remote, branch = rng.choice(["origin", "fork"]), rng.choice(LOCAL)
    default = rng.choice(["upstream", "tracking", "upstream", "current", "matching", "simple"])
    tracking = [(f"branch.{b}.merge", f"refs/heads/{rng.choice(NAMES)}") for b in LOCAL]
    tracking += [(f"branch.{b}.remote", remote) for b in LOCAL]
    mapping = f"refs/heads/{branch}:{spelt(rng, NAMES)}"
    return rng.choice(
        [
            [("push.default", default)],
            [("push.default", default), *tracking],
            [(f"remote.{remote}.push", rng.choice([refspec(rng), mapping]))],
            [(f"remote.{remote}.mirror", rng.choice(["true", "false", "false"]))],
            [(rng.choice(["remote.pushDefault", f"branch.{branch}.pushRemote"]), remote)],
            [("push.autoSetupRemote", "true")],
        ]
    )


def scenario(rng):
    settings = [each for _ in range(rng.randrange(4)) for each in setting(rng)]
    given = setting(rng) if rng.random() < 0.3 else []
    words = ["git", *(word for key, value in given for word in ("-c", f"{key}={value}")), "push"]
    options = ["--all", "--mirror", "--delete", "--prune", "--tags", "-u", "-f", "--repo=fork"]
    words += rng.sample(options, rng.choice([0, 0, 1]))
    if rng.random() < 0.75:
        words += [rng.choice(["origin", "fork"]), *(refspec(rng) for _ in range(rng.randrange(3)))]
    return rng.choice(LOCAL), settings, words


def test_every_branch_that_a_push_changes_is_a_target(desk):
    repositories, changing, exact = Repositories(desk), 0, 0
    for seed in range(PUSHES):
        branch, settings, words = scenario(random.Random(seed))
        repositories.reset(branch, settings)
        context = desk.policy.context(desk.situation())
        analysis = analyse(shlex.join(words), context)
        targets = resolve(TargetContext(analysis.invocations[0], analysis, context)).targets
        before = repositories.branches()
        repositories.run(words)
        changed = {name for name, _ in before.items() ^ repositories.branches().items()}
        missed = {name for name in changed if not any(glob_fits(t, name) for t in targets.sure)}
        assert not missed and not targets.doubt, (seed, branch, settings, words, targets)
        changing += bool(changed)
        exact += bool(changed) and changed == {*targets.sure}
    print(f"{PUSHES} pushes, {changing} changed a branch, {exact} with just those as targets")
    assert changing > PUSHES / 2 and exact > changing / 3
