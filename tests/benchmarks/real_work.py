"""Git and servers in the sandbox, over gRPC, against the same commands run bare."""

from tests.benchmarks.measuring import COMPARISON, compared, medians, run
from tests.benchmarks.sandbox import execute
from tests.support.servers import free_port

HEADER = COMPARISON
_CONNECTIONS = """import socket, sys
server = socket.create_server(("127.0.0.1", 0))
for _ in range(int(sys.argv[1])):
    with socket.create_connection(server.getsockname()), server.accept()[0]:
        pass
"""


def rows(inputs):
    daemon = inputs.daemon(inputs.workspace(100))
    with daemon:
        session = daemon.open("contained")

        def row(what, command, rounds=20, bare_command=""):
            bare, ours = medians(
                rounds,
                lambda _: run(daemon, "bash", "-c", bare_command or command),
                lambda _: execute(daemon, session, command),
            )
            return compared(what, ours, "bare", bare)

        run(
            daemon,
            "bash",
            "-c",
            "git init -q; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty",
        )
        for first, last in ((1, 1), (2, 20)):
            adding = f"for n in $(seq {first} {last}); do git worktree add -q ~/tree$n; done"
            run(daemon, "bash", "-c", adding)
            yield row(f"`git status`, {last} other worktrees", "git status")
            yield row(f"`git add`, {last} other worktrees", "git add -u")
        (daemon.workspace / "connect.py").write_text(_CONNECTIONS)
        for count in (1, 2000):
            yield row(f"{count:,} connections on loopback", f"python3 connect.py {count}", 5)
        port = free_port()
        list(
            daemon.agent.execute(
                session, f"python3 -m http.server -b 127.0.0.1 {port} &>/dev/null", detach_after=0
            )
        )
        execute(daemon, session, f"curl -s --retry 20 --retry-connrefused localhost:{port}")
        published = daemon.approver.publish_port(session, port).host_port
        yield row("`ps`, beside a running server", "ps aux")
        get = "curl -s localhost:{}".format
        yield row("`curl` to it; bare, through its published port", get(port), 20, get(published))
