"""What keys and passwords look like. Every pattern here takes linear time."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial

_Found = Iterator[tuple[int, int, str]]  # start, end, kind
_Finder = Callable[[str], _Found]


def scan(text: str) -> list[tuple[int, int, str]]:
    """The start, end and kind of each secret, by start. They may overlap."""
    lowered = text.lower()
    # Ordinary text stops at these substring tests, which cost far less than any pattern.
    finders = [finder for hint, finder in _PREFIXES if hint in text]
    finders += [finder for hint, finder in _WORDS if hint in lowered]
    if not finders:
        return []
    found = [each for finder in dict.fromkeys(finders) for each in finder(text)]
    return sorted(found, key=lambda each: each[0])


def is_plain(value: str) -> bool:
    """Words or a dotted name, as code and prose are made of."""
    return re.fullmatch(r"[A-Za-z_][A-Za-z_./ -]*", value) is not None


# Compiled on first use, and never dropped from the cache that `re` shares with the whole process.
_compile = cache(re.compile)

# Tokens that their issuer's prefix gives away.

_TOKEN = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=/bot))(?:{})[A-Za-z0-9_-]*"


def _shaped(kind: str, shape: str, text: str) -> _Found:
    for match in _compile(_TOKEN.format(shape)).finditer(text):
        yield match.start(), match.end(), kind


# Of other services, whose tokens go on with a long run of letters and digits.
_OTHER_PREFIXES = """dop_v1_ doo_v1_ dor_v1_ dapi dp.pt. fo1_ glsa_ glffct- HRKU-AA hvs. hvb.
    pplx- pscale_tkn_ pscale_pw_ PMAK- pul- rubygems_ sgp_ sha256~ shpat_ shpca_ shppa_ shpss_
    lin_api_ ntn_ sntryu_ xkeysib- AKCp"""
_OTHER_SHAPE = r"(?:{})(?=[\w-]{{0,40}}\d)(?=[\w-]{{0,40}}[A-Za-z0-9]{{16}})[\w-]{{20}}".format(
    "|".join(map(re.escape, _OTHER_PREFIXES.split()))
)

# Each kind, the substrings without which it cannot occur, and its shape.
_SHAPES = (
    ("AWS key", "AKIA ASIA ABIA ACCA A3T", r"A(?:KIA|SIA|BIA|CCA|3T\w)[A-Z0-9]{16}"),
    ("GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"gh[pousr]_\w{36}|github_pat_\w{22}"),
    (
        "GitLab token",
        "glpat- gldt- glrt- glptt- glcbt- gloas- glft- glsoat- glimt- glagent- GR1348941",
        r"(?:gl(?:pat|dt|rt|ptt|cbt|oas|ft|soat|imt|agent)-|GR1348941)[\w-]{20}(?:[\w-]*+\.\w\w\.)?",
    ),
    ("PyPI token", "pypi-AgE", r"pypi-AgE[\w-]{50}"),
    ("SendGrid key", "SG.", r"SG\.[\w-]{22}\.[\w-]{43}"),
    ("Slack token", "xox xapp-", r"(?:xox[abeoprs]|xapp)-\d++-\w"),
    ("Slack webhook", "hooks.slack", r"https://hooks\.slack\.com/(?:\w++/){2,4}\w"),
    ("Square secret", "sq0csp- sq0atp-", r"sq0(?:csp|atp)-[\w\\-]{22,43}"),
    ("Telegram token", ":AA", r"\d{8,10}:AA[\w-]{33}"),
    (
        "API key",
        "sk-",
        r"(?<!-)sk-(?=[\w-]{0,40}\d)(?:(?:ant|proj|or|svcacct|admin)-[\w-]{16}|[A-Za-z0-9]{20})",
    ),
    (
        "Stripe key",
        "k_live_ k_test_ k_prod_ whsec_",
        r"(?:[rs]k_(?:live|test|prod)|whsec)_[A-Za-z0-9]{16}",
    ),
    ("Google key", "AIza ya29. GOCSPX-", r"AIza[\w-]{35}|(?:ya29\.|GOCSPX-)[\w-]{20}"),
    ("npm token", "npm_", r"npm_[A-Za-z0-9]{36}"),
    ("Hugging Face token", "hf_", r"hf_[A-Za-z0-9]{30}"),
    ("service token", _OTHER_PREFIXES, _OTHER_SHAPE),
    ("age key", "AGE-SECRET", r"AGE-SECRET-KEY-1[A-Z0-9]{58}"),
    ("JSON Web Token", "eyJ", r"(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\."),
)

#: The kinds that no example or library's code has by chance.
ISSUED_KINDS = frozenset(kind for kind, _, _ in _SHAPES) - {"JSON Web Token", "service token"}

# Private keys: as a file, in a diff, or in a string with `\n` for its line ends.

_GAP = r"""(?:\\{1,2}[nr]|\n\+|\n-(?!-)| \+\s|[\s"',\\]){1,80}"""
_PRIVATE_KEY = (
    r"BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
    rf"(?:{_GAP}(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{0,100}}+){{0,4}}(?:{_GAP})?"
    rf"(?P<value>[A-Za-z0-9][\w+/=]*+(?:{_GAP}[\w+/=]{{16,}}+)*(?:{_GAP}[\w/=][\w+/=]*+(?={_GAP}[-=]))?)"
)


def _private_keys(text: str) -> _Found:
    for match in _compile(_PRIVATE_KEY).finditer(text):
        if len(match["value"]) >= 16 or not match["value"].islower():
            yield *match.span("value"), "private key"


# Values that the words before them give away.

# In quotes, one word or a phrase with no shell syntax. Bare, one shell word, unless the rest of the
# line reads as more of a generated password.
_VALUE = r"""(?:
    (?P<quote>\\?["'])
    (?P<quoted>(?:(?!(?P=quote))\S){1,4096}|[\w!?.,@\#%^+-]++(?:\ [\w!?.,@\#%^+-]++){1,12})
    (?=(?P=quote))
  | (?P<bare>(?:[^\s"'`;|&<>()\\]++|\\[^\s"'nr])+
    (?:[;|&<>()](?=[^\s"'`/=]{0,64}[\d!@\#%^*])[^\s"'`/=]{1,64}(?=\r?$))?)
)"""
_REFERENCE = r"""(?x)
    .*(?:\$[({]|`|\{\{)                                 # a substitution or a template
  | \$(?:[A-Za-z_]\w*(?:$|[/:.,$\\-])|[\d@*]?$)          # a variable
  | %(?:s$|\(|\w+%) | \{[\w.!:]*\}?$ | <.*>$ | (.)\1*$  # a placeholder
  | (?:~|\.{0,2})/[a-z_.-][\w./-]*$(?<![\w/]{30})       # a path
  | \[ | \#[0-9a-fA-F]{6}$                              # a list, a pattern or a colour
  | (?i:true|false|yes|no|none|null|nil|undefined)[,}\]]*$
"""
_NAME = r"""
    (?P<word>pass(?:word|wd|phrase)|(?<=[_.-])pass|pwd|secret|token|(?<=_)auth
      | (?:api|access|secret|private|signing|encryption|account|master|licen[cs]e|auth)[_-]?key
      | (?-i:(?<=_)(?<!CACHE_)(?<!PUBLIC_)KEY))
    (?:[_-]?(?:base|value|prod|\d{1,2}))?
"""
_SIGN = r"""
    =(?![=>~])                                           # NAME=x
  | (?::\ ?str(?:ing)?)?[ \t]{1,40}[:?]?=[ \t]{0,40}     # name = x, name := x, name: str = x
  | \ ?=>\ ? | :(?!:)[ \t]{0,40}                         # name => x, name: x
  | >(?=[^<\s]{1,200}</)                                 # <name>x</name>
  | [ ]                                                  # --name x
"""
# The look-ahead, at the first letters of the names, only saves time.
_ASSIGNMENT = rf"""(?imx) (?=[aeklmpst]) {_NAME} (?:\\?["']\]?)? (?P<sign>{_SIGN}) {_VALUE}"""
_CALL = r"[!*&]?[A-Za-z_][\w.?]*+(?:[(\[]|<(?!/))(?![^)\]>]*[!@#%^])"
_ARGUMENT_OR_FIELD = r"[&*]?[A-Za-z_]\w*+[,)](?!\w)|[a-z_]\w*(?:\??\.[A-Za-z_]\w*+)+(?![^\s;,)?!])"
_TYPES = frozenset({"str", "string", "bytes", "text", "any", "bool", "boolean", "number", "int"})


def _value(match: re.Match[str]) -> tuple[int, int] | None:
    """The span of a value, unless it only refers to a secret or stands in for one."""
    group = "quoted" if match["quote"] else "bare"
    return None if _compile(_REFERENCE).match(match[group]) else match.span(group)


def _named(text: str) -> _Found:
    position = 0
    while match := _compile(_ASSIGNMENT).search(text, position):
        # The next word may be a name itself, as in `create secret --password=x`.
        position = match.end("sign") if match["sign"][-1].isspace() else match.end()
        is_password = match["word"].lower().startswith(("pass", "pwd"))
        if (span := _value(match)) and _is_credential(match, is_password):
            yield *span, "password" if is_password else "key or token"


def _is_credential(match: re.Match[str], is_password: bool) -> bool:
    """Tells `password = "x"` and `PASSWORD=x` from `password = read()` and `token: str`."""
    word, sign, value = match["word"], match["sign"], match["quoted"] or match["bare"]
    before = match.string[max(0, match.start() - 40) : match.start()]
    is_option = _compile(r"(?:^|\s)(?:--(?!no-)|ENV )[\w.=-]*$").search(before) is not None
    if sign == " " and (value[0] == "-" or not is_option):
        # As in `aws configure set aws_secret_access_key ...`, and not as in a sentence.
        return before.endswith(("_", ":", "-")) and _looks_generated(value)
    if word == "KEY":
        return _looks_generated(value)
    if len(value) < 3 or (not is_password and (len(value) < 6 or _is_number(value))):
        return False
    if _reads_as(_CALL, match):
        return False
    if is_option or (sign == "=" and word.isupper()):
        return True
    if match["quote"]:
        # To a lexer, a "token" is any word.
        is_lexeme = word in ("token", "Token") and is_plain(value)
        return not is_lexeme and not _is_label(value, word)
    if _reads_as(_ARGUMENT_OR_FIELD, match):
        return False
    if is_plain(value):
        return is_password and _is_setting(match, before)
    return is_password or _looks_generated(value, 8)


def _is_setting(match: re.Match[str], before: str) -> bool:
    """A bare word is a value in YAML, properties and connection strings; in code it is a name."""
    word, sign, value = match["word"], match["sign"], match["bare"]
    ends_line = match.string[match.end() : match.end() + 1] in "\r\n"
    if sign == "=":
        return before.endswith((";", "&", "?")) or (ends_line and before[-1:] in ".\n")
    is_type = value in _TYPES or not (value.islower() or word.isupper())
    return sign == ">" or (sign[0] == ":" and "=" not in sign and ends_line and not is_type)


def _reads_as(code: str, match: re.Match[str]) -> bool:
    following = match.string[match.start("bare") : match.end() + 2] if match["bare"] else ""
    return _compile(code).match(following) is not None


def _is_label(value: str, word: str) -> bool:
    """A prompt, a field's name or a variable's name."""
    names_it = word.lower() in value.lower() and is_plain(value.rstrip(":!?"))
    return names_it and (value.lower() == word.lower() or " " in value or "_" in value)


def _is_number(value: str) -> bool:
    return value.replace(".", "").isdigit()


def _looks_generated(value: str, length: int = 16) -> bool:
    return len(value) >= length and _compile(r"(?=.*\d)(?=.*[A-Za-z])\S+$").match(value) is not None


def _introduced(kind: str, introduction: str, text: str) -> _Found:
    for match in _compile(f"(?mx)(?:{introduction}){_VALUE}").finditer(text):
        if span := _value(match):
            yield *span, kind


def _url_passwords(text: str) -> _Found:
    for match in _compile(r"""://[^\s/:"']{0,200}+:([^\s/"']{1,4096})@""").finditer(text):
        if not _compile(_REFERENCE).match(match[1]):
            yield *match.span(1), "password in a URL"
    for match in _compile(_URL_TOKEN).finditer(text):
        if _looks_generated(match[match.lastindex or 0]):
            yield *match.span(match.lastindex or 0), "token in a URL"


# In place of a user's name, as a parameter, or as the end of a webhook's address.
_URL_TOKEN = r"""(?xi) https?://([\w.~%+=-]{16,512}+):?@
  | [?&](?:key|sig|signature|code|auth|jwt|x-amz-signature|x-goog-signature)=([\w.~%+/=-]{16,}+)
  | (?:://hooks?\.[\w.-]{1,80}+|/(?:web)?hooks?\w{0,2})(?:/[\w@-]{1,80}+){0,4}?/([\w-]{20,}+)(?!/)
"""


_ARGUMENTS = r"(?:\\\n|[^\n;|&]){0,200}?\s"
_USER = r"""["']?[^\s:"']{0,80}:"""
_INTRODUCTIONS = (
    (
        "authorization header",
        "authorization bearer",
        r"""(?i:authorization\\?["']?\]?\ ?[:=,]\ ?\\?["']?(?:bearer|basic|token|bot|apikey)\ +)
          | (?i:authorization:\ |bearer\ )(?=[\w.~+/=-]{16})(?=[\w.~+/=-]{0,40}\d)""",
    ),
    (
        "AWS key",
        "aws",
        r"""(?i:aws\w{0,30}(?:key|pw|pass|token))[^\n"']{0,20}(?=["'][\w/+]{40}["'])""",
    ),
    ("cookie", "cookie:", r"(?i:cookie:\ ?[\w.-]{1,40}=)(?=\S{12})"),
    ("password", "mysql mariadb", rf"\b(?:mysql|mariadb)[a-z-]{{0,9}}(?=\ ){_ARGUMENTS}-p(?!\d+:)"),
    ("password", "sshpass", r"sshpass\ +-p\ *"),
    ("password", "login", rf"\b(?:docker|podman|az|oc|registry)\ login{_ARGUMENTS}-p\ *"),
    ("password", "redis-cli", rf"redis-cli{_ARGUMENTS}-a\ +"),
    ("password", "curl", rf"curl{_ARGUMENTS}(?:-[a-zA-Z]{{0,4}}u\ *|--user[\ =]){_USER}"),
    ("password", "pass:", r"-pass(?:in|out|word)?\ pass:"),
    ("password", "identified password", r"(?:(?i:identified\ by|with\ password)|PASSWORD)\ (?=')"),
)


def _by_hint(*finders: tuple[str, _Finder]) -> list[tuple[str, _Finder]]:
    return [(hint, finder) for hints, finder in finders for hint in hints.split()]


_PREFIXES = _by_hint(
    ("PRIVATE", _private_keys),
    *[(hints, partial(_shaped, kind, shape)) for kind, hints, shape in _SHAPES],
)
_WORDS = _by_hint(
    ("://", _url_passwords),
    *[(hints, partial(_introduced, kind, words)) for kind, hints, words in _INTRODUCTIONS],
    ("pass pwd secret token key _auth", _named),
)
