from tests.support.daemon import daemon  # noqa: F401
from tests.support.policy import desk  # noqa: F401
