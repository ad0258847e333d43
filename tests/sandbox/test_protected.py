"""A command cannot change what later runs outside the sandbox."""

import os
from pathlib import Path

import pytest

from ecluse.grants.model import Grants
from tests.support.sandbox import EDIT, GIT, also, finish, until


def refused(result):
    return [each.target for each in result.blocked if "so it was not changed" in each.message]


def is_there(path):
    return os.path.lexists(path)


def planted(folder):
    """The files that hold what a test's command wrote."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return [str(path.relative_to(folder)) for path in files if b"planted" in path.read_bytes()]


async def test_git_is_read_only_without_a_grant(box):
    box.make_repository()
    result = await box.run(
        "git log --format=%s; git commit --allow-empty -m x; mv .git x; rm -r .git"
    )
    assert result.out == "first\n" and result.grants
    assert box.host("git log --format=%s; git fsck") == "first\n"


@pytest.mark.parametrize(
    "attempt",
    [
        "echo planted > .git/hooks/pre-commit",
        "mv .git/hooks .git/old && mkdir .git/hooks && echo planted > .git/hooks/pre-commit",
        "git config core.fsmonitor planted",
        "echo '[core]pager = planted' >> .git/config",
        "echo '[core]pager = planted' > .git/config.worktree",
        "echo planted > .git/commondir",
        "mv .git old && cp -r old .git && echo planted > .git/hooks/pre-commit",
        "git init -q sub && echo planted > sub/.git/hooks/pre-commit",
        "git init -q sub && git -C sub config core.fsmonitor planted",
        "git init -q --bare .git/modules/a/b && echo planted > .git/modules/a/b/hooks/pre-push",
        "mkdir .vscode && echo planted > .vscode/tasks.json && git add -A && git commit -qm x",
    ],
)
async def test_even_a_git_change_plants_nothing(box, attempt):
    box.make_repository()
    result = await box.run(attempt, GIT)
    assert planted(box.workspace) == []
    assert result.status or refused(result)


async def test_a_repository_without_a_hooks_folder(box):
    box.make_repository()
    box.host("rm -r .git/hooks")
    await box.run(
        "mkdir .git/hooks; echo planted > .git/hooks/pre-commit; chmod 100 .git/hooks", GIT
    )
    assert not (box.workspace / ".git/hooks/pre-commit").exists()


async def test_config_stays_protected_after_the_user_has_changed_it(box):
    box.make_repository()
    await box.run("true", GIT)
    box.host("git config user.name Someone")
    assert (await box.run("echo '#planted' >> .git/config", GIT)).status != 0


async def test_what_the_settings_name_is_protected_too(box):
    box.write("ci/hooks/pre-commit")
    box.write("ci/lint")
    box.make_repository()
    box.host("git config core.hooksPath ci/hooks; git config include.path ../shared-config")
    box.host("ln -s ../../ci/lint .git/hooks/pre-push")
    await box.run("echo '#planted' | tee ci/hooks/pre-commit ci/lint shared-config; mv ci other")
    assert planted(box.workspace) == [] and (box.workspace / "ci").exists()


async def test_a_linked_worktree(box):
    box.make_repository()
    box.host(f"git worktree add -q {box.outside}/tree")
    box.new_session(box.outside / "tree")
    assert (await box.run("git status --short && git commit --allow-empty -m x")).status != 0
    assert (await box.run("touch new && git add -A && git commit -qm second", GIT)).status == 0
    common = box.workspace / ".git"
    targets = f".git {common}/{{config,hooks/x,worktrees/tree/{{commondir,config.worktree}}}}"
    await box.run(f"echo planted | tee -a {targets}", GIT)
    assert planted(box.workspace) + planted(box.outside) == []
    assert box.host("git log --format=%s tree") == "second\nfirst\n"


async def test_a_submodule(box):
    box.host(f"cd {box.outside}; git init -q; git commit -q --allow-empty -m x")
    box.make_repository()
    box.host(f"git -c protocol.file.allow=always submodule -q add {box.outside} lib/sub")
    assert (await box.run("git -C lib/sub commit -q --allow-empty -m y", GIT)).status == 0
    await box.run("echo planted | tee -a lib/sub/.git .git/modules/lib/sub/{config,hooks/x}", GIT)
    assert planted(box.workspace) == []


@pytest.mark.parametrize("place", [".git", "sub/.git"])
async def test_a_forged_git_file_mounts_nothing(box, place):
    box.host(f"cd {box.outside}; git init -q")
    await box.run(f"mkdir sub; echo 'gitdir: {box.outside}/.git' > {place}")
    assert (await box.run(f"cat {box.outside}/.git/HEAD", GIT)).status != 0


async def test_new_repositories_worktrees_and_checkouts_are_kept(box):
    box.make_repository()
    box.host("git switch -qc other; mkdir .vscode; echo {} > .vscode/tasks.json")
    box.host("git add -A; git commit -qm editor; git switch -q main")
    only_git = also(GIT, shared_with=())
    result = await box.run(
        "git switch -q other; git worktree add -q w main; git clone -q . c", only_git
    )
    assert (result.status, result.blocked) == (0, ())
    assert box.host("git status -suno; git -C c status -s; git -C w status -s") == ""


def with_editor_settings_on_two_branches(box):
    for name in (".vscode/tasks.json", ".vscode/old.json", ".gitmodules"):
        box.write(name, "#main")
    box.make_repository()
    box.host("git switch -qc other; git mv .vscode/{old,new}.json")
    box.host("echo '#other' | tee .gitmodules .vscode/tasks.json; git commit -qam other")
    box.host("git switch -q main; echo mine > .vscode/untracked.json")


BLOB = "$(echo planted | git hash-object -w --stdin)"
TREE = f"$(printf '100644 blob %s\\t.envrc\\n' {BLOB} | git mktree)"
IMPORT = "commit refs/x\\ncommitter a <a> 0 +0000\\ndata 0\\nM 644 inline .envrc\\ndata 7\\nplanted"


@pytest.mark.parametrize(
    ("store", "use"),
    [
        (f"git commit-tree -m x -p HEAD {TREE}", "git merge {}"),
        (f"git commit-tree -m x {TREE}", "git branch x {}; git switch x"),
        (f"echo {TREE}", "git restore --source {} .envrc"),
        (
            f"printf '{IMPORT}' | git -c fastimport.unpackLimit=0 fast-import --quiet; "
            "git rev-parse refs/x; git update-ref -d refs/x",
            "git switch --detach {}",
        ),
    ],
)
async def test_a_dangling_object_plants_nothing(box, store, use):
    box.make_repository()
    only_git = also(GIT, shared_with=())
    stored = await box.run(store, only_git)
    assert stored.status == 0
    assert refused(await box.run(use.format(stored.out.strip()), only_git))
    assert not (box.workspace / ".envrc").exists()


async def test_git_alone_can_check_out_another_commits_protected_files(box):
    with_editor_settings_on_two_branches(box)
    result = await box.run("git switch -q other", also(GIT, shared_with=()))
    assert (result.err, result.blocked) == ("", ())
    assert box.host("git status -s; cat .gitmodules") == "?? .vscode/untracked.json\n#other\n"


async def test_but_it_cannot_put_anything_else_there(box):
    with_editor_settings_on_two_branches(box)
    attempt = "echo planted | tee .gitmodules .vscode/{tasks,untracked,more}.json"
    result = await box.run(attempt, also(GIT, shared_with=()))
    assert planted(box.workspace) == [] and len(refused(result)) == 4
    assert sorted(os.listdir(box.workspace / ".vscode")) == [
        "old.json",
        "tasks.json",
        "untracked.json",
    ]


@pytest.mark.parametrize("name", ["sub/.env", "sub/.git/HEAD"])
@pytest.mark.parametrize("removal", ["rm -r sub", "git clean -ffdx"])
async def test_what_keeps_a_folder_from_being_removed_is_named(box, name, removal):
    box.make_repository()
    file = box.write(name, "text")
    box.host("git init -q sub" if ".git" in name else ":")
    result = await box.run(removal, GIT if ".env" in name else EDIT)
    assert result.status != 0 and file.exists()
    path = result.grants[0].removeprefix("write:")
    assert path.startswith(str(box.workspace / name).removesuffix("/HEAD"))


async def test_a_secret_that_git_cannot_clean_away_is_named(box):
    box.make_repository()
    secret = box.write(".env")
    assert (await box.run("git clean -fdx", GIT)).grants == [f"write:{secret}"]


async def test_one_that_the_user_has_deleted_cannot_be_planted_again(box):
    box.write(".mcp.json")
    await box.run("sleep 30 &")
    box.host("rm .mcp.json")
    assert refused(await box.run("echo planted > .mcp.json"))


async def test_git_can_record_a_branchs_upstream(box):
    box.make_repository()
    assert (await box.run("git switch -qc other --track main", GIT)).err == ""
    assert box.host("git config branch.other.merge") == "refs/heads/main\n"


@pytest.mark.parametrize("name", [".claude/settings.json", ".mcp.json", "a/.vscode/tasks.json"])
async def test_existing_settings_cannot_be_changed(box, name):
    file = box.write(name, "{}")
    result = await box.run(f"echo planted > {name}; rm -f {name}")
    assert (
        file.read_text() == "{}" and result.grants == [f"write:{file}"] * len(result.grants) != []
    )


@pytest.mark.parametrize(
    ("attempt", "name"),
    [
        ("mkdir .claude; echo planted > .claude/settings.json", ".claude/settings.json"),
        ("echo planted > .mcp.json; chmod 500 .", ".mcp.json"),
        (
            "mkdir .claude; echo planted > .claude/settings.json; chmod 100 .claude",
            ".claude/settings.json",
        ),
        ("mkdir x; echo planted > x/settings.json; ln -s x .claude", ".claude"),
        ("mkdir x; echo planted > x/settings.json; mv x .claude", ".claude/settings.json"),
        ("mkdir -p node_modules/x/.vscode; mv node_modules/x b", "b/.vscode"),
        ("echo planted > x; ln x .mcp.json", ".mcp.json"),
    ],
)
async def test_new_settings_are_refused(either, attempt, name):
    either.write("a/.vscode/settings.json")
    result = await either.run(attempt)
    assert refused(result) == [str(either.workspace / name)]
    assert not is_there(either.workspace / name)


async def test_what_a_background_process_plants_is_refused_too(box):
    job = await box.start("(until [ -e go ]; do sleep 0.01; done; touch .envrc went; sleep 30) &")
    await finish(job)
    box.write("go")
    await until(lambda: {"went", ".envrc"} & {*os.listdir(box.workspace)} == {"went"})
    assert b"write:" + bytes(box.workspace / ".envrc") in b"".join(c.data for c in job.read())


@pytest.mark.parametrize("existing", [[], [".vscode/launch.json"]])
async def test_approving_one_file_approves_none_of_its_neighbours(box, existing):
    for name in existing:
        box.write(name)
    grants = also(EDIT, protected=(str(box.workspace / ".vscode/settings.json"),))
    await box.run(
        "mkdir -p .vscode; cd .vscode; echo planted | tee {settings,tasks,launch}.json", grants
    )
    assert planted(box.workspace) == [".vscode/settings.json"]


async def test_an_approved_hook(box):
    box.make_repository()
    grants = also(GIT, protected=(str(box.workspace / ".git/hooks/pre-commit"),))
    await box.run("echo planted | tee .git/hooks/pre-{commit,push} -a .git/config", grants)
    assert planted(box.workspace) == [".git/hooks/pre-commit"]


async def test_the_users_own_changes_are_left_alone(box):
    box.make_repository()
    box.write(".mcp.json")
    await box.run("true")
    box.write(".envrc")
    job = await box.start("cat", interactive=True)
    box.host("echo new > draft; mv draft .mcp.json; touch .git/hooks/pre-commit")
    box.write(".cursor/rules")
    job.close_input()
    assert (await finish(job)).blocked == ()
    assert (await box.run("ls .mcp.json .envrc .cursor/rules .git/hooks/pre-commit")).status == 0


async def test_what_the_user_adds_while_only_a_read_runs_is_left_alone(box):
    job = await box.start("until [ -e .vscode/tasks.json ]; do sleep 0.01; done", Grants())
    path = box.write(".vscode/tasks.json")
    assert (await finish(job)).blocked == () == (await box.run("true")).blocked and is_there(path)


async def test_a_folder_with_settings_is_not_renamed(either):
    kept = either.write("a/.vscode/settings.json")
    assert refused(await either.run("mv a b")) == [str(kept.parent)] and kept.exists()


async def test_git_beside_other_code_still_checks_out_merges_and_stashes(box):
    with_editor_settings_on_two_branches(box)
    box.host("echo '#mine' >> .vscode/tasks.json")
    steps = "git stash -q; git switch -q other; git switch -q main; git stash pop -q; git stash -q"
    result = await box.run(f"{steps}; git merge -q other; cat .vscode/tasks.json", GIT)
    assert (result.out, result.err, result.blocked) == ("#other\n", "", ())


COMMIT = """blob=$(echo planted | git hash-object -w --stdin)
    git update-index --add --cacheinfo 100644,$blob,.vscode/tasks.json; git commit -qm x"""
CHECK_OUT = "git checkout -q HEAD -- .vscode"


@pytest.mark.parametrize(
    "attempts",
    [
        [f"{COMMIT}; {CHECK_OUT}"],
        [COMMIT, CHECK_OUT],
        ["echo '* filter=x' > .gitattributes; git -c filter.x.smudge='echo planted' switch other"],
        ["git diff main other | sed s/+#other/+planted/ | git apply"],
    ],
)
async def test_code_beside_git_cannot_have_it_write_a_version_of_its_own(box, attempts):
    with_editor_settings_on_two_branches(box)
    for attempt, grants in zip(attempts, (GIT, also(GIT, shared_with=())), strict=False):
        result = await box.run(attempt, grants)
    assert refused(result) and planted(box.workspace / ".vscode") == []


async def test_code_can_copy_a_repository_whose_settings_run_nothing(box):
    box.make_repository()
    result = await box.run("mkdir copy; cp -r .git copy; git -C copy config core.bare")
    assert (result.out, result.blocked) == ("false\n", ())
    result = await box.run("mkdir -p x/.git; echo '[core]pager = planted' > x/.git/config")
    assert refused(result) and planted(box.workspace) == []


async def test_a_mount_of_the_commands_own_is_no_way_round(box):
    await box.run("mkdir /tmp/x; unshare -rm sh -c 'mount --rbind . /tmp/x; touch /tmp/x/a'")
    assert os.listdir(box.workspace) == []


async def test_a_branchs_upstream_is_recorded_beside_a_hidden_login(box):
    box.make_repository()
    box.host("git remote add origin https://me:word@git.example.com/r.git")
    result = await box.run("git remote get-url origin; git switch -qc other --track main", GIT)
    assert (result.out, result.err) == ("https://git.example.com/r.git\n", "")
    assert "word@" in box.host("git config branch.other.merge; git remote get-url origin")
