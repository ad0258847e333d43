"""Lets pytest collect policy suites. Every pytest run loads this, so it imports late."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ecluse.policy.harness.runner import Result


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("ecluse_suites", "Globs of Ecluse policy suites.", "args", ["*suite.toml"])
    parser.getgroup("ecluse").addoption(
        "--ecluse-disguise",
        action="store_true",
        help="Also try other spellings of each command that a policy suite expects to be denied.",
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> SuiteFile | None:
    is_named = file_path.suffix == ".toml" and parent.session.isinitpath(file_path)
    if (is_named and b"[[case]]" in file_path.read_bytes()) or any(
        file_path.match(glob) for glob in parent.config.getini("ecluse_suites")
    ):
        return SuiteFile.from_parent(parent, path=file_path)
    return None


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[CaseItem]:
        from ecluse.policy.harness.runner import run_suite
        from ecluse.policy.harness.suite import Suite
        from ecluse.policy.loading.documents import DocumentError

        try:
            report = run_suite(Suite(str(self.path)), self.config.getoption("ecluse_disguise"))
        except DocumentError as error:
            raise self.CollectError(str(error)) from None
        for number, result in enumerate(report.results, 1):
            yield CaseItem.from_parent(self, name=f"{number}: {result.title}", result=result)


class CaseItem(pytest.Item):
    def __init__(self, *, result: Result, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.result = result

    def runtest(self) -> None:
        if self.result.failures:
            pytest.fail("\n".join(self.result.failures), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.result.line - 1, self.name
