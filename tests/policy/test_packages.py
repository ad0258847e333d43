"""Rules by package, and the setting `registries`."""

import json

import pytest

from ecluse.policy.enforcement import ban_on_exec
from tests.support.policy import rule

BANNED = """npm:event-stream npm:@evil/* npm:create-bad PyPI:Bad_Pkg cargo:rustdecimal
cargo:bad_crate go:example.com/bad rubygems:rest-client composer:bad/lib nuget:Bad.Lib
maven:org.bad:core conda:bad apt:telnet brew:telnet""".split()
NEEDS_NPM = '{"dependencies": {"event-stream": "3"}}'
NEEDS_PYPI = '[project]\ndependencies = ["bad-pkg"]'
NEEDS_CRATE = '[dependencies]\nrustdecimal = "1"'


@pytest.fixture
def banned(desk):
    desk.organisation(rule("ban", id="blocked", package=BANNED))
    return desk


@pytest.mark.parametrize(
    "command",
    """npm i event-stream
npm add -D left-pad Event-Stream@3.3.6
npm isntall event-stream
npm install safe@npm:event-stream@^3
npm install https://registry.example.com/event-stream/-/event-stream-3.3.6.tgz
npm install github:dominictarr/event-stream#v3
npm install ./event-stream-3.3.6.tgz
npm install @evil/anything@1
npm create bad@latest
npm exec --package=event-stream -- x
npx -y event-stream@3
npx -p event-stream x
pnpm --filter web add event-stream
pnpm dlx event-stream
yarn global add event-stream
volta install event-stream
yarn workspace web add event-stream
bun x event-stream
deno run -A npm:event-stream@3
pip install " bad-pkg"
pip install bad-pkg
pip3 install --user 'BAD.pkg[extra]>=1,<2; python_version>"3"'
python -m pip download bad__pkg==1.0
.venv/bin/pip install -U bad-pkg
pip install 'bad-pkg @ https://example.com/a.zip'
pip install git+https://example.com/a/b.git#egg=bad_pkg
pip install ./bad_pkg-1.0-py3-none-any.whl
uv add bad-pkg
uv pip install bad-pkg
uv tool install bad-pkg
uv run --with rich,bad-pkg python x.py
uvx bad-pkg@1.0
uvx --from bad-pkg x
pipx run bad-pkg
pipx inject app bad-pkg
poetry add bad-pkg@^1
pipenv install bad-pkg
cargo add bad-crate@1
cargo +nightly install rustdecimal
go get example.com/bad/v2/sub@v2.0.0
go run example.com/bad/cmd@latest
gem install rest-client:1.6.13
bundle add rest-client
composer require bad/lib:^1
dotnet add app.csproj package bad.lib --version 1
mvn dependency:get -Dartifact=org.bad:core:1.0
conda install conda-forge::bad=1
pixi add --pypi bad_pkg
npm pkg set devDependencies.event-stream=3 && npm install
sudo apt-get install -y telnet=0.17
brew install homebrew/core/telnet
for p in a event-stream; do npm i $p; done
echo bad-pkg > r.txt && pip install -r r.txt""".splitlines(),
)
def test_a_package_by_any_manager_and_spelling(banned, command):
    verdict = banned.verdict(command, "contained")
    assert (verdict.decision, verdict.rule) == ("deny", "blocked")


@pytest.mark.parametrize(
    "command",
    """npm install event-stream-two @good/event-stream
npm uninstall event-stream
npm view event-stream
npx cowsay event-stream
pip install event-stream bad-pkg2
pip uninstall bad-pkg
pixi add bad-pkg
pixi add --pypi bad
cargo test rustdecimal
uv run pytest "$(cat a)"
uv run --with rich grep bad-pkg
go get example.com/badge
gem uninstall rest-client
sudo apt-get remove telnet
grep -r event-stream .""".splitlines(),
)
def test_what_only_looks_like_it(banned, command):
    assert banned.decision(command, "skip") == "allow"


@pytest.mark.parametrize(
    ("argv", "is_banned"),
    [
        ("/usr/bin/python3.12 -I -m pip install bad-pkg", True),
        ("python -Impip install bad-pkg", True),
        ("node /usr/lib/node_modules/npm/bin/npm-cli.js i event-stream", True),
        ("python tool.py pip install bad-pkg", False),
    ],
)
def test_a_manager_that_starts_through_its_interpreter(banned, argv, is_banned):
    assert bool(ban_on_exec(argv.split(), banned.situation(), banned.policy)) == is_banned


