"""From real commands, through the real classifier."""

import pytest

from ecluse.grants.derive import grants_for
from ecluse.grants.extra import GrantError, analyse_extra
from ecluse.grants.model import Grants, PathGrant, Reach
from ecluse_classifiers.analysis import Analysis, Finding, Flag, Resource, Use


@pytest.mark.parametrize(
    ("command", "writes"),
    [("ls", False), ("cat a | wc -l", False), ("touch a", True), ("make", True), ("mystery", True)],
)
def test_an_ordinary_command_gets_at_most_the_workspace(scene, command, writes):
    assert scene.grants(command) == Grants(write_workspace=writes)


@pytest.mark.parametrize(
    ("command", "name", "reach"),
    [
        ("ls ../outside", "", Reach.LIST),
        ("ls ../outside && make", "", Reach.READ),
        ("cat ../outside/old", "old", Reach.READ),
        ("make >> ../outside/old", "old", Reach.WRITE),
        ("sed -i s/a/b/ ../outside/old", "old", Reach.ENTRY),
        ("cat ../outside/old; rm ../outside/old", "old", Reach.ENTRY),
        ("mkdir -p ../outside/new/deep", "new", Reach.ENTRY),
        ("make > ../outside/new", "new", Reach.STAGED),
        ("rm ../outside/old && make", "old", Reach.STAGED),
    ],
)
def test_outside_paths(scene, command, name, reach):
    scene.write("outside/old")
    assert scene.grants(command).paths == (PathGrant(str(scene.outside / name), reach),)


def test_only_a_person_makes_another_project_writable(scene):
    for asked, reach in ((True, Reach.WRITE), (False, Reach.READ)):
        [grant] = scene.grants("cd ../outside && make", asked=asked).paths
        assert grant == PathGrant(str(scene.outside), reach)


def test_an_outside_read_leaves_the_workspace_read_only(scene):
    assert not scene.grants("ls ../outside").write_workspace


def test_only_the_secret_that_is_named_is_revealed(scene):
    scene.write("work/.env")
    scene.write("work/id_rsa")
    assert scene.grants("ls -l id_rsa; cat .env").secrets == (f"{scene.workspace}/.env",)


def test_hosts_and_ports(scene):
    grants = scene.grants("curl https://Example.com/x http://localhost:8000/")
    assert [host.removesuffix(":443") for host in grants.hosts] == ["example.com"]
    assert grants.host_ports == (8000,)


def test_a_use_without_its_flag_is_not_granted(scene):
    uses = (
        Use(Resource.HOST, "a.example"),
        Use(Resource.MACHINE, "x"),
        Use(Resource.VARIABLE, "*"),
    )
    analysis = Analysis(findings=(Finding(Flag.GIT_WRITE, (0, 1), ""),), uses=uses)
    assert grants_for(analysis, scene.context, {}) == Grants(write_workspace=True, change_git=True)


def test_an_install_reaches_the_registries_that_are_set_up(scene):
    scene.write("home/.npmrc", "registry=https://user.example/\nproxy=http://proxy.example:1\n")
    scene.write("work/.npmrc", "\ufeff@a:registry=http://127.0.0.1:4873\r\n//x/:_auth=${MINE}\r\n")
    scene.environment |= {"NPM_CONFIG_REGISTRY": "https://me:pw@env.example:8/", "MINE": "x"}
    grants = scene.grants("npm install x", permits_registry=lambda host: ".example" in host)
    assert grants.hosts == ("env.example:8", "user.example:443")
    assert grants.variables == ("MINE",)
    assert scene.grants("npm install x").host_ports == (4873,)


@pytest.mark.parametrize(
    ("command", "folders"),
    [
        ("pip install x", ["py/bin", "py/include", "py/lib", "py/share"]),
        ("python3 -m pip install --user x", [".local/bin", ".local/lib"]),
        (".venv/bin/pip install x", []),
        ("python -m venv new && new/bin/python -m pip install x", []),
        ("../home/.pyenv/shims/pip install x", [".pyenv/shims", ".pyenv/versions"]),
        (". .venv/bin/activate && pip install x", []),
        ("npm install x", []),
        ("npm install -g x", ["global/bin", "global/lib"]),
        ("go install example.com/x@latest", ["go/bin"]),
    ],
)
def test_an_installs_destination(scene, command, folders):
    for name in ("home/py/bin/pip", "work/.venv/bin/pip", "work/.venv/bin/activate"):
        scene.write(name, mode=0o755)
    for name in ("home/.pyenv/shims/pip", "home/.pyenv/versions/3/bin/pip", "home/py/bin/go"):
        scene.write(name, mode=0o755)
    scene.write("home/py/bin/npm", mode=0o755)
    scene.write("home/.npmrc", "prefix=~/global\n")
    scene.environment["PATH"] = f"{scene.home}/py/bin:/usr/bin"
    stores = [grant.path for grant in scene.grants(command).paths if grant.changes]
    assert stores == [str(scene.home / folder) for folder in folders]


def test_the_approver_reads_who_shares_a_push_and_no_password(scene):
    scene.git("init", "-q")
    scene.git("remote", "add", "origin", "https://me:hunter2@forge.example/x.git")
    scene.write("work/.git/hooks/pre-push", mode=0o755)
    assert scene.grants("npm test && git push").sentences() == [
        "It may change the workspace.",
        "It may change the git repository, in your name.",
        f"It may see the secrets in {scene.workspace}/.git/config.",
        "It may reach forge.example:443.",
        "It may log in as you to https://forge.example/x.git.",
        "Other code shares these grants: npm test, the pre-push hook.",
    ]


@pytest.mark.parametrize("command", ["sudo true", "docker ps", "systemctl restart x"])
def test_what_no_sandbox_can_hold_runs_unconfined(scene, command):
    assert "runs unconfined" in scene.grants(command).sentences()[0]


def test_extra_grants(scene):
    names = ["HOST: a.example ", "port:5432", "publish:3000", "read:~", "variable:MINE", "git"]
    analysis = analyse_extra([*names, "credentials:psql"], scene.context)
    assert grants_for(analysis, scene.context, scene.environment) == Grants(
        write_workspace=True,
        change_git=True,
        paths=(PathGrant(str(scene.home), Reach.READ),),
        hosts=("a.example",),
        host_ports=(5432,),
        published_ports=(3000,),
        credentials=("psql",),
        variables=("MINE",),
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("network", "not a grant"),
        ("read:", "not a grant"),
        ("port:0", "not a port"),
        ("publish:http", "not a port"),
        ("host:*", "does not name a host"),
        ("registry:cpan", "pypi"),
        ("variable:*", "not the name"),
        ("write:a\0", "NUL"),
    ],
)
def test_a_bad_extra_grant_names_its_cause(scene, name, cause):
    with pytest.raises(GrantError, match=cause):
        analyse_extra([name], scene.context)
