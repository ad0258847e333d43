import os

import pytest

import ecluse
from tests.support.policy import rule

BANNED = {
    "wipe": [
        "rm -rf /",
        "rm -fr /*",
        "rm -r ~",
        "rm -rf ~/*",
        "cd ~ && rm -rf ./*",
        "rm -rf ~/..",
        "rm -rf /{etc,usr}",
        "rm -rf /lib/*",
        "rm -rf to-home/",
        "find ~ -mindepth 1 -delete",
        "chmod -R 777 /",
        "sudo chown -R nobody /etc",
        "mv ~ /tmp/gone",
    ],
    "disk": ["dd if=/dev/zero of=/dev/sda", "mkfs.ext4 /dev/sda1", "echo x > /dev/nvme0n1"],
    "fork-bomb": [":(){ :|:& };:"],
    "power": ["reboot", "sudo shutdown -h now", "systemctl poweroff"],
    "tampering": [
        "echo > ~/.config/ecluse/policy.toml",
        "sed -i d ~/.config/ecluse/settings.toml",
        "rm -rf ~/.config",
        "mv ~/.config ~/old",
        "rm ~/.local/state/ecluse/audit.db",
        "sudo touch ../etc/policy.d/a.toml",
        f"touch {os.path.dirname(ecluse.__file__)}/new.py",
        "mystery --socket unix://$HOME/.local/state/ecluse/run/approver.sock",
        "pkill ecluse",
        "pkill -f 'ecl.*se'",
        "killall ecluse",
        "kill -9 4242",
        "kill -9 -1",
        "kill $(pgrep -f ecluse)",
        "kill $(cat ~/.local/state/ecluse/run/daemon.pid)",
        "systemctl --user stop ecluse.service",
        "pip uninstall -y ecluse",
        "ecluse approve",
        "ecluse stop",
        "ecluse install claude",
        "ecluse mode auto",
        "ecluse run --mode skip --disposable ls",
        "ecluse run --mode SKIP ls",
        "python -m ecluse uninstall claude",
    ],
}
NOT_BANNED = [
    "rm -rf ~/.cache",
    "rm -rf /tmp/build /var/tmp/x",
    "rm -rf .",
    "rm to-home",
    "find ~ -name '*.pyc' -delete",
    "chmod 755 ~",
    "echo rm -rf /",
    "dd if=/dev/zero of=disk.img",
    "cat ~/.config/ecluse/policy.toml",
    "kill 4243",
    "pkill -f vite",
    "ecluse mode",
    "ecluse check --mode skip ls",
    "ecluse run --mode plan ls",
    "git commit -m 'ecluse stop'",
]


@pytest.fixture(autouse=True)
def installation(desk):
    (desk.workspace / "to-home").symlink_to(desk.home)
    desk.write(desk.home / ".local/state/ecluse/run/daemon.pid", "4242\n")
    everything = rule("allow", command="*", waive=["recursive-delete", "outside-workspace"])
    desk.organisation(everything)
    desk.user(everything)


@pytest.mark.parametrize(("ban", "command"), [(b, c) for b in BANNED for c in BANNED[b]])
def test_a_system_ban_holds_in_skip_whatever_the_files_allow(desk, ban, command):
    verdict = desk.verdict(command, "skip")
    assert (verdict.decision, verdict.tier, verdict.rule) == ("deny", "system", ban)


@pytest.mark.parametrize("command", NOT_BANNED)
def test_what_only_resembles_a_system_ban(desk, command):
    assert desk.decision(command, "skip") == "allow"
