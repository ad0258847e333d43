"""Random git work, done bare in one copy of a project and through Ecluse in another.

The secrets stay ignored, since `git add -A` is meant to differ by leaving out any that is not.
`GIT_SEEDS=20 pytest tests/real_work/git/test_git_differential.py` tries more sequences.
"""

import os
import random
import subprocess

import pytest

from tests.support.servers import need

STEPS = 40
SEEDS = range(*map(int, os.environ.get("GIT_SEEDS", "1").split("-")))

SET_UP = """
git init -q lib; git -C lib commit -q --allow-empty -m lib; git clone -q lib lib2
git init -q --bare remote.git; git init -q project; cd project
git lfs install --local; git lfs track '*.bin'
mkdir .vscode src; echo '{}' > .vscode/settings.json; echo 'repos: []' > .pre-commit-config.yaml
printf '.env\\n.wt/\\nbuild/\\n' > .gitignore; echo one > a.bin; seq 9 > a.txt; seq 5 > src/b.txt
git submodule -q add ../lib lib; git add -A; git commit -qm first
git remote add origin ../remote.git; git push -qu origin main
git switch -qc other; echo '{"other": 1}' > .vscode/settings.json; echo other > a.bin
echo '{}' > .mcp.json; git rm -q .pre-commit-config.yaml; git add -A; git commit -qm other
git switch -qc third main; git rm -qr .vscode; echo 0 >> src/b.txt; git commit -qam third
git switch -q main; git worktree add -q ../beside; git worktree add -q .wt/inner
printf '#!/bin/sh\\necho "Checked: yes" >> "$1"\\n' > .git/hooks/commit-msg
printf '#!/bin/sh\\n! git grep -q --cached FORBIDDEN\\n' > .git/hooks/pre-commit
chmod +x .git/hooks/*; echo TOKEN=hunter2 > .env; echo .env >> .git/info/exclude
"""
#: What a person does in an editor between commands.
EDITS = [
    *["echo {n} >> a.txt", "echo {n} > a.bin", "mkdir -p src; echo {n} > src/new{n}.txt"] * 2,
    "mkdir -p .vscode; echo '[{n}]' > .vscode/settings.json",
    "echo '# {n}' >> .pre-commit-config.yaml",
    "echo TOKEN=hunter{n} > .env",
    "mkdir -p build/.vscode; echo {n} > build/.env; echo {n} > build/.vscode/tasks.json",
    "mkdir -p .idea; echo {n} > .idea/workspace.xml",
    "rm -rf ../beside",
]
COMMANDS = [
    *["git add -A", "git commit -qam {n}", "git add -A && git commit -qm {n}"] * 2,
    *["git switch -q {branch}", "git stash -q", "git stash pop -q"] * 2,
    "git status --short",
    "git diff --stat",
    "git commit -q --amend -m {n}",
    "git switch -qc topic{n}",
    "git switch -q {branch} && python3 -c 'print(sorted(__import__(\"os\").listdir()))'",
    "git checkout -qf {branch}",
    "git checkout -q {branch} -- {file}",
    "git stash -qu",
    "git restore {file}",
    "git restore --staged .",
    "git restore -s {branch} .",
    "git merge -q --no-edit {branch} || git merge --abort",
    "git merge -q --no-edit {branch}",
    "git rebase -q {branch} || git rebase --abort",
    "git cherry-pick {branch} || git cherry-pick --abort",
    "git revert --no-edit HEAD",
    "git reset -q --hard",
    "git reset -q --hard {branch}",
    "git reset -q HEAD~1",
    "git clean -qfd",
    "git clean -qfdx",
    "git rm -qf {file}",
    "git mv a.txt moved.txt",
    "git tag v{n}",
    "git branch -m renamed{n} && git branch -m {branch}",
    "git push -qu origin HEAD",
    "git fetch -q",
    "git pull -q --rebase --autostash origin main",
    "git gc -q",
    "git worktree add -q {place} -b tree{n}",
    "git worktree remove --force {place}",
    "git worktree move {place} {other_place}",
    "git worktree prune",
    "git -C ../beside commit -q --allow-empty -m {n}",
    "git -C .wt/inner commit -q --allow-empty -m {n}",
    "git submodule set-url lib ../{library}",
    "git submodule -q update --init",
    "git submodule -q sync",
    "git submodule -q deinit -f lib",
    "git -C lib commit -q --allow-empty -m {n}",
    "git lfs track '*.dat{n}'",
    "git lfs ls-files",
]
CHOICES = {
    "branch": ["main", "other", "third"],
    "file": ["a.txt", "a.bin", ".vscode/settings.json", ".pre-commit-config.yaml"],
    "place": ["../beside", ".wt/inner", "../more"],
    "other_place": ["../more", "../beside", ".wt/inner"],
    "library": ["lib", "lib2"],
}
STATE = """
git status --porcelain=2 --branch; git ls-files --stage; git for-each-ref; git stash list
git worktree list --porcelain; git config --local --list; git -C ../remote.git for-each-ref
ls -d .git/{*HEAD,rebase-*,*.lock,worktrees/*,modules/*/config} 2>/dev/null
"""


class Copy:
    def __init__(self, work, name):
        self.root = work.root / name
        self.project = self.root / "project"
        self.environment = work.environment
        self.root.mkdir()
        work.on_host(SET_UP, self.root)

    def bare(self, command, **variables):
        options = {"cwd": self.project, "env": self.environment | variables, "text": True}
        return subprocess.run(["bash", "-c", command], stdout=-1, stderr=-2, stdin=-3, **options)

    def state(self):
        found = self.bare(STATE, GIT_OPTIONAL_LOCKS="0").stdout.splitlines()
        for folder, folders, files in os.walk(self.root):
            folders[:] = [name for name in folders if not name.endswith(".git")]
            for path in (os.path.join(folder, name) for name in folders + files):
                text = "" if os.path.isdir(path) else open(path).read()  # noqa: SIM115
                found.append(f"{path} {os.lstat(path).st_mode:o} {text!r}")
        return {line.replace(str(self.root), "") for line in found}


@pytest.mark.parametrize("seed", SEEDS)
def test_git_does_the_same_through_ecluse(work, seed):
    need("git-lfs")
    date = "2020-01-01T00:00:00Z"
    work.environment |= {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    work.on_host("git config --global protocol.file.allow always; git lfs install --skip-repo")
    bare, boxed = Copy(work, "bare"), Copy(work, "boxed")
    work.workspace = boxed.project
    chance, done = random.Random(seed), []
    for number in range(STEPS):
        words = {name: chance.choice(values) for name, values in CHOICES.items()} | {"n": number}
        if chance.random() < 0.6:
            done.append(chance.choice(EDITS).format(**words))
            for copy in (bare, boxed):
                copy.bare(done[-1])
        done.append(chance.choice(COMMANDS).format(**words))
        print(done[-1])  # for a step that raises
        expected, result = bare.bare(done[-1]), work.attempt(done[-1])
        wanted, found = bare.state(), boxed.state()
        story = "\n".join([*done, "bare:", expected.stdout, "Ecluse:", result.output])
        differences = {"lacks": sorted(wanted - found), "has": sorted(found - wanted)}
        assert wanted == found, f"{story}\n{result.blocked}\n{differences}"
        assert result.status == expected.returncode, f"{story}\n{result.blocked}"
