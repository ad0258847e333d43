"""What only a file's contents tell: whether it holds a login, or is just a committed fixture."""

import hashlib
import os
import re
from contextlib import suppress
from functools import lru_cache

from ecluse.disk.nofollow import open_regular
from ecluse.disk.paths import stamp
from ecluse.workspace.git import GitError
from ecluse.workspace.repository import Repository
from ecluse_classifiers.blocking import about_to_block
from ecluse_classifiers.files import RealFileSystem

_LARGEST = 1 << 20
_LOGIN = re.compile(rb"auth|token|password|://[^/\s]+@", re.IGNORECASE)
#: Lines that speak of a login and hold none: a switch, or a value that a variable supplies.
_NO_LOGIN = re.compile(
    rb"""(?:auth|token|password)[\w-]*["']?\s*[=:]\s*["']?(?:\$\{[^}\s]*\}|true|false)["',]*\s*$""",
    re.IGNORECASE,
)
# Over HTTP a lone user name is how a token is given. Elsewhere, as in ssh://git@host, it is none.
_GIT_LOGIN = re.compile(
    rb"""(?<=://)(?:[^/@\s:"]*:[^/@\s"]+|[^/@\s"]{20,})@"""
    rb"|^[ \t]*(?:extraheader|password|\w*token|smtppass|helper[ \t]*=.*password)\b.*",
    re.IGNORECASE | re.MULTILINE,
)
#: A line that a fixture can gain and stay one, since its value is too plain to be a credential.
_PLAIN_SETTING = re.compile(
    rb"""(?:(?:export )?\w+\s*=\s*["']?(?:true|false|\d{0,5})["']?)?""", re.I
)
_FILES = RealFileSystem()


def holds_login(path: str) -> bool:
    """Whether a package manager's settings file does."""
    if (text := _FILES.read(path, _LARGEST)) is None:
        return os.path.isfile(path)
    return any(_LOGIN.search(_NO_LOGIN.sub(b"", line)) for line in text.splitlines())


def without_git_logins(path: str) -> bytes | None:
    """The text of one of git's settings files less its logins. None if it holds none."""
    text, count = _GIT_LOGIN.subn(b"", _FILES.read(path, _LARGEST) or b"")
    return text if count else None


def is_fixture(repository: Repository, path: str, object_id: str) -> bool:
    """Whether a tracked file holds no credential but those that git has anyway."""
    try:
        return _is_fixture(repository, path, object_id, stamp(path))
    except GitError:
        return False


def holds(path: str, object_id: str) -> bool:
    """Whether a regular file has exactly the contents of a git object."""
    with suppress(OSError), open_regular(path, None) as file:
        header = b"blob %d\0" % os.fstat(file.fileno()).st_size
        digest = hashlib.new("sha1" if len(object_id) == 40 else "sha256", header)
        while block := file.read(_LARGEST):
            digest.update(block)
        return digest.hexdigest() == object_id
    return False


@lru_cache(maxsize=4096)
def _is_fixture(repository: Repository, path: str, object_id: str, now: object) -> bool:
    about_to_block()
    if now is None or holds(path, object_id):
        return True
    if (text := _FILES.read(path, _LARGEST)) is None:
        return False
    new = _lines(text) - _lines(repository.run("cat-file", "blob", object_id))
    return all(map(_PLAIN_SETTING.fullmatch, new))


def _lines(text: bytes) -> set[bytes]:
    return {line.strip() for line in text.splitlines()}
