"""A command's talk of processes and ports, held against what its session has running."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import psutil
import re2  # type: ignore[import-untyped]
from msgspec import Struct, structs

from ecluse.grants import servers
from ecluse.grants.knowledge import system
from ecluse.grants.model import Grants, Reach
from ecluse.sandbox.model import Beside
from ecluse.sandbox.network.peers import listening_ports, ports_of
from ecluse.sandbox.process.job import Job
from ecluse.sandbox.process.tree import take_census
from ecluse_classifiers.addresses import Address, parse_address
from ecluse_classifiers.analysis import SHELL, Analysis, Finding, Flag, Resource, Use
from ecluse_classifiers.blocking import about_to_block

_CONNECTING = (Flag.NETWORK, Flag.REMOTE_DESTROY)
_NUMBER, _PORT = re2.compile(r"-?([0-9]{1,9})"), re2.compile(r"(?:.*:)?([0-9]{1,5})(?:/tcp)?")
_SELECTING = ("--pid", "-p", "-i")  # as ps and lsof have them
_CARRYING = ("pkill ", "killall ", "pgrep ", "pidof ")
_WEB_PORTS = (80, 443)
_QUIET = re2.Options()
_QUIET.log_errors, _QUIET.case_sensitive = False, False


class _Process(Struct, frozen=True):
    pid: int  # as it sees itself
    text: str  # its name and its arguments, on a line each


class Running:
    """For one decision. It looks only when a command gives cause, and then it blocks."""

    def __init__(self, jobs: Iterable[Job], environment: dict[str, str], cwd: str) -> None:
        self._jobs = [job for job in jobs if job.alive][::-1]  # the newest first
        self._environment, self._cwd = environment, cwd

    def settled(self, analysis: Analysis) -> Analysis:
        """Reaching or stopping the session's own processes is no more than running its code.

        Nothing rests on this being right: without its flag a command is granted no port, and the
        sandbox lets no signal out.
        """
        if analysis.flags.isdisjoint((*_CONNECTING, Flag.SYSTEM_CHANGE)):
            return analysis
        uses: dict[object, list[Use]] = {}
        for use in analysis.uses:
            uses.setdefault(_part(use), []).append(use)
        if any(use.resource is Resource.MACHINE for use in analysis.uses):
            return analysis
        reached = servers.reached_by(analysis, self._environment, self._cwd)
        findings = []
        for finding in analysis.findings:
            own = uses.get(_part(finding), [])
            if finding.flag is Flag.SYSTEM_CHANGE and _signals(analysis, finding):
                finding = self._signalling(analysis, finding)
            elif finding.flag is Flag.NETWORK and not own and _serves(analysis, finding):
                finding = _as_code(finding, "Serves files within the sandbox.")
            elif finding.flag in _CONNECTING and finding.span != (0, 0):  # not an extra grant
                finding = self._connecting(finding, own, reached.get(finding.invocation))
            findings.append(finding)
        return structs.replace(analysis, findings=tuple(findings))

    def signals_host(self, analysis: Analysis) -> bool:
        """Whether it signals a process outside the sandbox, which it can do only from there."""
        changes = (each for each in analysis.findings if each.flag is Flag.SYSTEM_CHANGE)
        return any(_signals(analysis, f) and self._aims_at_host(analysis, f) for f in changes)

    def job_to_join(self, analysis: Analysis, grants: Grants) -> Beside | None:
        """The job in whose sandbox the command must run, to see the processes that it is about."""
        concerned = (*system().signalling_programs, *system().watching_programs)
        calls = [i for i, call in enumerate(analysis.invocations) if call.program in concerned]
        if not calls or not self._jobs or grants.wide or grants.unconfined:
            return None
        is_harmless = not grants.ends_with_command and _only_concerns_processes(analysis)
        jobs = [
            job
            for job in self._jobs
            if not (job.command.grants.wide or job.command.grants.unconfined)
            and (is_harmless or _has_same_rights(grants, job.command.grants))
        ]
        targets = [word for index in calls for word in _operands(analysis, index) if word]
        named = (job for job in jobs if any(self._has(job, target) for target in targets))
        job = next(named, None) or next(iter(jobs), None)
        if job is None:
            return None
        return Beside(job.tree.tag, not _has_same_rights(grants, job.command.grants))

    def ports_of(self, job: Job) -> set[int]:
        return self._ports.get(job, set())

    def job_on(self, port: int) -> Job | None:
        return next((job for job in self._jobs if port in self._ports[job]), None)

    def _signalling(self, analysis: Analysis, finding: Finding) -> Finding:
        if self._aims_at_host(analysis, finding):
            outside = " That runs outside the sandbox."
            return structs.replace(finding, message=finding.message + outside)
        return _as_code(finding, "Signals the session's own processes.")

    def _aims_at_host(self, analysis: Analysis, finding: Finding) -> bool:
        targets = _operands(analysis, finding.invocation)
        if None in analysis.invocations[finding.invocation].argv:  # as in `kill $(lsof -ti:80)`
            for index, call in enumerate(analysis.invocations):
                if call.program in system().finding_programs:
                    targets += _operands(analysis, index)
        return any(
            not any(self._has(job, target) for job in self._jobs) and self._is_on_host(target)
            for target in filter(None, targets)
        )

    def _connecting(
        self, finding: Finding, uses: list[Use], server: servers.Server | None
    ) -> Finding:
        if any(use.resource is not Resource.HOST or not use.name for use in uses):
            return finding
        named = [parse_address(use.name or "") or Address("?") for use in uses]
        addresses = server.addresses if server else named
        is_local = all(address.is_loopback for address in addresses)
        if not addresses or not is_local or (server and server.sockets):
            return finding
        ports = {port for each in addresses for port in ([each.port] if each.port else _WEB_PORTS)}
        if all(self.job_on(port) or port not in self._hosts_ports for port in ports):
            return _as_code(finding, "Connects to a server of the session's own.")
        return finding

    def _has(self, job: Job, target: str) -> bool:
        if (port := _PORT.fullmatch(target)) and int(port[1]) in self._ports[job]:
            return True
        return _is_among(target, self._processes[job])

    def _is_on_host(self, target: str) -> bool:
        if (target.endswith("/tcp") or ":" in target) and (port := _PORT.fullmatch(target)):
            return int(port[1]) in self._hosts_ports
        return _is_among(target, self._hosts_processes)

    @cached_property
    def _pids(self) -> dict[Job, list[int]]:
        about_to_block()
        census = take_census() if self._jobs else {}
        return {job: job.tree.pids(census) for job in self._jobs}

    @cached_property
    def _ports(self) -> dict[Job, set[int]]:
        return {job: ports_of(pids) for job, pids in self._pids.items()}

    @cached_property
    def _processes(self) -> dict[Job, list[_Process]]:
        return {job: _described(pids) for job, pids in self._pids.items()}

    @cached_property
    def _hosts_ports(self) -> set[int]:
        about_to_block()
        return listening_ports()

    @cached_property
    def _hosts_processes(self) -> list[_Process]:
        """Not those of sandboxes, nor a client that only carries the command in its arguments."""
        about_to_block()
        return _described(psutil.pids(), on_host=True)


def _described(pids: Iterable[int], on_host: bool = False) -> list[_Process]:
    found = []
    for pid in pids:
        with suppress(OSError, psutil.Error), open(f"/proc/{pid}/status", "rb") as status:
            numbers = next(line for line in status if line.startswith(b"NSpid:")).split()[1:]
            process = psutil.Process(pid)
            words = " ".join(process.cmdline())
            is_bystander = len(numbers) > 1 or any(p in words for p in _CARRYING)
            if words and not (on_host and is_bystander):
                text = os.fsencode(f"{process.name()}\n{words}").decode(errors="replace")
                found.append(_Process(int(numbers[-1]), text))
    return found


def _is_among(target: str, processes: list[_Process]) -> bool:
    if number := _NUMBER.fullmatch(target):
        return any(process.pid == int(number[1]) for process in processes)
    try:
        pattern = re2.compile(f"(?m){target}", _QUIET)
    except (re2.error, UnicodeError):
        return False
    return any(pattern.search(process.text) for process in processes)


def _part(fact: Finding | Use) -> object:
    """What the shell does itself, as with /dev/tcp, is told apart by its place in the text."""
    return fact.span if fact.invocation == SHELL else fact.invocation


def _operands(analysis: Analysis, invocation: int) -> list[str | None]:
    call = analysis.invocations[invocation]
    options = (option.partition("=") for option in call.options)
    return [*call.words, *(value for name, _, value in options if name in _SELECTING)]


def _signals(analysis: Analysis, finding: Finding) -> bool:
    return _program(analysis, finding) in system().signalling_programs


def _serves(analysis: Analysis, finding: Finding) -> bool:
    return _program(analysis, finding) in system().serving_programs


def _program(analysis: Analysis, finding: Finding) -> str | None:
    return None if finding.invocation == SHELL else analysis.invocations[finding.invocation].program


def _as_code(finding: Finding, message: str) -> Finding:
    return structs.replace(finding, flag=Flag.RUNS_CODE, message=message)


def _only_concerns_processes(analysis: Analysis) -> bool:
    """It opens no file and runs no code, so it gains nothing from another job's grants."""
    has_files = any(effect.path != os.devnull for effect in analysis.paths)
    programs = [call.argv[0] or "/" for call in analysis.invocations]
    return (
        not has_files
        and not any("/" in program for program in programs)
        and all(_signals(analysis, finding) for finding in analysis.findings)
        and all(use.resource is Resource.PROCESS for use in analysis.uses)
    )


def _has_same_rights(own: Grants, other: Grants) -> bool:
    def rights(grants: Grants) -> Grants:
        return structs.replace(grants, shared_with=(), spellings=(), published_ports=())

    has_stand_ins = any(grant.reach is Reach.STAGED for grant in own.paths)
    as_writer = structs.replace(own, write_workspace=own.write_workspace or other.write_workspace)
    is_private = own.ends_with_command and not (own.shared_with and other.shared_with)
    return rights(as_writer) == rights(other) and not (has_stand_ins or is_private)