def test_no_number_of_other_packages_hides_one(banned):
    assert banned.decision(f"npm i {'a ' * 500}event-stream") == "deny"


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (
            {"r.txt": "\ufeffrich\r\nBad_Pkg==1 \\\r\n  --hash=sha256:0 # x\r\n"},
            "pip install -r r.txt",
        ),
        ({"a/r.txt": "-r base.in\n-r r.txt", "a/base.in": "bad-pkg"}, "pip install -ra/r.txt"),
        ({"r": "bad-pkg"}, "pip install --requirem r"),
        ({"r.txt": "bad-pkg"}, "uv pip sync r.txt"),
        ({"r.txt": "bad-pkg"}, "uv run --with-requirements r.txt x"),
        ({"pyproject.toml": '[project]\ndependencies = ["bad-pkg>1"]'}, "pip install -e '.[a]'"),
        ({"pyproject.toml": '[tool.poetry.group.a.dependencies]\nbad_pkg = "1"'}, "poetry install"),
        ({"uv.lock": '[[package]]\nname = "bad-pkg"\n'}, "uv sync"),
        ({"Pipfile": '[packages]\nbad-pkg = "*"'}, "pipenv install"),
        ({"package.json": '{"devDependencies": {"a": "npm:event-stream@3"}}'}, "yarn"),
        ({"w/package.json": '{"dependencies": {"event-stream": "3"}}'}, "npm --prefix w i b"),
        (
            {"package-lock.json": json.dumps({"node_modules/a/node_modules/event-stream": {}})},
            "cd src && npm ci",
        ),
        ({"yarn.lock": '"@evil/a@^1":\n  version "1"\n'}, "yarn install"),
        ({"pnpm-lock.yaml": "packages:\n\n  event-stream@3.3.6:\n"}, "pnpm i"),
        ({"Cargo.toml": '[dependencies]\na = { package = "rustdecimal" }'}, "cargo fetch"),
        ({"go.mod": "require (\n\texample.com/bad v1.0.0\n)"}, "go mod download"),
        ({"Gemfile": "gem 'rest-client', '1'"}, "bundle install"),
        ({"composer.json": '{"require": {"bad/lib": "1"}}'}, "composer install"),
        ({"a.csproj": '<PackageReference Include="Bad.Lib" />'}, "dotnet restore"),
        ({"e.yml": "dependencies:\n  - bad=1\n"}, "conda env create -f e.yml"),
        ({"e.yml": "dependencies:\n- pip:\n\n  - bad_pkg==1\n- a"}, "conda env create -f e.yml"),
        ({"e.yml": "dependencies:\n- pip:\n  - a\n- bad"}, "conda env create -f e.yml"),
        ({"package.json": '{"workspaces": ["p/*"]}', "p/a/package.json": NEEDS_NPM}, "npm i"),
        ({"pnpm-workspace.yaml": "packages:\n- 'p/**'", "p/a/b/package.json": NEEDS_NPM}, "pnpm i"),
        (
            {"Cargo.toml": '[workspace]\nmembers = ["a"]', "a/Cargo.toml": NEEDS_CRATE},
            "cargo build",
        ),
        ({"a/Cargo.toml": NEEDS_CRATE}, "cargo test --manifest-path a/Cargo.toml"),
        ({"go.mod": "require example.com/bad v1.0.0"}, "go run ./cmd"),
        ({"pyproject.toml": NEEDS_PYPI}, "uv run pytest"),
        ({"a/pyproject.toml": NEEDS_PYPI}, "uv sync --project a"),
        ({"a/pyproject.toml": NEEDS_PYPI}, "pip install -e 'a[dev]'"),
        ({"libs/a/pyproject.toml": NEEDS_PYPI}, "pip install libs/a"),
        ({"a.py": '# /// script\n# dependencies = [\n#   "bad-pkg<3",\n# ]\n# ///'}, "uv run a.py"),
    ],
)
def test_a_package_in_a_file(banned, files, command):
    for name, text in files.items():
        banned.write(name, text)
    verdict = banned.verdict(command, "contained")
    assert (verdict.decision, verdict.rule) == ("deny", "blocked")


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"package.json": '{"workspaces": ["p/*"]}', "other/package.json": NEEDS_NPM}, "npm i"),
        ({"pyproject.toml": NEEDS_PYPI}, "uv run --no-sync pytest"),
        ({"a.py": 'names = ["bad-pkg"]  # "bad-pkg"\n'}, "uv run a.py"),
        ({"Cargo.toml": "[half-written"}, "cargo check"),
        ({"Cargo.toml": NEEDS_CRATE}, "cargo fmt"),
        ({"e.yml": "dependencies:\n- bad-pkg\n- pip:\n  - bad"}, "conda env create -f e.yml"),
    ],
)
def test_a_file_that_brings_no_banned_package(banned, files, command):
    for name, text in files.items():
        banned.write(name, text)
    assert banned.decision(command, "skip") == "allow"


