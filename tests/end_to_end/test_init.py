"""`ecluse init`."""

import subprocess
import tomllib

import pytest

from tests.support.policy import rule

COMPOSE = """services:
  db:
    ports: ["127.0.0.1:${DB_PORT:-5432}:5432", "6379", "53:53/udp"]
  ssh:
    ports: !override
      - 22:22
      - {target: 80, published: "${WEB:-8080}"}
"""
FILES = {
    ".gitignore": ".env*\nvendor/\n",
    ".env": "DB_PORT=5433\nCACHE=redis://:pw@localhost:6380/0\nSITE=http://localhost:3000\n",
    ".env.production": "A=b\n",
    "api/.env.local": "A=b\n",
    "api/pyproject.toml": "",
    "package.json": '{"scripts": {"test": "jest"}}',
    "vendor/a/Cargo.toml": "",
    "node_modules/a/Gemfile": "",
    "compose.yaml": "\ufeff" + COMPOSE.replace("\n", "\r\n"),
    "docker-compose.old.yml": "services: [",
}


@pytest.fixture
def project(daemon):
    subprocess.run(["git", "init", "-q", daemon.workspace], check=True)
    for name, text in FILES.items():
        (daemon.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (daemon.workspace / name).write_bytes(text.encode())
    return daemon


def test_it_proposes_and_then_adds_what_the_project_needs(project):
    project.organisation("version = 1\n" + rule("ban", host="localhost:22"))
    shown = project.cli("init")
    assert "registry:npm" in shown.stdout
    assert "Nothing was added" in shown.stdout
    assert "docker-compose.old.yml was left out" in shown.stderr
    assert "port:22 was left out" in shown.stderr
    assert not (project.config / "policy.toml").exists()

    assert project.cli("init", "--yes").returncode == 0
    (table,) = tomllib.loads((project.config / "policy.toml").read_text())["grant"]
    assert table["workspace"] == str(project.workspace)
    assert " ".join(table["grants"]) == (
        "profile:node profile:python read:.env read:api/.env.local port:5433 port:6380 port:8080"
    )
    assert project.agent.check(project.open("allowlist"), "npm test").verdict.decision == "allow"
    assert "registry:npm, registry:pypi" in project.cli("init", "-y", "--registries").stdout
    assert "nothing more to propose" in project.cli("init").stdout
