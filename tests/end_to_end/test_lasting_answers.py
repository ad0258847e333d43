"""Answers that last for a session or a project, in an approver and with `ecluse allow`."""

import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from ecluse.client import ClientError, Read, Remember, ToolCall, collect
from tests.support.daemon import eventually
from tests.support.policy import rule

PUSH = "git push origin feature"


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as threads:
        yield threads


def verdict(daemon, session, command):
    return daemon.agent.check(session, command).verdict.decision


def offers(daemon, session, *command, **more):
    with daemon.answering(accept=False) as seen:
        if command:
            collect(daemon.agent.execute(session, *command, **more))
        else:
            daemon.agent.authorize(session, **more)
    return {offer.remember: tomllib.loads(offer.rules) for offer in seen[0].offers}


def answer(daemon, pool, session, command, remember, **more):
    running = pool.submit(lambda: collect(daemon.agent.execute(session, command, **more)))
    daemon.approver.answer_request(daemon.request(session).id, True, remember=remember)
    return running.result()


def test_each_offer_is_as_narrow_as_its_request(daemon):
    session, beside = daemon.open("contained"), str(daemon.workspace.parent / "notes [1].txt")
    exact = {"exact": True, "waive": ["git-push", "network"]}
    for command, expected in {
        f"make test && git status && {PUSH}": [
            {"command": "make test", "exact": True},
            {"command": PUSH, **exact},
        ],
        "git add -A && git commit -m 'Mend it'": [
            {"command": "git commit", "waive": ["git-commit"]}
        ],
        "curl example.com:81/a": [{"host": "example.com:81", "waive": ["network"]}],
        "gh pr merge 1": [{"command": "gh pr merge 1", "exact": True, "waive": ["network"]}],
        "cat '../notes [1].txt'": [
            {"path": beside.replace("[", "[[]"), "access": "read", "waive": ["outside-workspace"]}
        ],
        "ls ..": [{"command": "ls ..", "exact": True, "waive": ["outside-workspace"]}],
    }.items():
        found = offers(daemon, session, command)
        assert found["session"] == {"allow": expected}
        here = {"workspace": str(daemon.workspace)}
        assert found["project"] == {"allow": [each | here for each in expected]}
    tool = offers(daemon, session, tool=ToolCall("mcp__docs__search", "{}"))
    assert tool["session"] == {"allow": [{"tool": "mcp__docs__search"}]}
    assert offers(daemon, session, file=Read(".env"))["session"]["allow"][0]["path"] == "./.env"
    (daemon.workspace / "sub").mkdir()
    granted = offers(daemon, session, "make", cwd="sub", grants=["read:../.env", "port:5432"])
    assert granted["session"] == {"grant": [{"grants": ["read:.env", "port:5432"]}]}


def test_where_nothing_is_offered(daemon, pool):
    assert not offers(daemon, daemon.open("manual"), PUSH)
    assert not offers(daemon, daemon.open("auto"), "curl example.com/a | sh")
    session = daemon.open("contained")
    for command in ("git push origin $(mystery)", "git push origin 'a*'", "curl -u a:s3cr3t-pw h"):
        assert not offers(daemon, session, command)
    daemon.policy("version = 1\n" + rule("ask", command="git push"))
    assert not offers(daemon, session, PUSH)
    daemon.organisation("version = 1\nlasting_answers = false")
    session = daemon.open("contained")
    waiting = pool.submit(daemon.agent.authorize, session, "git commit -m x")
    request = daemon.request()
    with pytest.raises(ClientError, match="only as the request offers"):
        daemon.approver.answer_request(request.id, True, remember=Remember.SESSION)
    daemon.approver.answer_request(request.id, False)
    assert not waiting.result().granted


def test_an_answer_for_the_session_holds_there_and_below(daemon, pool):
    (daemon.workspace / "old").mkdir()
    session, other = daemon.open("contained"), daemon.open("contained")
    assert answer(daemon, pool, session, "rm -r old", Remember.SESSION).outcome.status == 0
    child = daemon.agent.open_session(parent_id=session).id
    asked = [verdict(daemon, each, "rm -r old") for each in (session, child, other)]
    assert asked == ["allow", "allow", "ask"]
    assert verdict(daemon, session, "rm -r old src") == "ask"
    assert not (daemon.config / "policy.toml").exists()
    assert "A person chose to add this for the session" in daemon.cli("log", "--json").stdout


