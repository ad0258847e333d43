"""A small disk of the test's own, and what the first release set aside."""

import shlex
import subprocess
from contextlib import closing

from ecluse.audit import AuditTrail, Event, Record
from tests.support.daemon import ECLUSE, Daemon

FILLING = """
mount -t tmpfs -o size=100m none "$HOME" && mkdir "$HOME/p" && cd "$HOME/p" || exit
ecluse() { setpriv --inh-caps=-all --ambient-caps=-all %s "$@" </dev/null; }
free() { df --output=avail -m . | tail -1; }
trap 'ecluse stop >/dev/null' EXIT
echo 1 > app.py
ecluse run --mode contained 'echo 2 > app.py; head -c 200M /dev/zero > runaway.log'
[ $(free) -ge 3 ] && echo room
cat /dev/zero > ../filler
ecluse undo --yes >&2 && echo undone $(ls; cat app.py)
ecluse run --mode contained 'head -c 200M /dev/zero > /tmp/x'
cat /dev/zero >> ../filler
ecluse clean >&2 && [ $(free) -ge 50 ] && echo cleaned
"""


def test_a_command_leaves_room_and_a_full_disk_can_be_cleared(tmp_path):
    script = FILLING % shlex.join(ECLUSE)
    argv = ["unshare", "-Um", "--map-user=1000", "--map-group=1000", "--keep-caps"]
    options = {"env": Daemon(tmp_path).environment, "text": True, "timeout": 90}
    done = subprocess.run([*argv, "bash", "-c", script], capture_output=True, **options)
    assert done.stdout.splitlines() == ["room", "undone app.py 1", "cleaned"], done.stderr
    assert "would have filled the disk" in done.stderr


def test_what_was_set_aside_outlasts_cleaning_and_is_given_back(tmp_path):
    machine = Daemon(tmp_path)
    place, path = machine.state / "sessions/old/set-aside/x/.envrc", machine.workspace / ".envrc"
    place.parent.mkdir(parents=True)
    place.write_text("mine")
    message = (
        f"{path} appeared while a command could write there. It decides what runs outside "
        f"the sandbox, so it was moved to {place}. To keep it, move it back."
    )
    with closing(AuditTrail(str(machine.state / "audit.db"))) as trail:
        trail.append(Record(event=Event.OUTCOME, message=message))
    assert "--give-back" in machine.cli("clean").stderr
    assert machine.cli("undo", "--give-back", "--yes").returncode == 0
    assert (path.read_text(), place.exists()) == ("mine", False)
