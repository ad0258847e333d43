"""Reading package managers' settings, by what their many formats have in common."""

import re
from urllib.parse import unquote

from ecluse.text.decoding import split_lines
from ecluse.text.masking import find_secrets
from ecluse_classifiers.addresses import without_login

_COMMENT = re.compile(r"^\s*[#;].*|<!--(?s:.*?)-->|<(?:settings|toolchains)\b[^>]*>", re.MULTILINE)
_URL = re.compile(r"""https?://[^\s"'<>,|]+""")
_FILE_URL = re.compile(r"""file://(?:localhost)?(/[^\s"'<>,|]*)""")
# Keys that name a local index or certificate, with any lines that continue their value.
_PATH_SETTING = re.compile(
    r"^\s*(?:cert|cafile|cainfo|ssl_verify|find[-_]links|(?:extra[-_])?index[-_]url|constraint"
    r"|directory|local-registry|nodedir)\s*[=:](.*(?:\n[ \t]+[^=\n]*$)*)",
    re.MULTILINE | re.IGNORECASE,
)
_PATH = re.compile(r"""(?<![^\s"'\[])~?/[^\s"',\]]+""")
_PROXY = re.compile(r"""^\s*(?:\w+_)?(?:https?-?)?proxy\s*[=:\s]\s*["']?([^\s"']+)""", re.M | re.I)
_LOGIN_ELEMENT = re.compile(r"<(password|passphrase|privateKey|value)>.*?</\1>", re.DOTALL)
_LOGIN_LINE = re.compile(
    r"""(?:token|passw|passphrase|secret|auth(?!or[^i])|key(?!ring))[\w.-]{0,40}["']?\s*[=:]"""
    r"|^BUNDLE_(?!BUILD|MIRROR|GEM__|LOCAL)\w+__",  # Bundler's key for a login is the host's name
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"\$\{(?:env\.)?(\w+)")


def urls_in(text: str) -> list[str]:
    """The registries that the settings name."""
    return _URL.findall(_PROXY.sub("", _COMMENT.sub("", text)))


def paths_in(text: str) -> list[str]:
    """The local indexes and certificates that the settings name."""
    text = _COMMENT.sub("", text)
    named = [path for value in _PATH_SETTING.findall(text) for path in _PATH.findall(value)]
    return [*named, *map(unquote, _FILE_URL.findall(text))]


def proxies_in(text: str) -> list[str]:
    return [proxy for proxy in _PROXY.findall(text) if ":" in proxy]


def variables_in(text: str) -> list[str]:
    """The variables whose values the settings take, as in `_authToken=${NPM_TOKEN}`."""
    return _REFERENCE.findall(_COMMENT.sub("", text))


def without_logins(text: str) -> str:
    """The same settings, less each line and element that may hold a credential."""
    lines = split_lines(without_login(_LOGIN_ELEMENT.sub("", text)))
    return "".join(line for line in lines if not (_LOGIN_LINE.search(line) or find_secrets(line)))
