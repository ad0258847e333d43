"""Logging in and signing for a command, without giving it a key.

The real ssh, credential helper or signing program runs on the host, as the user has set it up,
and only for what was granted. Inside, relay.py stands in for it.
"""

import asyncio
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from ecluse.disk.atomic import write_atomically
from ecluse.grants.git.config import GitConfig
from ecluse.grants.model import Grants
from ecluse.grants.user import User
from ecluse.sandbox.credentials import relay, ssh
from ecluse.sandbox.mounts.mount import Mount, MountKind, reaching
from ecluse.sandbox.network.streams import CHUNK, Streams, pour
from ecluse_classifiers.addresses import parse_address

_RELAY = Path(relay.__file__).read_bytes()  # now, since an upgrade replaces it
_PROGRAMS = ("ssh", "scp", "sftp", "gpg", "ssh-keygen", "credential")


def write_stand_ins(folder: str, port: int) -> None:
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if not os.path.exists(copy := os.path.join(folder, "relay.py")):
        write_atomically(copy, _RELAY, mode=0o600)
    for program in _PROGRAMS:
        path = os.path.join(folder, program)
        if not os.path.exists(path):
            start = relay.command(port, program, script='"${0%/*}/relay.py"')
            script = f'#!/bin/sh\nexec {start} "$0" "$@"\n'
            write_atomically(path, os.fsencode(script), mode=0o700)


def relay_mounts() -> list[Mount]:
    return list(reaching(os.path.realpath(sys.base_prefix), MountKind.READ))


class Broker:
    """For one command."""

    def __init__(
        self,
        user: User,
        config: GitConfig,
        grants: Grants,
        banned: Callable[[str], str | None],
        folder: str,
    ) -> None:
        self._user = user
        self._config = config
        self._grants = grants
        self._banned = banned
        self._folder = folder
        wanted = ("user.signingkey", "commit.gpgsign", "tag.gpgsign")
        self.signs = grants.change_git and any(map(config.get, wanted))

    @property
    def is_needed(self) -> bool:
        return self.signs or bool(self._grants.remotes)

    def variables(self, stand_ins: str, search_path: str) -> dict[str, str]:
        """They send git, and whatever starts ssh, to the stand-ins."""
        addresses = filter(None, map(parse_address, self._grants.remotes))
        settings = [
            ("core.sshCommand", f"'{stand_ins}/ssh'"),
            ("credential.helper", ""),
            ("credential.helper", f"!'{stand_ins}/credential'"),
            ("gpg.program", f"{stand_ins}/gpg"),
            ("gpg.ssh.program", f"{stand_ins}/ssh-keygen"),
            *self._config.logins_for({address.host for address in addresses}),
        ]
        variables = {"PATH": f"{stand_ins}:{search_path}", "GIT_CONFIG_COUNT": str(len(settings))}
        for index, (key, value) in enumerate(settings):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return variables

    async def serve(self, client: Streams) -> None:
        argv = None
        with suppress(ValueError):
            program, *arguments = msgspec.json.decode(await client[0].readline(), type=list[str])
            if "\0" not in "".join(arguments):
                argv = self._on_host(program, arguments)
        client[1].write(relay.FRAME.pack(relay.ACCEPTED if argv else relay.DECLINED, 0))
        if argv:
            await _run(argv, self._user.trusted_environment, client)

    def _on_host(self, program: str, arguments: list[str]) -> list[str] | None:
        match program, arguments:
            case "ssh", _:
                return self._ssh(arguments)
            case "credential", _:
                return self._credential(dict(line.partition("=")[::2] for line in arguments))
            case "gpg", ["--status-fd=2", "-bsau", committer] if self.signs:
                key = self._config.get("user.signingkey") or committer
                return [self._config.get("gpg.program") or "gpg", "--status-fd=2", "-bsau", key]
            case "ssh-keygen", ["-Y", "sign", "-n", "git", *_] if self.signs:
                signer = self._config.get("gpg.ssh.program") or "ssh-keygen"
                return [signer, "-Y", "sign", "-n", "git", "-f", self._ssh_signing_key()]
        return None

    def _ssh(self, arguments: list[str]) -> list[str] | None:
        call = ssh.permitted_call(arguments, self._grants)
        if call is None or self._banned(str(call.address)):
            return None
        if not call.for_git:
            return ["ssh", *call.arguments]
        environment = self._user.trusted_environment
        command = ssh.users_command(environment, self._config.get("core.sshcommand"))
        return ["/bin/sh", "-c", f'{command} "$@"', "ssh", *call.arguments]

    def _credential(self, asked: dict[str, str]) -> list[str] | None:
        """The helpers are asked about the granted URL, not about the one in the request."""
        scheme = f"{asked.get('protocol')}://"
        address = parse_address(scheme + asked.get("host", ""))
        for remote in self._grants.remotes:
            if remote.startswith(scheme) and parse_address(remote) == address:
                fill = 'url=$1; shift; printf "url=%s\\n" "$url" | "$@" credential fill 2>/dev/null'
                return ["/bin/sh", "-c", fill, "sh", remote, "git", "-C", self._user.workspace]
        return None

    def _ssh_signing_key(self) -> str:
        key = self._config.get("user.signingkey")
        if not key.startswith(("key::", "ssh-")):
            return self._user.home + key[1:] if key.startswith("~/") else key
        path = os.path.join(self._folder, "signing-key.pub")
        write_atomically(path, key.removeprefix("key::").encode(), mode=0o600)
        return path


async def _run(argv: list[str], environment: dict[str, str], client: Streams) -> None:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *argv,
        env=environment,
        cwd="/",
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        start_new_session=True,
    )
    assert process.stdin and process.stdout and process.stderr
    feeding = asyncio.create_task(pour(client[0], process.stdin))
    try:
        await asyncio.gather(
            _send(process.stdout, relay.STDOUT, client[1]),
            _send(process.stderr, relay.STDERR, client[1]),
        )
        client[1].write(relay.FRAME.pack(relay.EXIT, await process.wait() % 256))
    finally:
        feeding.cancel()
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        await asyncio.gather(feeding, process.wait(), return_exceptions=True)


async def _send(output: asyncio.StreamReader, kind: int, client: asyncio.StreamWriter) -> None:
    while data := await output.read(CHUNK):
        client.write(relay.FRAME.pack(kind, len(data)) + data)
        await client.drain()
