"""The tutorial, typed from top to bottom on a machine where Ecluse has never run."""

from tests.support.daemon import Daemon
from tests.support.manual import Shell, blocks, is_shown, steps
from tests.support.sandbox import needs_sandbox


@needs_sandbox
def test_each_step_prints_what_the_page_shows(tmp_path):
    machine = Daemon(tmp_path)
    shell = Shell(machine, tmp_path / "bin")
    try:
        for language, text in blocks("tutorial", "console|toml"):
            if language == "toml":
                machine.policy(text)
                continue
            for command, promised in steps(text):
                status, printed = shell.type(command)
                assert is_shown(printed, promised), f"{command}\n{printed}"
                assert promised or status == 0, f"{command}\n{printed}"
    finally:
        machine.cli("stop")
    assert (machine.home / "practice/notes.txt").read_text() == "Buy milk\n"
    assert not (machine.home / ".claude/settings.json").exists()  # as before the install
