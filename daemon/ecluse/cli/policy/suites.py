"""`ecluse policy test`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import BinaryIO

import click

from ecluse.api import file_requests
from ecluse.api.verdict import Situation
from ecluse.cli.explain import styled
from ecluse.policy.harness.junit import junit_xml
from ecluse.policy.harness.runner import Judge, SuiteReport, run_suite, unreached
from ecluse.policy.harness.suite import Suite, SuiteCase
from ecluse.policy.judge import Judgement
from ecluse.policy.loading.documents import DocumentError, DocumentProblem
from ecluse.text.terminal import one_line
from ecluse_classifiers.analysis import Analysis


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path())
@click.option("--disguise", is_flag=True, help="Try each denied command in other spellings too.")
@click.option("--junit", type=click.File("wb"), help="Also write the results here, as JUnit XML.")
@click.option("--daemon", is_flag=True, help="Test the running daemon's policy, not the suite's.")
def test(files: Sequence[str], disguise: bool, junit: BinaryIO | None, daemon: bool) -> None:
    """Run suites of expected verdicts. Executes no command. Exits 1 on any failure."""
    reports: list[SuiteReport] = []
    problems: list[DocumentProblem] = []
    with _daemon_judge() if daemon else nullcontext() as remote:
        for path in files:
            try:
                reports.append(run_suite(Suite(path), disguise, remote))
            except DocumentError as error:
                problems += error.problems
    if junit:
        junit.write(junit_xml(reports, problems))
    _show(reports, problems, disguise)
    failed = any(result.failures for report in reports for result in report.results)
    sys.exit(1 if failed or problems else 0)


def _show(reports: list[SuiteReport], problems: list[DocumentProblem], disguise: bool) -> None:
    for problem in problems:
        click.echo(f"{styled('error', 'red')}: {one_line(str(problem))}")
    for report in reports:
        for result in report.results:
            if result.failures:
                place = f"{one_line(report.path)}:{result.line}"
                click.echo(f"{styled('FAIL', 'red')} {place}: {result.title}")
                click.echo("\n".join(f"     {line}" for line in result.failures))
    if missed := unreached(reports):
        click.echo("Rules that no case reached:")
        for rule in missed:
            click.echo(one_line(f"     {rule.kind} {rule.id} ({rule.tier}, {rule.file})"))
    results = [result for report in reports for result in report.results]
    failed = sum(bool(result.failures) for result in results)
    summary = f"{len(results) - failed} passed, {failed} failed"
    if problems:
        summary += f", {len(problems)} errors"
    if disguise:
        summary += f", {sum(result.disguises for result in results)} disguises tried"
    click.echo(styled(summary, "red" if failed or problems else "green"))


@contextmanager
def _daemon_judge() -> Iterator[Judge]:
    from ecluse.api.calls import ToolCall
    from ecluse.client import Client, ClientError  # gRPC is slow to import

    def ask(case: SuiteCase, situation: Situation) -> Judgement:
        checked = client.check(
            command=case.command,
            file=None if case.path is None else _file_request(case.path, case.access),
            tool=None if case.tool is None else ToolCall(case.tool),
            workspace=situation.workspace,
            cwd=situation.cwd,
            mode=situation.mode,
            profile=situation.profile,
        )
        return Judgement(Analysis(), checked.verdict)

    try:
        with Client() as client:
            yield ask
    except ClientError as error:
        raise click.ClickException(one_line(str(error))) from None


def _file_request(path: str, access: str | None) -> file_requests.FileRequest:
    if access == "write":
        return file_requests.Write(path, "")
    if access == "delete":
        return file_requests.Delete(path, recursive=True)
    return file_requests.ListFolder(path) if access == "list" else file_requests.Read(path)
