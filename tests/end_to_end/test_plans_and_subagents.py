"""Plans, questions, and sessions below sessions."""

from ecluse.client import Answer, Mode, Plan, Question, Read, Write
from tests.support.calls import TOKEN, ban, fails, is_running, meanwhile, records, run
from tests.support.daemon import eventually

PLAN = Plan(
    "Add a parser",
    steps=("Write it", f"Publish it with {TOKEN}"),
    files=("parser.py",),
    dependencies=("lark",),
    verification="Its tests pass",
    commands=("touch parser.py", "git push", "rm -rf /"),
)


def test_an_approved_plan_moves_the_session_to_the_default_mode(daemon):
    daemon.approver.set_default_mode(Mode.AUTO)
    session = daemon.open("plan")
    with daemon.answering(accept=False, message="Use no library."):
        reply = daemon.agent.submit_plan(session, PLAN)
    assert (reply.answer, reply.message) == (Answer.REJECTED, "Use no library.")
    assert daemon.agent.get_session(session).mode is Mode.PLAN

    with daemon.answering() as asked:
        assert daemon.agent.submit_plan(session, PLAN).answer is Answer.ACCEPTED
    [request] = asked
    assert (request.plan.files, request.plan.dependencies) == (PLAN.files, PLAN.dependencies)
    assert [verdict.decision for verdict in request.plan_verdicts] == ["allow", "ask", "deny"]
    assert request.secrets
    assert TOKEN not in repr((request, records(daemon, session)))
    assert daemon.agent.get_session(session).mode is Mode.AUTO
    with fails("FAILED_PRECONDITION", "plan mode"):
        daemon.agent.submit_plan(session, PLAN)


def test_a_question_gets_the_persons_words(daemon):
    session, question = daemon.open("plan"), Question("Which parser?", ("lark", "by hand"))
    with daemon.answering(message="By hand.") as asked:
        assert daemon.agent.ask_question(session, question).message == "By hand."
    assert asked[0].question == question
    assert daemon.agent.get_session(session).mode is Mode.PLAN
    with fails("INVALID_ARGUMENT", "needs its text"):
        daemon.agent.ask_question(session, Question(" "))
    with fails("INVALID_ARGUMENT", "at most"):
        daemon.agent.ask_question(session, Question("?" * 200_000))


def test_a_subagent_has_at_most_what_its_parent_has(daemon):
    (daemon.workspace / ".git").mkdir()
    parent = daemon.open("auto", limits={"memory": 1 << 30})
    child = daemon.agent.open_session(parent_id=parent, limits={"memory": 2 << 30, "wall_time": 5})
    assert (child.mode, child.workspace) == (Mode.AUTO, str(daemon.workspace))
    assert (child.parent_id, daemon.approver.get_session(child.id).parent_id) == ("", parent)
    assert (child.limits["memory"], child.limits["wall_time"]) == (1 << 30, 5)
    with fails("PERMISSION_DENIED", "at most its parent's"):
        daemon.open("contained", parent_id=parent)
    with fails("PERMISSION_DENIED", "at most its parent's"):
        daemon.approver.set_mode(child.id, Mode.CONTAINED)
    with fails("INVALID_ARGUMENT", "outside the workspace"):
        daemon.agent.open_session(str(daemon.workspace.parent), parent_id=parent)
    with fails("PERMISSION_DENIED", "protected"):
        daemon.agent.open_session(".git", parent_id=parent)
    with fails("PERMISSION_DENIED", "profile"):
        daemon.agent.open_session(parent_id=parent, profile="python")


def test_a_subagent_in_a_subfolder_keeps_the_workspaces_policy(daemon):
    (daemon.workspace / "docs").mkdir()
    (daemon.workspace / "top.txt").write_text("top")
    (daemon.workspace / ".ecluse.toml").write_text(ban("tac"))
    child = daemon.agent.open_session("docs", parent_id=daemon.open("auto")).id
    assert daemon.agent.check(child, file=Read("../top.txt")).verdict.decision == "ask"
    assert daemon.agent.check(child, "tac a").verdict.rule == "the-rule"
    changes = daemon.agent.access_file(child, Write("a.md", "a")).changes
    assert [change.path for change in changes.paths] == ["docs/a.md"]


def test_a_subagent_follows_its_parent_down_but_not_up(daemon):
    parent = daemon.open("auto")
    child = daemon.agent.open_session(parent_id=parent).id
    grandchild = daemon.agent.open_session(parent_id=child).id
    daemon.agent.set_mode(parent, Mode.PLAN)
    with fails("FAILED_PRECONDITION", "parent"):
        daemon.agent.submit_plan(child, PLAN)
    daemon.approver.set_mode(parent, Mode.AUTO)
    assert [daemon.agent.get_session(each).mode for each in (child, grandchild)] == [Mode.PLAN] * 2


def test_a_subagent_names_its_chain_and_ends_with_its_parent(daemon):
    parent = daemon.open("auto", client="lead")
    child = daemon.agent.open_session(parent_id=parent, client="tester").id
    run(daemon, child, "sleep 91.1", detach_after=0)
    eventually(lambda: is_running("91.1"))
    call = meanwhile(run, daemon, child, "git push")
    assert daemon.request(parent).chain == ("lead", "tester")
    daemon.agent.close_session(parent)
    assert not is_running("91.1")
    assert call.result().permit.answer is Answer.WITHDRAWN
    with fails("NOT_FOUND"):
        daemon.agent.get_session(child)


def test_a_subagents_operations_and_time_can_be_bounded(daemon):
    parent = daemon.open("auto")
    child = daemon.agent.open_session(parent_id=parent, max_operations=2).id
    grandchild = daemon.agent.open_session(parent_id=child).id
    for session in (child, grandchild):
        assert daemon.agent.authorize(session, "ls").granted
    for session in (child, grandchild):
        with fails("RESOURCE_EXHAUSTED", "operations"):
            daemon.agent.authorize(session, "ls")
    assert daemon.agent.authorize(parent, "ls").granted

    brief = daemon.agent.open_session(parent_id=parent, lifetime=0.05).id
    eventually(lambda: brief not in [each.id for each in daemon.approver.list_sessions()])
