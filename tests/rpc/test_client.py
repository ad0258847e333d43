"""The Python client as its users meet it: signatures, imports and the reasons of errors."""

import inspect
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import create_autospec

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from ecluse.api import wire
from ecluse.client import AsyncClient, Client, ClientError, Patch, Read, Reason, Replacement
from ecluse.v1 import agent_service_pb2, agent_service_pb2_grpc

RPCS = [*wire.AGENT_SERVICE.methods, *wire.APPROVER_SERVICE.methods]


@pytest.mark.parametrize("client", [Client, AsyncClient])
def test_each_method_has_a_docstring_and_the_fields_of_its_request(client):
    for rpc in RPCS:
        method = getattr(client, re.sub(r"\B(?=[A-Z])", "_", rpc.name).lower())
        parameters = set(inspect.signature(method).parameters)
        assert parameters == {"self", *map(wire._attribute, rpc.input_type.fields)}
        assert method.__doc__
        is_awaited = client is AsyncClient and not rpc.server_streaming
        assert inspect.iscoroutinefunction(method) == is_awaited


def test_a_mock_of_the_client_checks_its_arguments():
    client = create_autospec(Client, instance=True)
    client.read_job("session", "job", wait=1)
    with pytest.raises(TypeError):
        client.read_job("session", timeout=1)


def test_importing_the_client_loads_no_service_code():
    code = "import sys, ecluse.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    packages = {name.split(".")[1] for name in loaded if name.startswith("ecluse.")}
    assert packages == {"api", "build", "client", "locations", "v1"}


def test_a_reason_tells_what_is_missing_or_wrong(daemon):
    (daemon.workspace / "a").write_text("one\n")
    agent, person, session = daemon.agent, daemon.approver, daemon.open("auto")
    mismatch = Patch("a", (Replacement("two", "three"),))
    calls = {
        Reason.SESSION_NOT_FOUND: lambda: agent.read_job("lost", "job"),
        Reason.JOB_NOT_FOUND: lambda: agent.read_job(session, "lost"),
        Reason.REQUEST_NOT_FOUND: lambda: person.answer_request("lost", True),
        Reason.FILE_NOT_FOUND: lambda: agent.access_file(session, Read("lost")),
        Reason.PATCH_MISMATCH: lambda: agent.access_file(session, mismatch),
        Reason.NOT_PERMITTED: agent.list_sessions,
        Reason.INVALID_WORKSPACE: lambda: agent.open_session("/no/such/folder"),
        Reason.INVALID_GRANT: lambda: agent.check(session, "ls", grants=("nonsense",)),
        Reason.INVALID_REQUEST: lambda: agent.get_session(5),
        Reason.NO_DAEMON: Client(daemon.folder / "nothing.sock").get_status,
    }
    for reason, call in calls.items():
        with pytest.raises(ClientError) as caught:
            call()
        assert caught.value.reason == reason


async def test_a_stream_and_the_asyncio_client_have_reasons_too(daemon):
    async with AsyncClient(daemon.agent_socket) as client:
        with pytest.raises(ClientError) as caught:
            await anext(client.execute("lost", "true"))
    assert caught.value.reason == Reason.SESSION_NOT_FOUND
    with pytest.raises(ClientError) as caught:
        next(daemon.agent.execute("lost", "true"))
    assert caught.value.reason == Reason.SESSION_NOT_FOUND


def test_plain_grpc_finds_the_reason_in_the_error_info(daemon):
    with grpc.insecure_channel(f"unix:{daemon.agent_socket}") as channel:
        stub = agent_service_pb2_grpc.AgentServiceStub(channel)
        with pytest.raises(grpc.RpcError) as caught:
            stub.GetSession(agent_service_pb2.GetSessionRequest(session_id="lost"))
    info = error_details_pb2.ErrorInfo()
    rpc_status.from_call(caught.value).details[0].Unpack(info)
    assert (info.domain, info.reason) == ("ecluse", "SESSION_NOT_FOUND")


def test_the_manual_lists_every_reason_and_call():
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    names = [*Reason, *(rpc.name for rpc in RPCS)]
    assert [name for name in names if f"`{name}`" not in manual] == []
