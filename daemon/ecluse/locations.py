"""Where Ecluse keeps its files, by the XDG base directory specification.

The hook client imports this on every tool call, so it uses nothing but `os`.
"""

import os

ORGANISATION_POLICY_FOLDER = "/etc/ecluse/policy.d"


def _base(variable: str, fallback: str) -> str:
    # The specification says to ignore a relative path.
    value = os.environ.get(variable, "")
    return os.path.join(value if os.path.isabs(value) else os.path.expanduser(fallback), "ecluse")


def config_folder() -> str:
    return _base("XDG_CONFIG_HOME", "~/.config")


def state_folder() -> str:
    return _base("XDG_STATE_HOME", "~/.local/state")


def socket_folder() -> str:
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    if os.path.isabs(runtime):
        return os.path.join(runtime, "ecluse")
    return os.path.join(state_folder(), "run")


def agent_socket() -> str:
    return os.path.join(socket_folder(), "agent.sock")


def approver_socket() -> str:
    return os.path.join(socket_folder(), "approver.sock")


def hook_socket() -> str:
    return os.path.join(socket_folder(), "hook.sock")
