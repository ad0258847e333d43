"""One thing that a sandbox shows of the host."""

from enum import Enum

from msgspec import Struct


class Kind(Enum):
    READ = "read"
    WRITE = "write"
    LAYER = "layer"  # `source` is readable, and writes go to the lasting folder `layer`
    LINK = "link"  # a symlink at `target` whose text is `source`


class Mount(Struct, frozen=True):
    kind: Kind
    source: str
    target: str
    layer: str = ""
    #: A folder of the user's, in which secrets stay hidden and protected paths read-only.
    screened: bool = False
