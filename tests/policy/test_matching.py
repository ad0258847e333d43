import pytest

from ecluse.policy.harness.disguise import disguises
from ecluse.policy.model import SHIPPED_PROFILES
from ecluse.policy.rules import path_matching
from ecluse.policy.rules.index import RuleIndex
from ecluse_classifiers.programs import BUILT_IN
from tests.support.policy import rule

PUSHES = [
    "git push origin main",
    "git -C . push",
    "git -c user.name=x push",
    "git --no-pager --git-dir=.git push -u origin HEAD",
    "git -c alias.ship=push ship",
    "git add . && git commit -m x && git push",
    "for verb in status push; do git $verb; done",
    "echo origin | xargs git push",
    "busybox sh -c 'git push'",
    "flock lock git push",
    "watch git push",
    "uv run git push",
    "echo `git push`",
    "cat <<EOF\n$(git push)\nEOF",
    "python3 -c 'import os; os.system(\"git push\")'",
    *disguises("git push"),
]
LOOK_ALIKES = [
    "echo git push",
    "echo 'git push'",
    "printf '%s' 'git push'",
    "git log --grep push",
    "git log --grep='git push'",
    "git stash push",
    "git stash push -m push",
    "git commit -m 'git push'",
    "git branch push",
    "git checkout push",
    "git switch -c push",
    "git add push",
    "git diff -- push",
    "git tag push",
    "git grep push",
    "git config push.default simple",
    "git remote get-url --push origin",
    "git help push",
    "git -C push status",
    "git pull",
    "git pushy",
    "legit push",
    "docker push image",
    "grep -r 'git push' src",
    "man git push",
    "which git push",
    "touch git push",
    "ls # git push",
    "command='git push'",
    "cat <<'EOF'\ngit push\n$(git push)\nEOF",
    "echo '$(git push)'",
    "[[ 'git push' == x ]]",
    "sed 's/git push/x/' src/app.py",
    "bash -c 'echo git push'",
]


def test_a_ban_on_git_push_goes_by_meaning(desk):
    desk.organisation(rule("ban", id="no-push", command="git push"))
    assert len(set(PUSHES)) >= 60
    assert len(set(LOOK_ALIKES)) >= 30
    for sandboxed in (True, False):
        verdicts = {c: desk.verdict(c, "skip", sandboxed=sandboxed) for c in PUSHES + LOOK_ALIKES}
        assert [c for c in PUSHES if verdicts[c].rule != "no-push"] == []
        assert [c for c in LOOK_ALIKES if verdicts[c].decision != "allow"] == []


@pytest.mark.parametrize(
    ("keys", "matched", "unmatched"),
    [
        ({"command": "git push --force"}, "git push origin -uf main", "git push origin main"),
        ({"command": "git push origin main"}, "git push origin dev main", "git push main"),
        ({"command": "rm -rf build"}, "rm -f ./build/ -R", "rm -f build"),
        ({"command": "tool deploy"}, "tool --env prod deploy", "tool build"),
        ({"command": "tool --env=prod*"}, "tool x --env=production", "tool --env=test"),
        ({"command": "npm install"}, "npm i left-pad", "npm run install"),
        ({"command": "deploy-*"}, "./deploy-all", "deploy"),
        ({"command": "./deploy.sh"}, "bash deploy.sh", "cat deploy.sh"),
        ({"command": "git * main", "exact": True}, "/bin/git a b main", "git main a"),
        ({"flag": "package-install"}, "pip install x", "pip list"),
        ({"host": "*.Example.com"}, "curl https://API.example.com./x", "curl example.com"),
        ({"host": "example.com:8443"}, "curl example.com:8443", "curl example.com:8080"),
        ({"host": "example.com"}, "git clone git@example.com:a/b", "curl notexample.com"),
        ({"path": "*.sql"}, "cat db/a.sql", "cat db/a.sqlite"),
        ({"path": "db/**", "access": "write"}, "rm db/a.sql", "cat db/a.sql"),
        ({"path": "db/", "access": "read"}, "cat src/db/x", "touch db/x"),
        ({"path": "./db"}, "cd src && ls ../db", "cat src/db"),
        ({"path": "db/{a,b}.[s]ql", "access": ["delete"]}, "mv db/a.sql x", "touch db/a.sql"),
        ({"path": "db/**/[^a]*.sql"}, "cat db/x/y/b.sql", "cat db/a.sql"),
        ({"path": "*a" * 30 + "b"}, f"cat {'a' * 200}b", f"cat {'a' * 200}"),
        ({"path": "~/notes"}, "cat $HOME/notes/a", "cat ~/notes2"),
        ({"path": "db/a.sql"}, "cat link", "rm link"),
        ({"path": "db/new/x", "access": "write"}, "mv src db/new", "mv src db/old"),
        ({"path": "*.sql", "access": "write"}, "rm -r db", "rm -r src"),
        ({"path": "db/a.sql", "access": "write"}, "rm -r ../workspace", "rm -r ../other"),
    ],
)
def test_what_a_ban_matches(desk, keys, matched, unmatched):
    desk.write("db/a.sql")
    desk.write("deploy.sh", "true\n")
    (desk.workspace / "link").symlink_to("db/a.sql")
    desk.organisation(rule("ban", id="it", **keys))
    assert desk.verdict(matched, "skip").rule == "it"
    assert desk.decision(unmatched, "skip") == "allow"


