#!/bin/bash
# Runs as root in the virtual machine that boot.sh makes, and nowhere else.
[[ $0 == /guest.sh ]] || { echo "Run boot.sh instead." >&2 && exit 1; }
failures=0
runtime=/run/user/$(id -u dev)

# check CLAIM PATTERN COMMAND...: the command's output and status must match the pattern.
check() {
    local output
    output=$("${@:3}" 2>&1; echo "status=$?")
    if [[ $output =~ $2 ]]; then
        echo "ok      $1"
    else
        printf 'FAILED  %s\n%s\n' "$1" "$output"
        failures=$((failures + 1))
    fi
}
bare() { runuser -u dev -- env -i -C /home/dev/project HOME=/home/dev PATH="$PATH" "$@"; }
dev() { bare XDG_RUNTIME_DIR="$runtime" "$@"; }
run() { dev ecluse run --mode contained "$@"; }
property() { "${ctl[@]}" show --value --property "$1" "$unit"; }
journal() { journalctl --sync && journalctl --identifier ecluse --output cat "$@"; }
eventually() { for _ in {1..120}; do "$@" && return; sleep 1; done; return 1; }
is_other_than() { [[ $(property ActiveState) == active && $(property MainPID) != "$1" ]]; }
comes_back_after() {
    local pid
    pid=$(property MainPID)
    kill "-$1" "$pid" && eventually is_other_than "$pid" && run 'echo again'
}
limit_in_job() {
    local job
    run --memory 96M 'sleep 600' &
    eventually pgrep -f '^sleep 600' >/dev/null
    job=/sys/fs/cgroup$(cut -d: -f3 "/proc/$(pgrep -f '^sleep 600')/cgroup")
    echo "$job $(<"$job/memory.max") $(<"$job/pids.max")"
    pkill -f '^sleep 600' && wait
}
stop_with_job() {
    run 'sleep 700' &
    eventually pgrep -f '^sleep 700' >/dev/null
    "${ctl[@]}" stop "$unit" && wait
    echo "$(property Result) left=$(pgrep -cf '^sleep 700|bwrap')"
}

common_checks() {
    local pid group
    pid=$(property MainPID) group=/sys/fs/cgroup$(property ControlGroup)
    check "it is active" '^active' property ActiveState
    check "a client with XDG_RUNTIME_DIR finds it" "process $pid" dev ecluse status
    check "a client without finds it" "process $pid" bare ecluse status
    check "the sandbox is whole" 'Sandbox +full' dev ecluse status
    check "a command runs" $'^hello\nstatus=0' run 'echo hello'
    check "the hook answers" '"deny"' dev sh -c \
        'echo "{\"tool_name\": \"Bash\", \"tool_input\": {\"command\": \"reboot\"}}" | ecluse-hook claude'
    check "a job has its own cgroup" "$unit/.* 100663296 40" limit_in_job
    check "the memory limit holds" 'memory.*status=137' run --memory 96M 'python3 hog.py'
    check "the process limit holds" 'processes' run 'python3 swarm.py'
    check "the kernel did the killing" 'oom_kill [1-9]' cat "$group/memory.events"
    check "no job's cgroup is left" '^status=0' find "$group" -mindepth 1 -type d -name 'job*'
    check "the daemon outlived both" "^$pid" property MainPID
}

service_checks() {
    common_checks
    check "an approved sudo works" $'0\nstatus=0' dev ecluse run --mode skip --disposable 'sudo id -u'
    dev sh -c 'cp ~/.config/ecluse/policy.toml ~/kept && echo broken >>~/.config/ecluse/policy.toml'
    check "it reloads" 'status=0' "${ctl[@]}" reload "$unit"
    sleep 2
    check "the journal has the warning, as one" 'until this is mended' journal -p warning --since -30s
    dev sh -c 'mv ~/kept ~/.config/ecluse/policy.toml'
    check "it comes back after kill -9" $'again\nstatus=0' comes_back_after KILL
    check "it has its cgroups again" "$unit/.* 100663296 40" limit_in_job
    check "stopping ends a job cleanly" 'success left=0' stop_with_job
}

install -d -o dev -g dev /home/dev/project
dev git init --quiet
dev mkdir -p /home/dev/.config/ecluse
printf 'version = 1\n[limits]\nprocesses = 40\n' | dev tee /home/dev/.config/ecluse/policy.toml >/dev/null
cat >/home/dev/project/hog.py <<'PYTHON'
import os
memory = os.memfd_create("hog")  # in no process's resident size, so only the cgroup counts it
for _ in range(400):
    os.write(memory, bytes(1 << 20))
PYTHON
cat >/home/dev/project/swarm.py <<'PYTHON'
import subprocess
children = [subprocess.Popen(["sleep", "20"], stdout=-3, stderr=-3) for _ in range(80)]
PYTHON
cat >/home/dev/project/latency.py <<'PYTHON'
import os, statistics, subprocess, time
from ecluse.client import Client, Mode, collect

def median_ms(work):
    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start
    return round(1000 * statistics.median(once() for _ in range(30)))

with Client(approver=True) as client:
    session = client.open_session(os.getcwd(), Mode.AUTO, owner_pid=os.getpid()).id
    ours = median_ms(lambda: collect(client.execute(session, "true")))
bare = median_ms(lambda: subprocess.run(["bash", "-c", "true"]))
print(f"        `true` takes {ours} ms, and {bare} ms bare")
PYTHON
echo "$(systemctl --version | head -n1), Linux $(uname -r)"

echo "== The user unit"
loginctl enable-linger dev
eventually dev systemctl --user show-environment &>/dev/null
ctl=(dev systemctl --user) unit=ecluse.service
check "a daemon starts on demand" 'status=0' run true
check "the unit is installed, and takes over" 'is running.*status=0' dev ecluse install systemd
dev /opt/ecluse/bin/python latency.py
service_checks
"${ctl[@]}" start "$unit"
check "the watchdog replaces a frozen daemon" $'again\nstatus=0' comes_back_after STOP
check "it is uninstalled" 'Removed.*status=0' dev ecluse uninstall systemd

echo "== The system template"
ctl=(systemctl) unit=ecluse@dev.service
check "the template is installed" 'status=0' ecluse install systemd --system
check "it starts" 'status=0' systemctl enable --now "$unit"
service_checks

echo "== The system template, hardened"
install -D -m 644 -t /etc/systemd/system/ecluse@.service.d \
    /opt/ecluse/lib/python3*/site-packages/ecluse/systemd/hardened.conf
systemctl daemon-reload
check "it starts" 'status=0' systemctl start "$unit"
common_checks
check "sudo gains nothing" 'no new privileges' dev ecluse run --mode skip --disposable 'sudo id -u'
check "it is uninstalled" 'Removed.*status=0' ecluse uninstall systemd --system
check "the audit trail verifies" 'status=0' dev ecluse log --verify

if ((failures)); then
    journalctl --no-pager --output cat --grep '' --identifier ecluse --identifier systemd | tail -n 80
else
    echo "All checks passed."
fi
