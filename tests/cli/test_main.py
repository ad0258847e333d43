import pytest
from click.testing import CliRunner

from ecluse.cli.main import COMMANDS, main


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_has_help(name):
    command = main.get_command(None, name)
    for each in (command, *getattr(command, "commands", {}).values()):
        assert each.help
        options = [p for p in each.params if p.param_type_name == "option" and not p.hidden]
        assert all(option.help for option in options)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ecluse ins", "install"), ("ecluse install ge", "gemini"), ("ecluse run --mode p", "plan")],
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
