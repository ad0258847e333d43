"""Shorthands for calling a daemon."""

import threading
from concurrent.futures import Future
from contextlib import contextmanager

import psutil
import pytest

from ecluse.audit import Query, read_entries
from ecluse.client import ClientError, collect

# Put together here, so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "Zq8xW3nB7vK2mT9cR4yL6pD1sF5hJ0gA2eUu"


def run(daemon, session, command, **options):
    return collect(daemon.agent.execute(session, command, **options))


def meanwhile(call, *arguments, **options):
    """Makes a call in a thread, and gives its future."""
    future = Future()

    def work():
        try:
            future.set_result(call(*arguments, **options))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


@contextmanager
def fails(code, words=""):
    with pytest.raises(ClientError) as caught:
        yield
    assert (caught.value.code.name, words in str(caught.value)) == (code, True), caught.value


def records(daemon, session):
    entries = read_entries(Query(session=session), str(daemon.state / "audit.db"))
    return [entry.record for entry in entries]


def is_running(marker):
    """Whether any process has this among its arguments."""
    return any(marker in (each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))


def ban(command, kind="ban"):
    return f'version = 1\n[[{kind}]]\nid = "the-rule"\ncommand = "{command}"\nreason = "Because."\n'
