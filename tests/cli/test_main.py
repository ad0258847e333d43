import pytest
from click.testing import CliRunner

from ecluse.cli.main import COMMANDS, main
from ecluse.client import Read, Write
from tests.support.daemon import Daemon


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_has_help(name):
    command = main.get_command(None, name)
    for each in (command, *getattr(command, "commands", {}).values()):
        assert each.help
        options = [p for p in each.params if p.param_type_name == "option" and not p.hidden]
        assert all(option.help for option in options)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ecluse ins", "install"),
        ("ecluse check --profile pyt", "python"),
        ("ecluse install ge", "gemini"),
        ("ecluse run --mode p", "plan"),
    ],
)
def test_completion(typed, offered):
    shell = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    environment = shell | {"_ECLUSE_COMPLETE": "bash_complete"}
    assert (
        CliRunner().invoke(main, prog_name="ecluse", env=environment).output == f"plain,{offered}\n"
    )


@pytest.mark.parametrize("no_color", ["", "1"])
def test_no_color_reaches_subcommands(tmp_path, no_color):
    folders = ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR")
    environment = dict.fromkeys(folders, str(tmp_path)) | {"NO_COLOR": no_color}
    output = CliRunner().invoke(main, ["doctor"], env=environment, color=True).output
    assert "Sandbox level" in output
    assert ("\x1b[" in output) != bool(no_color)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_the_completion_script_calls_back(shell):
    assert (
        f"_ECLUSE_COMPLETE={shell}_complete"
        in CliRunner().invoke(main, ["completion", shell]).output
    )


def test_completion_knows_the_workspaces_sessions_and_operations(tmp_path):
    with Daemon(tmp_path) as daemon:
        session = daemon.open("auto")
        operation = daemon.agent.access_file(session, Write("a.txt", "a")).permit.operation_id
        read = daemon.agent.access_file(session, Read("a.txt")).permit.operation_id

    def offered(typed):
        shell = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
        environment = daemon.environment | shell | {"_ECLUSE_COMPLETE": "bash_complete"}
        return daemon.cli(env=environment).stdout

    assert offered("ecluse undo ") == f"plain,{operation}\n"
    assert offered("ecluse log --operation ") == f"plain,{read}\nplain,{operation}\n"
    assert offered("ecluse log --session ") == f"plain,{session}\n"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("chekc", "check"),
        ("help", "--help"),
        ("check --mode contaned ls", "contained"),
        ("mode contianed", "contained"),
        ("install claude-code", "claude"),
        ("install claude --mode autonomus", "autonomous"),
        ("uninstall codx", "codex"),
        ("log --flag netwrok", "network"),
        ("log --event decison", "decision"),
        ("completion bsh", "bash"),
        ("policy import --from gemni a", "gemini"),
    ],
)
def test_a_typing_mistake_gets_a_suggestion(typed, meant):
    assert f"did you mean `{meant}`?" in CliRunner().invoke(main, typed.split()).output
