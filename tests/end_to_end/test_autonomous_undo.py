"""Whatever `autonomous` runs unasked in the workspace is wholly undone.

The oracle is a full scan, git's own folder included. ECLUSE_SEEDS gives more seeds than the usual.
"""

import os
import random
import stat
import subprocess

import pytest

from ecluse.client import collect

SEEDS = range(int(os.environ.get("ECLUSE_SEEDS", "2")))
_STEPS = 14
_START = """
git init -qb main . && git config user.name D && git config user.email d@example.com
git config core.editor true
mkdir -p src/deep docs data build node_modules/a
for name in src/a.py src/b.py src/deep/c.py docs/d.md; do seq 9 > $name; done
printf '.env\\nbuild/\\ndata/\\nnode_modules/\\n' > .gitignore
printf '#!/bin/sh\\ndate +%%N >> src/a.py; rm -f docs/*\\n' > tool.sh; chmod +x tool.sh
ln -s src/a.py link
git add -A && git commit -qm one && git tag v1 && git branch old
git switch -qc feature && echo f >> src/a.py && git commit -qam two
echo f >> src/b.py && git commit -qam three
git switch -q main && echo m >> docs/d.md && git commit -qam four
git switch -q {branch} && echo stashed >> src/deep/c.py && git stash -q
echo staged >> docs/d.md && git add docs && echo unstaged >> src/b.py && echo mine > untracked.txt
echo KEY=1 > .env; echo rows > data/only.db; echo object > build/a.o; echo js > node_modules/a/a.js
"""
_WORDS = {
    "file": ["src/a.py", "src/b.py", "src/deep/c.py", "docs/d.md", "untracked.txt", "data/only.db"],
    "folder": ["src", "src/deep", "docs", "data", "build"],
    "branch": ["main", "feature", "old"],
    "commit": ["HEAD~1", "v1", "feature", "main"],
}
_COMMANDS = """
echo {n} >> {file} && git add -A && git commit -m {n}
./tool.sh; git commit -am {n}
git commit --amend -am {n}
git rebase --autostash {branch}
git rebase --autostash -f --onto v1 HEAD~1
git rebase --abort
git merge --autostash --no-ff {branch}
git cherry-pick {commit}
git revert --no-edit HEAD
git reset --hard {commit}
git reset {commit}
git checkout -- .
git checkout -f {branch}
git restore --source {commit} -SW {folder}
git switch -C new{n}
git branch -D {branch}
git tag -f v1
git stash -u
git stash pop
git stash clear
git clean -fd
git clean -fdx {folder}
git rm -rf {folder}
git update-ref -d refs/heads/{branch}
git reflog expire --expire=now --all && git gc --prune=now
git pack-refs --all && git repack -ad
rm -rf {folder}
rm -rf {folder} && mkdir -p {folder} && echo {n} > {folder}/new
find . -name '*.py' -delete
truncate -s0 src/*.py
mv {folder} moved{n} && chmod -R go-r moved{n}
perl -e 'unlink glob "{folder}/*"; symlink "x", "l{n}"' && git add -A
""".strip().splitlines()


def scan(*roots):
    found = {}
    for path in (each for root in roots for each in root.rglob("*")):
        mode = path.lstat().st_mode
        body = os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()
        found[str(path)] = stat.filemode(mode), body
    return found


def differences(before, after):
    """An undo leaves git's new objects, which nothing names and a person's commit may share."""
    paths = before.keys() | {path for path in after if "/.git/objects/" not in path}
    return " ".join(sorted(path for path in paths if before.get(path) != after.get(path)))


@pytest.mark.parametrize("seed", SEEDS)
def test_each_command_and_then_the_whole_session_is_taken_back(daemon, seed):
    chance, main = random.Random(seed), daemon.workspace
    start = _START.format(branch=chance.choice(["main", "feature"]))
    if is_linked := seed % 2:  # then git's folder lies outside the workspace
        start += "git worktree add -qb linked ../linked feature; cp -r data build ../linked"
    subprocess.run(["bash", "-ec", start], cwd=main, env=daemon.environment, check=True)
    roots = [main, main.parent / "linked"] if is_linked else [main]
    session = daemon.open("autonomous", workspace=str(roots[-1]), only_if_attended=True)
    first, changed = scan(*roots), 0
    for number, form in enumerate(chance.sample(_COMMANDS, _STEPS)):
        command = form.format(n=number, **{key: chance.choice(_WORDS[key]) for key in _WORDS})
        before = scan(*roots)
        done = collect(daemon.agent.execute(session, command))
        assert done.outcome, (command, done.verdict.reason)
        if scan(*roots) != before:
            changed += 1
            undone = daemon.approver.undo(session, done.operation_id)
            assert (undone.refused, differences(before, scan(*roots))) == ((), ""), command
            collect(daemon.agent.execute(session, command))  # the next one starts from there
    assert changed > _STEPS // 3
    assert daemon.approver.undo(session).refused == ()
    assert differences(first, scan(*roots)) == ""