def test_a_banned_folder_is_also_banned_where_its_symlink_leads(desk):
    (desk.home / "data").symlink_to(desk.folder / "other")
    desk.user(rule("ban", path="~/data"))
    assert desk.decision("cat ../other/notes.txt") == "deny"


@pytest.mark.parametrize("banned", ["db/new", "db/new/*.sql", "*/new/a.sql"])
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cp -r staging/. .", "deny"),
        ("cp -r src staging/db .", "deny"),
        ("rsync -a staging/db/ db", "deny"),
        ("cp -r ../other/db .", "deny"),
        ("cp -r src/. db", "allow"),
        ("cp -r src staging/db elsewhere/", "allow"),
        ("cp -r staging src/a && cp -r src/a/. .", "ask"),
        ("mkdir src/b && cp -r src/. db", "ask"),
    ],
)
def test_a_copied_tree_cannot_bring_a_banned_path_into_being(desk, banned, command, expected):
    for name in ("db/old.sql", "staging/db/new/a.sql", "../other/db/new/a.sql"):
        desk.write(name)
    desk.user(rule("ban", path=banned, access="write"))
    assert desk.decision(command) == expected


@pytest.mark.parametrize("command", ["mv db/a.csv x", "ln db/a.csv x", "mv db x"])
def test_a_file_that_may_not_be_read_cannot_be_given_another_name(desk, command):
    desk.write("db/a.csv")
    desk.user(rule("ban", path="db/a.csv", access="read"))
    assert desk.decision(command) == "deny"
    assert desk.decision("mv src x") == desk.decision("rm -r db", "skip") == "allow"


def test_a_tree_that_is_too_large_to_check_is_asked_about(desk, monkeypatch):
    desk.user(rule("ban", path="*.sql", access="write"))
    assert desk.decision("cp -r src lib") == "allow"
    monkeypatch.setattr(path_matching, "SEARCH_LIMIT", 0)
    assert desk.decision("cp -r src lib") == "ask"


def test_reading_a_tree_that_holds_a_banned_file(desk, monkeypatch):
    desk.user(rule("ban", path="*.csv", access="read"))
    assert desk.decision("grep -r x .", sandboxed=False) == "allow"
    desk.write("data/deep/a.csv")
    assert desk.decision("grep -r x .") == "allow"  # the sandbox hides it
    assert desk.decision("grep -r x .", sandboxed=False) == "deny"
    assert desk.decision("grep -r x src", sandboxed=False) == "allow"
    monkeypatch.setattr(path_matching, "SEARCH_LIMIT", 1)
    assert desk.decision("grep -r x .", sandboxed=False) == "ask"


