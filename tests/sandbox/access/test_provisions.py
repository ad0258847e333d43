"""The mounts and variables of a lease."""

import os

import pytest

from ecluse.grants.model import WIDE, Grants
from ecluse.grants.user import read_text
from ecluse.sandbox.mounts.mount import MountKind
from ecluse_classifiers.places import is_within
from tests.support.sandbox import either  # noqa: F401


async def provided(scene, grants=None, **options):
    access = scene.access()
    await access.open(None)
    async with access.lease(grants or Grants(), list, **options) as lease:
        await access.close()
        return lease


def mount_of(lease, path):
    """The innermost mount that shows a path."""
    showing = [mount for mount in lease.mounts if is_within(str(path), mount.target)]
    return showing[-1] if showing else None


async def test_toolchain_variables_pass_and_secrets_do_not(scene):
    passed = {"LANG": "C", "GOFLAGS": "-mod=mod", "npm_config_fund": "false"}
    passed["GIT_AUTHOR_NAME"] = "Ann"
    scene.environment |= passed | {
        "PIP_INDEX_URL": "https://me:hunter2@index.example/",
        "BUNDLE_GEMS__EXAMPLE__COM": "me:hunter2",
        "NODE_OPTIONS": "--token=ghp_hunter2" + "a1B2" * 8,
        **dict.fromkeys(["NPM_TOKEN", "MINE", "BASH_ENV", "GIT_DIR", "HTTPS_PROXY"], "hunter2"),
    }
    variables = (await provided(scene)).environment
    assert passed.items() < variables.items()
    assert variables["PIP_INDEX_URL"] == "https://index.example/"
    assert "hunter2" not in str(variables)


@pytest.mark.parametrize(
    ("grants", "seen"),
    [
        (Grants(variables=("MINE",)), {"MINE"}),
        (Grants(variables=("*",)), {"MINE", "NPM_TOKEN", "AWS_PROFILE"}),
        (Grants(registries=("npm",)), {"NPM_TOKEN"}),
        (Grants(credentials=("aws",)), {"AWS_PROFILE"}),
    ],
)
async def test_a_grant_passes_its_own_variables(scene, grants, seen):
    scene.environment |= dict.fromkeys(["MINE", "NPM_TOKEN", "AWS_PROFILE", "BASH_ENV"], "hunter2")
    variables = (await provided(scene, grants)).environment
    assert {name for name, value in variables.items() if value == "hunter2"} == seen


async def test_on_the_hosts_network_the_environment_is_the_clients(scene):
    scene.environment["MY_TOKEN"] = "hunter2"
    assert (await provided(scene, WIDE, host_network=True)).environment == scene.environment


async def test_toolchains_are_shown_without_what_lies_beside_them(scene):
    shown = [
        scene.write("home/.cargo/bin/cargo"),
        scene.write("home/.pyenv/versions/3/bin/python"),
        scene.write("home/node/lib/node_modules/npm/cli.js"),
        scene.write("home/apps/tool/run", mode=0o755),
        scene.write("outside/ca.pem"),
    ]
    hidden = [
        scene.write("home/.cargo/credentials.toml"),
        scene.write("home/.local/share/keyrings/login"),
        scene.write("home/apps/tool/history"),
        scene.write("home/notes"),
    ]
    for folder in ("home/node/bin", "home/.local/bin"):
        (scene.root / folder).mkdir()
    (scene.home / ".local/bin/tool").symlink_to(shown[3])
    scene.environment["PATH"] += f":{scene.home}/node/bin:{scene.home}/.local/bin:{scene.home}:/"
    scene.environment |= {"NODE_EXTRA_CA_CERTS": str(shown[4]), "JAVA_HOME": str(scene.home)}
    lease = await provided(scene)
    assert [mount_of(lease, path).kind for path in shown] == [MountKind.READ] * len(shown)
    assert [path for path in hidden if mount_of(lease, path)] == []


async def test_a_secret_in_a_folder_of_code_is_masked(scene):
    secrets = scene.write("home/bin/.env", "hunter2"), scene.write("outside/id_rsa", "hunter2")
    scene.environment |= {"PATH": f"{scene.home}/bin:/usr/bin", "PYTHONPATH": str(scene.outside)}
    lease = await provided(scene)
    assert [os.stat(mount_of(lease, path).source).st_size for path in secrets] == [0, 0]


async def test_a_venv_brings_its_interpreter_and_nothing_else(scene):
    library, private = scene.write("home/py/lib/python3.12/os.py"), scene.write("outside/bin/x")
    scene.write("work/.venv/pyvenv.cfg", f"home = {scene.home}/py/bin\r\n")
    scene.write("work/forged/pyvenv.cfg", f"home = {scene.outside}/bin\n")
    (scene.workspace / "bin").symlink_to(private.parent)
    scene.environment["PATH"] += f":{scene.workspace}/bin"
    lease = await provided(scene)
    assert mount_of(lease, library)
    assert not mount_of(lease, private)


async def test_a_cache_is_layered_except_for_an_install(scene):
    scene.write("home/.config/go/env", f"GOPATH={scene.outside}\n")
    module = scene.write("outside/pkg/mod/cache/x")
    assert mount_of(await provided(scene), module).kind is MountKind.LAYER
    real = mount_of(await provided(scene, Grants(registries=("go",))), module)
    assert (real.kind, real.source) == (MountKind.WRITE, str(scene.outside / "pkg/mod"))


async def test_an_install_leaves_no_empty_stores_behind(scene):
    await provided(scene, Grants(registries=("maven",)))
    assert os.listdir(scene.home) == []


async def test_settings_keep_their_logins_only_for_their_own_install(scene):
    npmrc = scene.write("home/.npmrc", "fund=false\n//x.example/:_authToken=hunter2\n")
    for registry, text in (("pypi", "fund=false\n"), ("npm", npmrc.read_text())):
        lease = await provided(scene, Grants(registries=(registry,)))
        assert read_text(mount_of(lease, npmrc).source) == text


@pytest.mark.parametrize("login", ["", "//x.example/:_authToken=hunter2\n"])
async def test_at_either_level_a_command_sees_which_registry_is_set_up(either, login):  # noqa: F811
    public = "registry=https://x.example\n"
    (either.home / ".npmrc").write_text(public + login)
    assert (await either.run("cat ~/.npmrc")).out == public
    assert (await either.run("cat ~/.npmrc", Grants(registries=("npm",)))).out == public + login


async def test_programs_in_the_workspace_never_run_on_the_host(scene):
    scene.write("work/bin/git", f"#!/bin/sh\ntouch {scene.outside}/ran\n", 0o755)
    scene.environment["PATH"] = f"{scene.workspace}/bin:bin:{scene.environment['PATH']}"
    await provided(scene)
    assert os.listdir(scene.outside) == []
