from tests.support.policy import desk  # noqa: F401
