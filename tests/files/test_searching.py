import os
import random
import shutil
import subprocess
from contextlib import suppress

import pytest

from ecluse.files import FileError, Search, ripgrep, search, searching


@pytest.fixture(params=["alone", "with ripgrep"])
def find(request, root, located):
    if request.param == "with ripgrep" and not shutil.which("rg"):
        pytest.skip("it needs ripgrep")

    def find(pattern, **fields):
        secrets = list(map(str, root.rglob("*.env"))) if request.param == "with ripgrep" else None
        is_banned, is_secret = (lambda path: path.endswith("/banned")), (lambda p: ".env" in p)
        return search(located(Search(pattern, **fields)), is_banned, is_secret, (), secrets)

    return find


def lines(found):
    return [f"{match.path}:{match.line}:{match.text}" for match in found.matches]


@pytest.mark.parametrize(
    ("pattern", "options", "expected"),
    [
        ("one", {}, ["a.py:1:one one"]),
        ("ONE", {"ignore_case": True}, ["a.py:1:one one", "d/b.txt:1:One"]),
        ("^é.$", {}, ["a.py:4:é(", "d/b.txt:2:é!"]),
        ("é(", {"literal": True}, ["a.py:4:é("]),
        ("é", {"glob": "*.txt"}, ["d/b.txt:2:é!"]),
        ("é", {"path": "d/b.txt"}, ["b.txt:2:é!"]),
        ("^$", {}, ["a.py:3:"]),
        (r"one\stwo", {}, []),
    ],
)
def test_matches(make, find, pattern, options, expected):
    make({"a.py": "one one\ntwo\n\né(", "d/b.txt": "One\r\né!\r\n".encode("utf-16"), "c": "one\0"})
    assert lines(find(pattern, **options)) == expected


def test_secrets_bans_and_links_are_never_searched(root, make, find):
    make(dict.fromkeys([".env", "banned/f", "d/banned", "../outside/f", ".git/config", "f"], "x"))
    (root / "alias").symlink_to(".env")
    (root / "out").symlink_to("../outside")
    os.mkfifo(root / "pipe")
    assert (lines(find("x")), find("x").skipped) == (["f:1:x"], 1)
    for path in (".env", "alias", "d/banned"):
        assert lines(find("x", path=path)) == []


def test_what_git_ignores_is_searched_only_when_named(root, make, find):
    names = ["a.py", "a.log", "tracked.log", "out/deep/f", "src/a.py", "src/made.py"]
    make(dict.fromkeys(names, "x") | {".gitignore": "*.log\nout/\n", "src/.gitignore": "made.py"})
    for arguments in (["init"], ["add", "--force", "tracked.log"]):
        subprocess.run(["git", "-C", root, *arguments], check=True, capture_output=True)
    assert lines(find("x")) == ["a.py:1:x", "tracked.log:1:x", "src/a.py:1:x"]
    assert lines(find("x", path="src")) == ["a.py:1:x"]
    assert lines(find("x", path="out")) == ["deep/f:1:x"]
    assert lines(find("x", path="out/deep")) == ["f:1:x"]
    assert lines(find("x", path="a.log")) == ["a.log:1:x"]


def test_the_limit_is_spent_on_the_project_first(make, find):
    make(dict.fromkeys(["node_modules/f", "src/deep/f"], "x"))
    found = find("x", max_results=1)
    assert (lines(found), found.more) == (["src/deep/f:1:x"], True)


def test_long_files_and_long_lines(make, find):
    edge = "a" * (searching._WINDOW - 3) + "needle" + "a" * 100_000
    make({"f": "filler\n" * 10_000 + edge + "\nneedle"})
    first, second = find("needle").matches
    assert (first.line, second.line) == (10_001, 10_002)
    assert "needle" in first.text
    assert len(first.text) <= searching.MAX_SHOWN_BYTES
    assert [match.line for match in find("^a|a$|^needle$").matches] == [10_001, 10_002]
    assert not find("^a+$").matches


def test_hostile_input(root, make, find, fails):
    make({"f": "a" * 100_000 + "!", "huge": "b\n" * 100_000})
    os.truncate(root / "huge", 1 << 40)
    assert (lines(find("^(a+)+$")), find("b").skipped) == ([], 1)
    for pattern in ("(", "((a{1000}){1000}){1000}", "(?=a)", ""):
        with fails("invalid", "pattern"):
            find(pattern)
    with fails("too-large"):
        find("[ab]{1000}c" * 20)


def test_the_time_limit(make, find, monkeypatch):
    make({"f": "x"})
    monkeypatch.setattr(searching, "MAX_SECONDS", -1)
    assert (lines(find("x")), find("x").more) == ([], True)


PATTERN_PARTS = r"""a b K s é . \. \w \W \s \S \d \b \B ^ $ | * + ? {2}
    [a-b] [^a] [^\s] (a|é) (?i) \< - {""".split()
TEXT_PARTS = [*"abkK\u212aéÉ .1<-{\v\r\n", "\r\n"]


@pytest.mark.skipif(not shutil.which("rg"), reason="it needs ripgrep")
def test_ripgrep_changes_no_result(root, make, located):
    chance, used = random.Random(1), 0
    for number in range(60):
        text = "".join(chance.choices(TEXT_PARTS, k=chance.randrange(7)))
        encoding = chance.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "latin-1"])
        make({f"{number % 3}/{number}": text.encode(encoding, errors="ignore")})
    for _ in range(150):
        pattern = "".join(chance.choices(PATTERN_PARTS, k=chance.randrange(1, 4)))
        options = {"literal": chance.random() < 0.2, "ignore_case": chance.random() < 0.3}
        request = located(Search(pattern, **options))
        with suppress(FileError):
            alone = search(request, lambda _: False, lambda _: False)
            assert search(request, lambda _: False, lambda _: False, (), []) == alone, request
            used += ripgrep.candidates(request, (), 10) is not None
    assert used > 80
