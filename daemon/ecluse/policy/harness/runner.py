"""Runs a suite's cases past a judge. Nothing is executed."""

import os
from collections.abc import Callable, Iterator
from datetime import date

from msgspec import Struct, structs

from ecluse.api.verdict import Decision, Situation
from ecluse.policy.harness.disguise import disguises
from ecluse.policy.harness.suite import Suite, SuiteCase, at_home, check_out
from ecluse.policy.harness.target_disguises import target_disguises
from ecluse.policy.installation import Installation
from ecluse.policy.judge import Judgement, judge, judge_files, judge_tool
from ecluse.policy.loading.documents import DocumentError
from ecluse.policy.loading.shapes import folded
from ecluse.policy.loading.store import PolicyStore
from ecluse.policy.model import Policy
from ecluse.policy.rules.conditions import Circumstances
from ecluse.policy.rules.index import Rule
from ecluse.text.terminal import one_line
from ecluse.workspace.root import WorkspaceError, resolve_workspace
from ecluse_classifiers.analysis import Access, Extent

#: Gives the verdict on a case's request.
Judge = Callable[[SuiteCase, Situation], Judgement]


class Result(Struct, frozen=True):
    title: str
    line: int
    failures: tuple[str, ...]  # lines that are safe to show; none if the case passed
    disguises: int = 0


class SuiteReport(Struct, frozen=True):
    path: str
    results: list[Result]
    rules: list[Rule]
    reached: set[Rule]


class _LocalJudge:
    """Judges by the suite's own policy files, and by nothing of this machine's."""

    def __init__(self, suite: Suite, workspace: str, home: str) -> None:
        self._suite, self._workspace, self._home = suite, workspace, home
        self._policies: dict[Circumstances, Policy] = {}
        self.policy = self._policy_for(suite.content.case[0])
        self.reached: set[Rule] = set()
        if self.policy.broken:
            raise DocumentError(*self.policy.broken)

    def _policy_for(self, case: SuiteCase) -> Policy:
        suite, usual = self._suite, self._suite.content
        groups = usual.groups if case.groups is None else case.groups
        today = case.date or usual.date or date.today()
        chosen = Circumstances(case.username or usual.username, frozenset(groups), today)
        if chosen not in self._policies:
            machine = Installation.with_home(self._home)
            store = PolicyStore(machine, suite.organisation, suite.user, lambda: chosen)
            self._policies[chosen] = store.policy(self._workspace)
        return self._policies[chosen]

    def __call__(self, case: SuiteCase, situation: Situation) -> Judgement:
        self.policy = self._policy_for(case)
        if case.path is not None:
            path = os.path.join(situation.cwd, at_home(case.path, self.policy.machine.home))
            access = Access(case.access or "")
            is_tree = access is Access.DELETE and os.path.isdir(path)
            accesses = [(access, path, Extent.ALL if is_tree else Extent.ONE)]
            judgement = judge_files(accesses, situation, self.policy)
        elif case.tool is not None:
            judgement = judge_tool(case.tool, situation, self.policy)
        else:
            judgement = judge(case.command or "", situation, self.policy)
        self.reached.update(match.rule for match in judgement.matches if match.certain)
        trials = {(trial.tier, trial.rule) for trial in judgement.trials}
        self.reached.update(rule for rule in self.policy.rules if (rule.tier, rule.id) in trials)
        return judgement


def run_suite(suite: Suite, disguise: bool = False, remote: Judge | None = None) -> SuiteReport:
    """With `remote`, its policy is what is tested. Raises DocumentError."""
    with suite.scratch() as (workspace, home):
        if remote:
            bare = Policy(Installation.with_home(home))
            results = list(_results(suite, workspace, remote, bare if disguise else None))
            return SuiteReport(suite.path, results, [], set())
        local = _LocalJudge(suite, workspace, home)
        results = list(_results(suite, workspace, local, local.policy if disguise else None))
    rules = [rule for rule in local.policy.rules if not rule.file.startswith(workspace)]
    return SuiteReport(suite.path, results, rules, local.reached)


def _results(suite: Suite, workspace: str, ask: Judge, disguise: Policy | None) -> Iterator[Result]:
    """`disguise` says how to read commands, if other spellings of them are to be tried."""
    for index, case in enumerate(suite.content.case):
        if branch := case.branch or suite.content.branch:
            check_out(workspace, branch)
        try:
            _, cwd = resolve_workspace(workspace, case.cwd)
        except WorkspaceError as error:
            raise DocumentError(
                suite.document.problem(("case", index, "cwd"), str(error))
            ) from None
        mode = case.mode or suite.content.mode
        profile = suite.content.profile if case.profile is None else case.profile
        environment = suite.content.environment | case.environment
        situation = Situation(
            workspace, cwd, mode, case.sandboxed, profile, environment=environment
        )
        failures = list(_mismatches(case, ask(case, situation)))
        spellings = []
        if disguise and case.command and case.expect is Decision.DENY and not failures:
            spellings = disguises(case.command)
            spellings += target_disguises(case.command, disguise.context(situation))
        for spelling in spellings:
            verdict = ask(structs.replace(case, command=spelling), situation).verdict
            if verdict.decision is not Decision.DENY:
                failures.append(f"this disguise gets {verdict.decision}: {spelling}")
        title = f"{one_line(case.title, 100)} [{mode}]"
        line = suite.document.line(("case", index))
        yield Result(title, line, tuple(map(one_line, failures)), len(spellings))


def _mismatches(case: SuiteCase, judgement: Judgement) -> list[str]:
    verdict, found = judgement.verdict, []
    trials = sorted(folded(trial.rule) for trial in judgement.trials)
    if case.trials is not None and trials != sorted(map(folded, case.trials)):
        expected, got = (", ".join(rules) or "none" for rules in (case.trials, trials))
        found.append(f"expected the trial rules {expected}, got {got}")
    if verdict.decision is not case.expect:
        found.append(f"expected {case.expect}, got {verdict.decision}")
    if case.tier is not None and verdict.tier is not case.tier:
        found.append(f"expected the tier {case.tier}, got {verdict.tier or 'none'}")
    if case.rule is not None and folded(verdict.rule) != folded(case.rule):
        found.append(f"expected the rule {case.rule or 'none'}, got {verdict.rule or 'none'}")
    # Further flags may be found, unless the case says that there are none.
    if case.flags is not None and (
        not set(case.flags) <= set(verdict.flags) or (verdict.flags and not case.flags)
    ):
        expected, got = (", ".join(flags) or "none" for flags in (case.flags, verdict.flags))
        found.append(f"expected the flags {expected}, got {got}")
    return [*found, f"reason: {verdict.reason}"] if found else []


def unreached(reports: list[SuiteReport]) -> list[Rule]:
    """The rules that no case of any of the suites matched."""

    def place(rule: Rule) -> tuple[str, str, int]:
        return os.path.realpath(rule.file), rule.kind, rule.position

    reached = {place(rule) for report in reports for rule in report.reached}
    rules = {place(rule): rule for report in reports for rule in report.rules}
    return [rule for where, rule in rules.items() if where not in reached]
