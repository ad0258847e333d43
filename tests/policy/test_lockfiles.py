"""The installs that `autonomous` runs unasked."""

import time

import pytest
from msgspec import structs

from ecluse.policy.judge import judge

FILES = {
    "package.json": '{"scripts": {"test": "jest"}}',
    "package-lock.json": "{}",
    "packages/web/package.json": "{}",
    "api/pyproject.toml": "",
    "api/uv.lock": "",
    "requirements.txt": "\ufeff#\r\na[b]==1.0 ; os_name == 'posix' \\\r\n  --hash=sha256:0f\r\n",
    "loose.txt": "a==1\nb>=2\n",
    "Gemfile": 'source "https://rubygems.org"\ngem "rake", require: false\n',
    "Gemfile.lock": "",
    "go.mod": "",
    "go.sum": "",
    "Cargo.toml": "",
    "Cargo.lock": "",
    "node_modules/a/package.json": '{"scripts": {"install": "x"}}',
}


@pytest.fixture
def decision(desk):
    for name, text in FILES.items():
        desk.write(name, text)
    situation = structs.replace(desk.situation("autonomous"), opened=time.time())
    time.sleep(0.02)  # files' times move in ticks
    return lambda command: judge(command, situation, desk.policy).verdict.decision


def test_only_a_plain_install_beside_its_lockfile(decision):
    for command in [
        "npm ci",
        "npm i --no-audit --omit=dev 2>&1 | tail -5",
        "rm -rf node_modules && npm install > install.txt",
        "cd packages/web && npm install",
        "cd api && uv sync --frozen --all-extras",
        "go mod download",
        "cargo fetch --locked",
        "npm ci && npm test",
        "npm ci && timeout 60 npm run build && cp -r dist out",
        "pip install -q -r requirements.txt",
        ".venv/bin/pip install -r requirements.txt && pytest",
        "python3 -m pip install -r requirements.txt",
        "uv pip install -r requirements.txt",
        "bundle install",
    ]:
        assert decision(command) == "allow", command
    for command in [
        "npm install left-pad",
        "npm install -g",
        "npm install --no-package-lock",
        "npm install --registry https://example.com",
        "npm_config_package_lock=false npm install",
        "npm update",
        "pnpm install",
        "uv sync",
        "cd api && uv sync --upgrade",
        "go mod download example.com/a",
        "cd node_modules/a && npm install",
        "cd /tmp/ecluse-absent && npm install",
        "echo '{}' > package.json && npm install",
        "cp -r src packages/new && npm install",
        "rm package-lock.json && npm install",
        "git checkout other && npm ci",
        "python src/app.py && npm ci",
        "npm ci && source ./x.sh",
        'npm ci && eval "$(cat x)"',
        "bash -c 'npm ci && npm test'",
        "npm ci && npm test && npm ci",
        "npm ci && echo '{}' > package.json",
        "pip install",
        "pip install -r loose.txt",
        "pip install -r missing.txt",
        "pip install -r requirements.txt flask",
        "pip install -r requirements.txt -r loose.txt",
        "echo flask==1 >> requirements.txt && pip install -r requirements.txt",
        "python -c 'import os' -m pip install -r requirements.txt",
        "src/pip install -r requirements.txt",
        "bundle install && bundle exec rspec",
        "npm ci && npm install left-pad",
    ]:
        assert decision(command) == "ask", command


@pytest.mark.parametrize(
    "name", ["package.json", "package-lock.json", "packages/new/package.json", ".yarnrc"]
)
def test_a_changed_or_new_file_asks(desk, decision, name):
    assert decision("npm install") == "allow"
    desk.write(name, '{"dependencies": {"left-pad": "*"}}')
    assert decision("npm install") == "ask"
    assert decision("go mod download") == "allow"


def test_a_file_that_is_written_again_as_it_was_does_not(desk, decision):
    assert decision("npm install") == "allow"
    desk.write("package-lock.json", "{}")
    assert decision("npm install") == "allow"


def test_the_projects_own_install_script_asks(desk, decision):
    desk.write("packages/web/package.json", '{"scripts": {"postinstall": "node setup.js"}}')
    assert desk.decision("npm ci", "autonomous") == "ask"


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("requirements.txt", "a==1\n-i https://example.org\n", "pip install -r requirements.txt"),
        ("requirements.txt", "a==1\n-e .\n", "pip install -r requirements.txt"),
        ("Gemfile", "gemspec\n", "bundle install"),
    ],
)
def test_a_file_that_leads_to_other_code_asks(desk, decision, name, text, command):
    desk.write(name, text)
    assert desk.decision(command, "autonomous") == "ask"