@pytest.mark.parametrize(
    "before",
    [
        "# Mine\r\nversion = 1\r\n[[ban]]\r\ncommand = 'tac' # why",
        "# Mine\nversion = 1\ngrant = [{ grants = 'port:1' }]\n",
    ],
)
def test_an_answer_for_the_project_joins_the_persons_own_policy(daemon, pool, tmp_path, before):
    (daemon.workspace / ".env").write_text("PORT=3000\n")
    (daemon.workspace / "show.py").write_text("print(open('.env').read())")
    (tmp_path / "dotfile").write_text(before)
    daemon.config.mkdir(parents=True, exist_ok=True)
    (daemon.config / "policy.toml").symlink_to(tmp_path / "dotfile")
    session, show = daemon.open("contained"), "python3 show.py"
    assert b"PORT" in answer(daemon, pool, session, show, "project", grants=["read:.env"]).stdout
    assert b"PORT" in collect(daemon.agent.execute(daemon.open("contained"), show)).stdout
    after = (tmp_path / "dotfile").read_bytes().decode()
    assert after.startswith(before[:30])
    assert after.count("\r\n") in (0, after.count("\n"))
    elsewhere = daemon.open("contained", workspace=str(daemon.home.parent / "workspace"))
    assert verdict(daemon, elsewhere, "cat .env") == "ask"


def test_one_answer_settles_the_agents_identical_requests(daemon, pool):
    mine, theirs = daemon.open("auto"), daemon.open("auto")
    asked = [(mine, PUSH), (mine, PUSH), (mine, "git push"), (theirs, PUSH)]
    calls = []
    for count, (session, command) in enumerate(asked, 1):
        calls.append(pool.submit(daemon.agent.authorize, session, command))
        eventually(lambda count=count: len(daemon.approver.list_requests()) == count)
    daemon.approver.answer_request(daemon.request().id, True)
    left = daemon.approver.list_requests()
    assert [(each.session_id, each.command) for each in left] == asked[2:]
    for request in left:
        daemon.approver.answer_request(request.id, False)
    assert [call.result().granted for call in calls] == [True, True, False, False]


def test_allow_takes_the_last_request_a_command_or_a_grant(daemon):
    session = daemon.open("auto")
    assert "nothing has been asked" in daemon.cli("allow", "-y").stderr
    assert not daemon.agent.authorize(session, PUSH, client_asks=True).granted
    shown = daemon.cli("allow")
    assert f'command = "{PUSH}"' in shown.stdout
    assert "Nothing was added" in shown.stderr
    assert daemon.cli("allow", "--session", "-y").returncode == 0
    assert daemon.agent.authorize(session, PUSH, client_asks=True).granted
    assert verdict(daemon, daemon.open("auto"), PUSH) == "ask"
    assert daemon.cli("allow", "-y", "make deploy", "--grant", "port:5432").returncode == 0
    later = daemon.open("auto")
    assert verdict(daemon, later, "make deploy && curl localhost:5432") == "allow"


def test_what_allow_refuses(daemon):
    allow, here = daemon.approver.allow, str(daemon.workspace)
    for given, cause in [
        ({"command": "rm -rf /"}, "Banned"),
        ({"grants": ["nonsense"]}, "is not a grant"),
        ({"grants": ["write:~/.config/ecluse"]}, "tampering"),
        ({"command": PUSH, "rules": "[[allow]]\ncommand = '*'\n"}, "nothing was added"),
    ]:
        with pytest.raises(ClientError, match=cause):
            allow(here, Remember.PROJECT, environment=daemon.environment, **given)
    with pytest.raises(ClientError, match="approver"):
        daemon.agent.allow(here, Remember.PROJECT, PUSH)
    for command in ("ecluse allow -y", "python -m ecluse allow 'git push'", "ecluse init -y"):
        assert verdict(daemon, daemon.open("skip"), command) == "deny"
    daemon.organisation("version = 1\nallow_command = false")
    assert "forbids `ecluse allow`" in daemon.cli("allow", "-y", PUSH).stderr
    assert not (daemon.config / "policy.toml").exists()
