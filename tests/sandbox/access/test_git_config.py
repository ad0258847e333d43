import pytest

from ecluse.grants.git.config import GitConfig, record_branch_keys

OLD = '[core]\n\tbare = false\n[remote "origin"]\n\turl = /x\n[branch "a"]\n\tremote = /y\n'


def test_the_public_copy_has_the_identity_and_no_login(scene):
    scene.write("home/work.inc", '[user]\n\temail = "a\\"b@example.com"\n')
    scene.write(
        "home/.gitconfig",
        f'[user]\nname = Ann\n[includeIf "gitdir:{scene.workspace}/"]\npath = work.inc\n'
        "[pull]\nrebase\n[credential]\nhelper = store\n[github]\ntoken = hunter2\n"
        '[url "https://hunter2@a.example/"]\ninsteadOf = https://a.example/\n'
        '[http "https://b.example"]\nextraHeader = X-Key: hunter2\n',
    )
    scene.git("init", "-q")
    config = GitConfig(scene.user())
    copy = scene.write("copy", config.public_text())
    listed = scene.git("config", "-f", copy, "--list").splitlines()
    assert listed == ["user.name=Ann", 'user.email=a"b@example.com', "pull.rebase=true"]
    assert config.logins_for({"b.example"}) == [
        ("http.https://b.example.extraheader", "X-Key: hunter2")
    ]


def test_rewritten_urls(scene):
    scene.write(
        "home/.gitconfig",
        '[url "https://a.example/"]\ninsteadOf = a:\n[url "git@a.example:"]\npushInsteadOf = a:\n',
    )
    config = GitConfig(scene.user())
    assert config.rewritten("a:x", push=False) == "https://a.example/x"
    assert config.rewritten("a:x", push=True) == "git@a.example:x"


@pytest.mark.parametrize(
    "new",
    [
        OLD + '[branch "b.c"]\n\tremote = origin\n\tmerge = refs/heads/b.c\n',
        OLD.replace('"a"', '"renamed"'),
        OLD.partition("[branch")[0],
    ],
)
def test_branch_keys_are_recorded_in_place(scene, new):
    config, lock = scene.write("config", OLD), scene.write("config.lock", new)
    inode = config.stat().st_ino
    assert record_branch_keys(str(config), config.with_name("config.lock").read_bytes())
    assert (config.read_text(), config.stat().st_ino, lock.exists()) == (new, inode, False)


@pytest.mark.parametrize(
    "new",
    [
        OLD + "[core]\n\tfsmonitor = true\n",
        OLD + "[include]\n\tpath = ../more\n",
        OLD + '[branch "b"]\n\tremote = https://other.example/x\n',
        OLD + '[branch "b"]\n\tmergeOptions = -s mine\n',
        OLD.replace("/x", "/z"),
        OLD + "[broken",
        "",
    ],
)
def test_nothing_else_is(scene, new):
    config = scene.write("config", OLD)
    scene.write("config.lock", new)
    assert not record_branch_keys(str(config), config.with_name("config.lock").read_bytes())
    assert config.read_text() == OLD
