"""Where Ecluse keeps its files, by the XDG base directory specification.

The hook client imports this on every tool call, so it uses nothing but `os`.
"""

import os

ORGANISATION_POLICY_FOLDER = "/etc/ecluse/policy.d"


def _base(value: str, fallback: str) -> str:
    # The specification says to ignore a relative path.
    return os.path.join(value if os.path.isabs(value) else os.path.expanduser(fallback), "ecluse")


def config_folder() -> str:
    return _base(os.environ.get("XDG_CONFIG_HOME", ""), "~/.config")


def config_folder_in(environment: dict[str, str]) -> str:
    """As a process with that environment would find it."""
    return _base(environment.get("XDG_CONFIG_HOME", ""), f"{environment.get('HOME', '~')}/.config")


def state_folder() -> str:
    return _base(os.environ.get("XDG_STATE_HOME", ""), "~/.local/state")


def socket_folder() -> str:
    """A daemon is found whether or not it was started with XDG_RUNTIME_DIR, and we were."""
    runtime, lasting = os.environ.get("XDG_RUNTIME_DIR", ""), os.path.join(state_folder(), "run")
    if os.path.isabs(runtime):
        usual = os.path.join(runtime, "ecluse")
        return lasting if not _is_taken(usual) and _is_taken(lasting) else usual
    return os.readlink(signpost()) if not _is_taken(lasting) and _is_taken(signpost()) else lasting


def signpost() -> str:
    """A link to the socket folder of the daemon that started last."""
    return os.path.join(state_folder(), "sockets")


def _is_taken(folder: str) -> bool:
    try:
        return os.path.getsize(os.path.join(folder, "daemon.pid")) > 0
    except OSError:
        return False


def agent_socket() -> str:
    return os.path.join(socket_folder(), "agent.sock")


def approver_socket() -> str:
    return os.path.join(socket_folder(), "approver.sock")


def hook_socket() -> str:
    return os.path.join(socket_folder(), "hook.sock")