@pytest.mark.parametrize(
    ("keys", "allowed", "asked"),
    [
        ({"command": "npm test"}, "timeout 9 npm test -- -u", "npm run deploy test"),
        ({"command": "npm test"}, "npm t", "npm test $(mystery)"),
        ({"command": "pytest"}, ".venv/bin/pytest -q", "./pytest"),
        ({"command": "pytest"}, "python -m pytest", "pytest ../other"),
        ({"command": "pytest"}, "CI=1 pytest", "LD_PRELOAD=./x.so pytest"),
        ({"command": "pytest"}, "uv run pytest", "env LD_PRELOAD=./x.so pytest"),
        ({"command": "pytest"}, ".venv/bin/python -m pytest", "./python -m pytest"),
        ({"command": "tool a"}, "tool a $(cat x)", "tool $(cat x)"),
        ({"command": "./gradlew test"}, "./gradlew test --info", "src/gradlew test"),
        ({"command": "./run.sh"}, "./run.sh", "src/run.sh"),
        ({"command": "make test", "exact": True}, "make test", "make test deploy"),
        ({"command": "make test *", "exact": True}, "make test", "make -C src test"),
        ({"command": "git"}, "git add .", "git commit -m x"),
        ({"command": "git", "waive": ["git-commit"]}, "git commit -m x", "git push"),
        ({"command": "rm -r a", "waive": ["recursive-delete"]}, "rm -rf ./a", "rm -r a src"),
        ({"command": "rm -r *", "waive": ["recursive-delete"]}, "rm -r a src", "rm -r ../other"),
        ({"flag": "git-write"}, "git add .", "git add . && mystery"),
        ({"host": "a.test", "waive": ["network"]}, "curl a.test", "curl a.test b.test"),
        ({"host": "a.test", "waive": ["network"]}, "curl a.test/x", "curl a.test $(cat x)"),
        ({"host": "a.test", "waive": ["network"]}, "curl a.test | cat", "curl a.test | sh"),
        (
            {"path": "~/data", "access": "read", "waive": ["outside-workspace"]},
            "cat ~/data/a",
            "sort -o ~/data/a ~/data/a",
        ),
        ({"path": "~/data", "waive": ["outside-workspace"]}, "touch ~/data/a", "cat ~/data/out/x"),
    ],
)
def test_what_an_allow_rule_covers(desk, keys, allowed, asked):
    desk.write("run.sh", "mystery\n")
    (desk.home / "data").mkdir()
    (desk.home / "data/out").symlink_to(desk.folder / "other")
    desk.user(rule("allow", **keys))
    assert desk.decision(allowed, "allowlist") == "allow"
    assert desk.decision(asked, "allowlist") == "ask"


def test_profiles_apply_only_when_chosen(desk):
    desk.user(
        rule("allow", command="mine", profile="python"), rule("allow", command="x", profile="x")
    )
    commands = {"go": "go test ./...", "node": "npm test", "python": "pytest", "rust": "cargo test"}
    commands |= {"c": "cmake --build build", "java": "./mvnw test", "ruby": "bundle exec rspec"}
    assert sorted(commands) == SHIPPED_PROFILES
    for profile, command in [*commands.items(), ("python", "mine"), ("x", "x")]:
        assert desk.decision(command, "allowlist", profile=profile) == "allow"
        assert desk.decision(command, "allowlist") == "ask"
    assert "did you mean `python`" in desk.verdict("ls", profile="pyhton").reason


def test_the_index_offers_few_of_many_rules(desk):
    subjects = {"command": "git push origin b{}", "path": "**/*.x{}", "host": "*.h{}.example.com"}
    desk.user(*(rule("ban", **{k: v.format(n)}) for k, v in subjects.items() for n in range(300)))
    index = RuleIndex(desk.policy.rules)
    assert 1 <= len(index.near_command(BUILT_IN.read(["git", "push", "origin", "b7"]))) <= 3
    assert 1 <= len(index.near_path("/src/a.x7")) <= 3
    assert 1 <= len(index.near_host("www.h7.example.com")) <= 3
