"""What must hold for any input. The input is only ever judged: nothing here executes it.

A target takes a project, and yields a function that raises on bytes that show a fault.
"""

import asyncio
import json
import os
import shlex
from contextlib import AsyncExitStack, contextmanager
from unittest.mock import patch

from ecluse import locations
from ecluse.agents.hooks.formats import protocols
from ecluse.agents.relay import ANSWER, FAILURE
from ecluse.agents.server import serving_hooks
from ecluse.api.sockets import address
from ecluse.api.verdict import Decision, Mode
from ecluse.policy.enforcement import banned_paths
from ecluse.policy.judge import judge
from ecluse.rpc.instance import claim
from ecluse.sessions.lifetime import hosting
from ecluse.sessions.operations import proposals
from ecluse.sessions.operations.presenting import GivenInput, present
from ecluse_classifiers.analysis import Flag
from ecluse_classifiers.languages.awk import read_awk
from ecluse_classifiers.languages.sed import read_sed
from tests.support.policy import rule

FAILED = "Ecluse failed"
BANNED = "rm -rf /"
PROBES = ["ls src", "git push -f", "cat .env > out", "curl https://example.com", "tool -x a b"]


@contextmanager
def bash(project):
    """The reader, the analysis, the rules, the grants, and what a person would be shown."""
    project.user(
        rule("ban", command="git push --force"),
        rule("ban", path="docs/**", access="write"),
        rule("ask", host="*.example.com"),
        rule("allow", command="make"),
    )

    def check(data):
        command = data.decode(errors="replace")
        situation = project.situation(sandboxed=len(data) % 2 == 0)
        proposal = proposals.of_command(command, situation, project.policy)
        verdict = proposal.verdict
        assert FAILED not in verdict.reason or FAILED in command, verdict.reason
        assert verdict.decision is Decision.DENY or Flag.UNPARSED not in verdict.flags
        for finding in verdict.findings:
            assert 0 <= finding.span[0] <= finding.span[1] <= len(command), finding
        if verdict.decision is Decision.ASK:
            present(proposals.with_grants(proposal, {}), GivenInput())

    yield check


@contextmanager
def sed_and_awk(project):
    def check(data):
        script = data.decode(errors="replace")
        for program, read in (("sed -e", read_sed), ("awk --", read_awk)):
            roles = {role for role, _ in read(script)}
            decision = project.decision(f"{program} {shlex.quote(script)} README.md")
            if roles & {"unknown", "runs-code", "runs-code+shell", "network"}:
                assert decision != "allow", (program, roles)

    yield check


@contextmanager
def policy(project):
    """The bytes are a user's policy and, after a NUL, a file of their own programs."""
    programs_file = project.user_file.parent / "programs.d/own.toml"
    programs_file.parent.mkdir(parents=True)

    def check(data):
        rules, _, programs = data.partition(b"\0")
        project.user_file.write_bytes(rules)
        programs_file.write_bytes(programs or b"version = 1")
        project.restart()
        loaded, situation = project.policy, project.situation(Mode.CONTAINED)
        for command in [*PROBES, BANNED]:
            verdict = judge(command, situation, loaded).verdict
            assert FAILED not in verdict.reason, verdict.reason
            if loaded.broken or command == BANNED:
                assert verdict.decision is Decision.DENY, verdict
        banned_paths(situation, loaded)

    yield check


@contextmanager
def hooks(project):
    """The bytes are a hook's input. Their number picks the agent whose hook it is."""
    agents = list(protocols().agents)
    environment = {"HOME": str(project.home), "PATH": os.environ["PATH"], "ECLUSE_SANDBOX": "none"}

    async def start(stack):
        await stack.enter_async_context(serving_hooks(await stack.enter_async_context(hosting())))

    def check(data):
        agent = agents[len(data) % len(agents)]
        reply = runner.run(
            _ask_hook(f"0\0{project.workspace}\0{agent}\0--mode=auto".encode(), data)
        )
        assert FAILED.encode() not in reply or FAILED.encode() in data, reply
        if not reply.endswith(FAILURE):
            assert reply.endswith(ANSWER), reply
            assert isinstance(json.loads(data.decode(errors="replace"), parse_int=str), dict)
            assert isinstance(json.loads(reply[:-1] or "{}"), dict)

    with patch.dict(os.environ, environment, clear=True), claim(), asyncio.Runner() as runner:
        runner.run(start(stack := AsyncExitStack()))
        try:
            yield check
        finally:
            runner.run(stack.aclose())


async def _ask_hook(words, payload):
    with address(locations.hook_socket()) as short:
        reader, writer = await asyncio.open_unix_connection(short)
    writer.write(b"%d 0 %d\n" % (len(words), len(payload)) + words + payload)
    await reader.readline()
    reply = await reader.read()
    writer.close()
    return reply


TARGETS = {"bash": bash, "sed-and-awk": sed_and_awk, "policy": policy, "hooks": hooks}
