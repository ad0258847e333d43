import random
import subprocess

import pytest

from ecluse.text import diffs
from ecluse.text.diffs import diff_file


def numbered(count):
    return [f"line {number}\n" for number in range(count)]


def test_a_change_with_its_context():
    old = "".join(numbered(10))
    diff = diff_file("a.txt", old.encode(), old.replace("line 5", "five").encode())
    assert diff.text == (
        "--- a/a.txt\n+++ b/a.txt\n@@ -3,7 +3,7 @@\n"
        " line 2\n line 3\n line 4\n-line 5\n+five\n line 6\n line 7\n line 8\n"
    )
    assert (diff.added, diff.removed) == (1, 1)


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        (b"a", b"a", ""),
        (None, b"", "--- /dev/null\n+++ b/f\n"),
        (None, b"a", "--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+a\n\\ No newline at end of file\n"),
        (b"a\n", None, "--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n"),
        (b"\0", b"\0\1", "--- a/f\n+++ b/f\nBinary file: 1 bytes before, 2 after\n"),
        ("é\n".encode("utf-16"), b"\xe8\n", "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-é\n+è\n"),
    ],
)
def test_edges(old, new, text):
    assert diff_file("f", old, new).text == text


def test_a_new_byte_order_mark_is_a_change():
    assert "encoding" in diff_file("f", b"a\n", b"\xef\xbb\xbfa\n").text


def test_a_name_cannot_forge_lines():
    assert diff_file("f\n+forged", None, b"").text.count("\n") == 2


def test_git_applies_random_diffs(tmp_path):
    chance = random.Random(1)
    wanted, patch = {}, ""
    for number in range(150):
        words = [f"{n}\n" for n in range(chance.choice([2, 5, 1000]))] + ["\n", "x\r\n", "\f\n"]
        old = chance.choices(words, k=chance.randrange(1, 300))
        new = list(old)
        for _ in range(chance.randrange(1, 12)):
            at = chance.randrange(len(new) + 1)
            new[at : at + chance.randrange(4)] = chance.choices(
                words, k=chance.choice([0, 1, 3, 80])
            )
        before, after = (("".join(x) + chance.choice(["", "end"])).encode() for x in (old, new))
        (tmp_path / str(number)).write_bytes(before)
        wanted[str(number)] = after
        patch += diff_file(str(number), before, after).text
    git = ["git", "apply", "--whitespace=nowarn"]
    alone = {"PATH": "/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": "absent"}
    subprocess.run(git, input=patch.encode(), cwd=tmp_path, env=alone, check=True)
    assert {name: (tmp_path / name).read_bytes() for name in wanted} == wanted


@pytest.mark.parametrize("lines", [numbered(30_000), ["a\n", "b\n", "c\n"] * 10_000])
def test_scattered_changes_in_a_large_file_stay_small(lines):
    new = [f"new {n}\n" if n % 1000 == 7 else line for n, line in enumerate(lines)]
    diff = diff_file("f", "".join(lines).encode(), "".join(new).encode())
    assert diff.added == diff.removed <= 90


def test_a_changed_secret_shows_as_a_change_but_not_its_value():
    diff = diff_file(
        "f", b"TOKEN=kept1234\nPASSWORD=hunter2\n", b"TOKEN=kept1234\nPASSWORD=hunter3\n"
    )
    assert diff.text.endswith(" TOKEN=••••••••\n-PASSWORD=•••••••\n+PASSWORD=•••••••\n")
    assert [(secret.kind, secret.line) for secret in diff.secrets] == [("password", 2)]


def test_the_middle_of_a_key_is_masked_without_its_first_line():
    old = "-----BEGIN " + "PRIVATE KEY-----\n" + "".join(f"Body{n:060}\n" for n in range(20))
    diff = diff_file("f", old.encode(), old.replace("015", "999").encode())
    assert "BEGIN" not in diff.text
    assert "Body" not in diff.text
    assert len(diff.secrets) == 1


def test_limits(monkeypatch):
    monkeypatch.setattr(diffs, "MAX_DIFF_CHARACTERS", 100)
    monkeypatch.setattr(diffs, "MAX_COMPARED_BYTES", 1000)
    long = diff_file("f", None, "".join(numbered(100)).encode())
    assert (long.cut, long.added) == (True, 100)
    assert long.text.endswith("left out\n")
    assert "Too large" in diff_file("f", None, b"a" * 1001).text
