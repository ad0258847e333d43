import difflib
import random

import pytest

from ecluse.files import Patch, Replacement, Write
from ecluse.files.patching import new_content

DIFF = "--- a/f\n+++ b/f\n@@ -1,2 +1,3 @@\n café\n-two\n+2\n+3\n"
EDITS = [
    Write("f", "café\n2\n3\n"),
    Write("f", "café\r\n2\r\n3\r\n"),
    Patch("f", (Replacement("é\ntwo", "é\n2\n3"),)),
    Patch("f", (Replacement("two\r\n", "2\r\nx\r\n"), Replacement("x", "3"))),
    Patch("f", diff=DIFF),
    Patch("f", diff=f"{DIFF}  \n"),
    Patch("f", diff="\ufeff" + DIFF.replace("\n", "\r\n") + "\r\n"),
    Patch("f", diff=DIFF.replace("-1,2", "-40,2").rstrip()),
]


@pytest.mark.parametrize("request_", EDITS)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_encoding_and_line_ends_are_kept(request_, end, encoding):
    old, new = (
        text.replace("\n", end).encode(encoding) for text in ("café\ntwo\n", "café\n2\n3\n")
    )
    assert new_content(request_, old) == new


def test_mixed_line_ends_stay_as_they_are():
    patch = Patch("f", (Replacement("c\n", "x\ny\n"),))
    assert new_content(patch, b"a\r\nb\nc\r\nd\r\ne") == b"a\r\nb\nx\r\ny\r\nd\r\ne"


def test_bytes_and_new_files_are_written_as_given():
    assert new_content(Write("f", b"a\n"), b"\xef\xbb\xbfb\r\n") == b"a\n"
    assert new_content(Write("f", "a\r\nb\n"), None) == b"a\r\nb\n"


def test_replacing_everywhere():
    assert new_content(Patch("f", (Replacement("a", "b", everywhere=True),)), b"a a") == b"b b"


@pytest.mark.parametrize(
    ("diff", "old", "new"),
    [
        ("--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+a\n", None, b"a\n"),
        ("@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+a\n", b"a", b"a\n"),
        ("@@ -1 +1 @@\n-a\n+b\n\\ No newline at end of file\n", b"a\n", b"b"),
        ("@@ -1,3 +1,2 @@ def f():\n a\n\n-b\n", b"a\n\nb\n", b"a\n\n"),
        ("@@ -1 +1 @@\n--- a\n+++ b\n-- \n2.39\n", b"-- a\n", b"++ b\n"),
        ("@@ -2 +2 @@\n-a\n+b\n", b"a\na\na\n", b"a\nb\na\n"),
        ("@@ -1 +1 @@\n-a\n+b\n", b"xa\na\n", b"xa\nb\n"),
    ],
)
def test_diffs(diff, old, new):
    assert new_content(Patch("f", diff=diff), old) == new


def test_random_diffs():
    chance = random.Random(1)
    for _ in range(300):
        old, new = (chance.choices(["a\n", "b\n", "\n", "-- c\n"], k=12) for _ in range(2))
        diff = "".join(difflib.unified_diff(old, new, n=chance.randrange(4)))
        assert new_content(Patch("f", diff=diff), "".join(old).encode()) == "".join(new).encode()


@pytest.mark.parametrize(
    ("request_", "old", "problem", "cause"),
    [
        (Patch("f"), b"", "invalid", "either"),
        (Patch("f", (Replacement("", "b"),)), b"a", "invalid", "empty"),
        (Patch("f", (Replacement("b", ""),)), b"a", "mismatch", "not in the file"),
        (Patch("f", (Replacement("aa", ""),)), b"aaa", "mismatch", "more than once"),
        (Patch("f", (Replacement("a", ""),)), None, "not-found", "No such"),
        (Patch("f", (Replacement("a", ""),)), b"a\0", "invalid", "binary"),
        (Patch("f", (Replacement("a", "a" * 9999, True),) * 9), b"a", "too-large", "MiB"),
        (Patch("f", (Replacement("a", "a"),) * 1001), b"a", "too-large", "1000 parts"),
        (Write("f", "€"), b"caf\xe9", "invalid", "latin-1, has no U.20AC"),
        (Patch("f", diff="words"), b"a\n", "invalid", "no hunk"),
        (Patch("f", diff="@@\n-a\n"), b"a\n", "invalid", "does not start"),
        (Patch("f", diff="@@ -1 +1,2 @@\n-a\n+b\n"), b"a\n", "invalid", "1 new lines, not"),
        (Patch("f", diff="@@ -1 +1 @@\n-a\n+b\n+c\n"), b"a\n", "invalid", "more lines"),
        (Patch("f", diff="@@ -1 +1 @@\n-x\n+b\n"), b"a\n", "mismatch", "does not fit"),
        (Patch("f", diff="@@ -9 +9 @@\n-a\n+b\n"), b"a\na\n", "mismatch", "several"),
        (Patch("f", diff="@@ -1 +1 @@\n-a\n+b\n" * 2), b"a\n", "invalid", "overlaps"),
        (Patch("f", diff="@@ -1,0 +2 @@\n+b\n"), b"a", "mismatch", "last line"),
        (Patch("f", diff=DIFF * 2), b"a\n", "invalid", "several files"),
        (Patch("f", diff="--- /dev/null\n@@ -0,0 +1 @@\n+a\n"), b"", "exists", "creates"),
        (Patch("f", diff="+++ /dev/null\n@@ -1 +0,0 @@\n-a\n"), b"a\n", "invalid", "deletes"),
    ],
)
def test_refusals_name_the_cause(fails, request_, old, problem, cause):
    with fails(problem, cause):
        new_content(request_, old)
