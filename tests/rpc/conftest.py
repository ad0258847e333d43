from tests.end_to_end.conftest import daemon, shared_daemon  # noqa: F401
