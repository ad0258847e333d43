"""What a database's client is granted."""

import os
import socket

import pytest

from ecluse.sandbox.network.host_names import HostNames


@pytest.mark.parametrize(
    ("command", "variables", "hosts", "ports"),
    [
        ("psql -h 127.0.0.1 -p 55431 -c 'select 1'", {}, (), (55431,)),
        ("pg_isready -h 127.0.0.1 -p 55431", {}, (), (55431,)),
        ("psql -h db.example -l", {}, ("db.example:5432",), ()),
        ("psql -l", {"PGHOST": "db.example", "PGPORT": "6432"}, ("db.example:6432",), ()),
        ("psql -l 'host=db.example port=7'", {}, ("db.example:7",), ()),
        ("psql postgres://db.example:1/app -l", {"PGPORT": "2"}, ("db.example:1",), ()),
        ('psql "$DB_URL" -l', {"DB_URL": "postgres://a:b@db.example/c"}, ("db.example:5432",), ()),
        ("mysqldump -h db.example -P 3307 app", {}, ("db.example:3307",), ()),
        ("redis-cli ping", {}, (), (6379,)),
        ("nc -z localhost 8125", {}, (), (8125,)),
    ],
)
def test_its_server_and_no_more(scene, command, variables, hosts, ports):
    scene.environment |= variables
    grants = scene.grants(command)
    assert (grants.unconfined, grants.hosts, grants.host_ports) == (False, hosts, ports)


def test_a_folder_as_the_host_stands_for_the_socket_in_it(scene):
    with socket.socket(socket.AF_UNIX) as server:
        folder = os.open(scene.outside, os.O_PATH)
        server.bind(f"/proc/self/fd/{folder}/.s.PGSQL.7")
        os.close(folder)
        grants = scene.grants(f"psql -h {scene.outside} -p 7 -l")
    assert grants.sockets == (f"{scene.outside}/.s.PGSQL.7",)
    assert (grants.host_ports, grants.credentials) == ((), ("psql",))


def test_granted_names_replace_the_machines_own_entries():
    names = HostNames()
    names.add(["db.example:5432", "DB.example", "*.example", "192.0.2.1", "bad\nname x"])
    text = names.added_to("127.0.0.1 localhost\n192.0.2.9 db.example db")
    assert text.split() == "127.0.0.1 localhost 192.0.2.9 db 198.18.0.1 db.example".split()
    assert names.name_of("198.18.0.1") == "db.example"
