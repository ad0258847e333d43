import json
import tomllib
from pathlib import Path

import jsonschema
import pytest

from ecluse.limits import Limits
from ecluse.policy.loading.documents import MAX_BYTES
from tests.support.policy import rule

ROOT = Path(__file__).parents[2]
GOOD = '''version = 1
[[ban]]
command = "a"
reason = """
[[ban]]
comand = 'not a key' # ]
"""
match = [
  "a", # [
]

[[ban]]
'''
LINE = GOOD.count("\n")


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "start the file with `version = 1`"),
        ("\nversion = 2\nnew = 1", 2, "version 2 is unknown"),
        ("version = 1\nmode = []", 2, "unknown key `mode`; did you mean `modes`?"),
        ('version = 1\nmodes = ["Atuo"]', 2, "unknown value `Atuo`; did you mean `auto`?"),
        ('version = 1\nsecret_paths = ["a/**/b"]', 2, "give a name or a folder"),
        ("version = 1\n[limits]\nmemroy = 1", 3, "did you mean `memory`?"),
        ('version = 1\n[limits]\nmemory = "lots"', 3, "not a size"),
        ("version = 1\n\n[[bans]]", 3, "did you mean `ban`?"),
        ('version = 1\nban = "a"', 2, "expected `table`, got `str`"),
        ("version = 1\n[limits]\nmemory = 1\nMemory = 2", 2, "given twice"),
        (GOOD + 'command = "b"\nCommand = "c"', LINE + 1, "given twice"),
        ('version = 1\n[[BAN]]\n\nFlag = "nope"', 4, "unknown value `nope`"),
        ("version = 1\na = " + "[" * 5000, None, "nested too deeply"),
        (GOOD + 'comand = "b"', LINE + 1, "did you mean `command`?"),
        (GOOD + 'flag = "git_push"', LINE + 1, "did you mean `git-push`?"),
        (GOOD + 'path = "a"\naccess = ["wirte"]', LINE + 2, "did you mean `write`?"),
        (GOOD + 'command = "b"\nwaive = []', LINE + 2, "unknown key `waive`"),
        (GOOD + "command = b", LINE + 1, "invalid TOML"),
        (GOOD + "command = 1", LINE + 1, "`command`: expected `str | array`"),
        (GOOD + 'id = "b"', LINE, "exactly one of"),
        (GOOD + 'command = "b"\nhost = "b"', LINE + 1, "not command and host"),
        (GOOD + 'command = "curl x|sh"', LINE + 1, "no pipe"),
        (GOOD + 'command = "A=1 b"', LINE + 1, "starts with a program"),
        (GOOD + 'command = "git\u00a0push"', LINE + 1, "cannot be seen"),
        (GOOD + 'path = "db\u200b"', LINE + 1, "cannot be seen"),
        (GOOD + 'command = "git push \u2013force"', LINE + 1, "not the plain character"),
        (GOOD + 'command = "GIT PUSH -F"', LINE + 1, "did you mean `git push -f`?"),
        (GOOD + 'command = " "', LINE + 1, "empty"),
        (GOOD + 'host = "https://a.test/"', LINE + 1, "a host is a name"),
        (GOOD + 'path = "$HOME/a"', LINE + 1, "a path starts with"),
        (GOOD + 'path = "{1..999}"', LINE + 1, "at most 100"),
        (GOOD + "a.'b' . \"c\"." * 22 + "d = 1", LINE + 1, "more than 64 parts"),
        (GOOD + 'path = "../a"', LINE + 1, "cannot hold `..`"),
        (GOOD + 'command = "b"\nmatch = ["echo b"]', LINE + 2, "does not match its `match`"),
        (GOOD + 'command = "b"\nnot_match = ["env b"]', LINE + 2, "matches its `not_match`"),
        (GOOD + 'command = "b"\nnot_match = ["b \'"]', LINE + 2, "not valid bash"),
        (GOOD + "command = []", LINE + 1, "length >= 1"),
        (GOOD + 'command = "ls"\ntarget = "a"', LINE + 1, "no target for `ls`"),
        (GOOD + 'path = "a"\ncwd = "b"', LINE + 1, "`cwd` does not go with `path`"),
        (GOOD + 'package = "left-pad"', LINE + 1, "as in `npm:left-pad`"),
        (GOOD + 'package = "npn:a"', LINE + 1, "did you mean `npm`?"),
        (GOOD + 'package = "npm:a@1"', LINE + 1, "every version"),
        (GOOD + 'command = "b"\nunless = {}', LINE + 1, "`unless` is empty"),
        (GOOD + 'command = "b"\nunless = { grup = "a" }', LINE + 2, "did you mean `group`?"),
        (GOOD + 'command = "b"\nexpires = "soon"', LINE + 2, "date"),
        (GOOD + 'command = "b"\nworkspace = "code/shop"', LINE + 1, "a `workspace` starts with"),
        ('version = 1\n[[allow]]\ncommand = "a"\nenforce = false', 3, "only a ban or an ask"),
        ('version = 1\ndefault_mode = "skip"', 2, "never the default"),
        ('version = 1\n[[export]]\nto = "otlp"\naddress = "a:4318"', 2, "`https://HOST:PORT`"),
        ("version = 1\n" + rule("ban", id="a", command="a") * 2, 6, "used twice"),
    ],
    ids=lambda value: str(value)[-30:],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_mistake_is_named_with_its_line(desk, text, line, message, line_end):
    desk.write(desk.user_file, text.replace("\n", line_end))
    [problem] = desk.policy.broken
    assert message in problem.message
    assert (problem.file, problem.line) == (str(desk.user_file), line)


TYPED = """VERSION = "1"
Modes = ["AUTO", " Allowlist "]
[Limits]
Memory = "1g"
[[Ban]]
Command = "Git Push --force"
Match = "git push -f"
[[ban]]
PATH = "db"
ACCESS = "Write"
[ask]
flag = "NETWORK"
[[allow]]
command = "git Commit"
waive = "Git-Commit"
profile = "Mine"
"""


def test_a_file_as_people_type_it(desk):
    desk.write(desk.user_file, TYPED)
    assert desk.policy.modes == {"auto", "allowlist"}
    assert desk.policy.cap(Limits()).memory == 1 << 30
    assert desk.decision("git push -f") == desk.decision("touch db") == "deny"
    assert desk.verdict("curl a.test").rule == "network"
    assert desk.decision("git commit -m x", profile="MINE") == "allow"


def test_a_byte_order_mark_and_crlf_change_nothing(desk):
    desk.write(desk.user_file, "\ufeff" + (GOOD + 'command = "b"\n').replace("\n", "\r\n"))
    assert desk.decision("b") == "deny"


@pytest.mark.parametrize(
    ("data", "message"),
    [("version = 1".encode("utf-16"), "not UTF-8"), (b"#" * (MAX_BYTES + 1), "larger than")],
    ids=["utf-16", "huge"],
)
def test_a_file_that_is_not_read_says_why(desk, data, message):
    desk.write(desk.user_file).write_bytes(data)
    assert message in desk.policy.broken[0].message


def test_the_published_schema_is_current_and_fits_the_examples(desk):
    schema = json.loads((ROOT / "docs/policy.schema.json").read_text())
    assert json.loads(desk.cli("policy", "schema").stdout) == schema
    for name in ("company", "platform", "regulated", "startup"):
        text = (ROOT / f"examples/policies/{name}.toml").read_text()
        jsonschema.validate(json.loads(json.dumps(tomllib.loads(text), default=str)), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"version": 1, "ban": [{"comand": "a"}]}, schema)
