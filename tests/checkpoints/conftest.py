from tests.support.checkpoints import project  # noqa: F401