def test_a_project_can_be_rid_of_a_banned_package(banned):
    banned.write("package.json", '{"dependencies": {"event-stream": "3"}}')
    assert "which package.json lists" in banned.verdict("npm install").reason
    assert banned.decision("npm rm event-stream && npm test && npm i -g a", "skip") == "allow"


@pytest.mark.parametrize(
    "command",
    ['npm i "$(cat a)"', "cat a | pip install -r /dev/stdin", "pip install -r https://a.test/r"],
)
def test_packages_that_cannot_be_known(banned, command):
    assert (banned.verdict(command).rule, banned.decision(command, "skip")) == ("blocked", "deny")


def test_only_the_companys_packages(desk):
    desk.user(
        rule("ban", package="npm:*", unless={"package": ["npm:@corp/*", "npm:react"]}),
        rule("allow", package="npm:@corp/*", waive=["package-install"]),
    )
    commands = ["npm i @corp/a@1", "npm i @corp/a react", "npm i @corp/a b", "npm i @corp/a@npm:b"]
    assert [desk.decision(each) for each in commands] == ["allow", "ask", "deny", "deny"]
    assert desk.decision("npm i @corp/a@file:../other") == desk.decision("npm i") == "ask"


@pytest.mark.parametrize(
    ("command", "environment", "host"),
    [
        ("npm install github:a/b", {}, "github.com"),
        ("npm install a/b#main", {}, "github.com"),
        ("pnpm add c@gitlab:a/b", {}, "gitlab.com"),
        ("npm install git@git.test:a/b.git", {}, "git.test"),
        ("npm install @a/b --@a:registry=https://b.test", {}, "b.test"),
        ("npm_config_registry=https://b.test npm i a", {}, "b.test"),
        (
            "export PIP_EXTRA_INDEX_URL='https://corp.test https://b.test'; pip install a",
            {},
            "b.test",
        ),
        ("env GOPROXY=https://corp.test,https://b.test go get a.test/a", {}, "b.test"),
        ("uv add a", {"UV_DEFAULT_INDEX": "https://b.test/simple"}, "b.test"),
        ("pip install -r r.txt", {}, "b.test"),
        ("npm config set registry https://b.test && npm i a", {}, "b.test"),
        ("pip config set global.index-url https://b.test; pip install a", {}, "b.test"),
        ("GOPROXY=corp.test/go,b.test go get a.test/a", {}, "b.test"),
        ("GOPROXY=https://corp.test,direct go get a.test/a", {}, None),
        ("npm install gist:123", {}, "github.com"),
        ("cd js && npm i a", {}, "b.test"),
        ("cd js && npm i a --registry https://corp.test", {}, None),
        ("cd py && uv add a", {}, "b.test"),
        ("cd py && pip install a", {}, None),
        ("npm install @a/b ./a/b", {"NPM_CONFIG_REGISTRY": "https://corp.test/"}, None),
        ("npm install a", {"PIP_INDEX_URL": "https://b.test"}, None),
        ("npm_config_registry=https://b.test npm test", {}, None),
    ],
)
def test_registries(desk, command, environment, host):
    desk.write("r.txt", "--extra-index-url https://b.test/simple\na\n")
    desk.write("js/.npmrc", "; registry=https://c.test\r\nregistry = https://b.test/\r\n")
    index = '[[tool.uv.index]]\nname = "a"\nurl = "https://{}/simple"\n'
    releases = index.format("c.test") + 'publish-url = "https://c.test"\n'
    desk.write("py/pyproject.toml", releases + index.format("b.test"))
    desk.organisation('registries = ["corp.test"]')
    verdict = desk.verdict(command, "skip", **environment)
    assert verdict.rule == ("registries" if host else "")
    assert host is None or host in verdict.reason
